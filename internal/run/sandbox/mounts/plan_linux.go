// Package mounts gives the sandbox its view of the file system: the host's own or a
// confined one, with some paths hidden, some read-only, and a /dev, /sys and /proc of its own.
//
// The gateway works out a [Plan] with [NewPlan], and the supervisor carries it
// out with [Plan.Apply] in the new mount namespace.
package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// OwnDir has the files that are made for the sandbox. It is under /dev since
// that directory is the sandbox's own: nothing has to be created on the host.
const OwnDir = "/dev/egress-pep"

// BundlePath is where the trust bundle is found inside.
const BundlePath = OwnDir + "/ca-bundle.pem"

// Request says what the view should be. Its paths need not exist, except in Show.
type Request struct {
	View view.View
	// Redirected files take writes, which go to a copy that ends with the sandbox.
	Redirected []File

	Private, Hide, Show, ReadOnly []string
	Substitutes                   map[string]string // a directory, and the one to show in its place

	Env       map[string]string // locates the user's credential files
	Streams   []*os.File        // the command's standard streams; nil ones are skipped
	Files     []File
	Bundle    []byte
	Directory Directory
}

// File is read-only content that stands in for what the host has at Path.
type File struct {
	Path    string
	Content []byte
	// Optional is for a file that confines nothing. It is left out if it cannot be placed.
	Optional bool
}

// Treatment is what a [Cover] does to its path. Where several name the same
// path, the later one in this list wins.
type Treatment int

// The treatments.
const (
	Shown       Treatment = iota // the host's own, even inside a hidden directory
	Hidden                       // empty; a directory takes writes, and forgets them
	Substituted                  // another directory of the host's
	Private                      // empty and read-only
)

// Cover is a mount over a path and all that is below it.
type Cover struct {
	Path      string
	Treatment Treatment
	Source    string // what a Substituted path shows
}

// Plan is a [Request] with its defaults added and its symbolic links resolved.
type Plan struct {
	WorkDir    string
	View       view.View
	Redirected []File
	Covers     []Cover // parents first
	ReadOnly   []string
	Pins       []string // sorted; entries that must not be renamed or removed
	Files      []File
	Bundle     []byte
	Directory  Directory
	Devices    []string // what /dev has beside the defaults
	Terminal   string

	// ShownSockets are the host's sockets that the user opened to the command.
	ShownSockets []string
}

// NewPlan looks at the host and decides what to mount.
func NewPlan(req Request) (Plan, error) {
	workDir, err := unix.Getwd()
	if err != nil {
		return Plan{}, fmt.Errorf("find the working directory: %w; change to one that exists", err)
	}
	p := Plan{WorkDir: workDir, View: req.View.Sorted(), Redirected: req.Redirected, Bundle: req.Bundle, Directory: req.Directory}
	p.Files = slices.DeleteFunc(req.Files, func(f File) bool { return !within(f.Path, OwnDir) && !p.View.Shows(f.Path) })
	for _, file := range req.Redirected {
		req.ReadOnly = append(req.ReadOnly, file.Path)
	}
	if p.Terminal, err = inspectStreams(req.Streams); err != nil {
		return Plan{}, err
	}
	if p.ReadOnly, err = p.protect(req.ReadOnly); err != nil {
		return Plan{}, err
	}
	if err := p.chooseCovers(req); err != nil {
		return Plan{}, err
	}
	slices.Sort(p.Pins)
	slices.Sort(p.ReadOnly)
	p.Pins, p.ReadOnly = slices.Compact(p.Pins), slices.Compact(p.ReadOnly)
	return p, p.checkWorkDir()
}

func (p *Plan) chooseCovers(req Request) error {
	private, privateErr := p.protect(req.Private)
	hidden, hiddenErr := p.protect(req.Hide)
	credentials, credentialsErr := p.protect(CredentialPaths(req.Env))
	shown, shownErr := p.locateShown(req.Show)
	if err := cmp.Or(privateErr, hiddenErr, credentialsErr, shownErr); err != nil {
		return err
	}
	shown = outside(shown, private)
	hidden = append(hidden, outside(slices.Concat(credentials, hostSocketPaths(req.Env)), shown)...)

	for treatment, paths := range map[Treatment][]string{Shown: shown, Hidden: hidden, Private: private} {
		for _, path := range paths {
			p.Covers = append(p.Covers, Cover{Path: path, Treatment: treatment})
		}
	}
	for path, source := range req.Substitutes {
		targets, err := p.protect([]string{path})
		if err != nil {
			return err
		}
		for _, target := range targets {
			p.Covers = append(p.Covers, Cover{target, Substituted, source})
		}
	}
	slices.SortFunc(p.Covers, func(a, b Cover) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(b.Treatment, a.Treatment))
	})
	p.Covers = slices.CompactFunc(p.Covers, func(a, b Cover) bool { return a.Path == b.Path })
	for _, path := range shown {
		p.ShownSockets = append(p.ShownSockets, socketsAt(path)...)
	}
	return nil
}

// protect resolves those of paths that a mount can cover, and pins the way there.
func (p *Plan) protect(paths []string) ([]string, error) {
	var targets []string
	for _, path := range paths {
		if path == "" {
			continue
		}
		target, entries, err := resolve(p.WorkDir, path)
		if errors.Is(err, errUnreachable) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("protect %s: %w", path, err)
		}
		// A device or pipe stores nothing, and /dev/null must stay what it is.
		if info, err := os.Lstat(target); err != nil || info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) != 0 {
			continue
		}
		if p.View.Shows(target) || within(p.WorkDir, target) {
			targets = append(targets, target)
		}
		p.Pins = append(p.Pins, slices.DeleteFunc(entries, func(entry string) bool { return immovable(entry) || !p.View.Writes(entry) })...)
	}
	return targets, nil
}

func (p *Plan) locateShown(paths []string) ([]string, error) {
	var targets []string
	for _, path := range paths {
		target, _, err := resolve(p.WorkDir, path)
		if err != nil {
			return nil, fmt.Errorf("--show %s: %w; name a path that exists", path, err)
		}
		targets = append(targets, target)
		for _, name := range []string{path, target} {
			if name != "/dev" && within(name, "/dev") && !within(name, "/dev/shm") {
				p.Devices = append(p.Devices, name)
			}
		}
	}
	return targets, nil
}

func (p *Plan) checkWorkDir() error {
	for _, cover := range slices.Backward(p.Covers) {
		if !within(p.WorkDir, cover.Path) {
			continue
		}
		switch cover.Treatment {
		case Private:
			return fmt.Errorf("the working directory is in %s, which holds the gateway's own files and is hidden; start from another directory", cover.Path)
		case Hidden, Substituted:
			return fmt.Errorf("the working directory is in %s, which is hidden; start from another directory, or pass --show for it", cover.Path)
		case Shown:
			return nil
		}
	}
	return nil
}

// inspectStreams returns the path of the terminal that the streams are on, if any.
func inspectStreams(streams []*os.File) (terminal string, err error) {
	for _, stream := range streams {
		if stream == nil {
			continue
		}
		// From its descriptor the command could walk the host's unmasked tree.
		if info, err := stream.Stat(); err == nil && info.IsDir() {
			return "", fmt.Errorf("%s is a directory; redirect it from a file or a pipe", stream.Name())
		}
		fd := int(stream.Fd())
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil && terminal == "" {
			terminal, _ = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)) // it works without a name too
		}
	}
	return terminal, nil
}
