package container

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// Mount shows a path of the host's in a container.
type Mount struct {
	Source, Target string
	Writable       bool
}

func (m Mount) flag(isPodman bool) string {
	fields := []string{"type=bind", "source=" + m.Source, "target=" + m.Target}
	if !m.Writable && isPodman {
		fields = append(fields, "ro=true")
	} else if !m.Writable {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder takes all
	return strings.TrimSuffix(line.String(), "\n")
}

// Files is what a container sees beside its image. All paths are absolute, and have no links.
type Files struct {
	View view.View
	// These apply where the View shows the host's own files. Redirected maps a file to the content of a copy.
	ReadOnly, Hidden []string
	Redirected       map[string][]byte
	// Scratch is an empty directory of the host's, for files that last as long as the container.
	Scratch string
}

// Mounts returns parents first.
func (f Files) Mounts() ([]Mount, error) {
	p := plan{Files: f, mounts: map[string]Mount{}}
	for _, layer := range f.View.Sorted() {
		switch layer.Kind {
		case view.ReadOnly, view.Writable:
			p.mounts[layer.Path] = Mount{layer.Source, layer.Path, layer.Kind == view.Writable}
		case view.Cache:
			// An engine cannot overlay, and what the host has built may be for another system anyway.
			p.mounts[layer.Path] = Mount{filepath.Join(layer.Changes, view.UpperName), layer.Path, true}
		default:
		}
	}
	var err error
	for _, path := range f.ReadOnly {
		p.cover(Mount{Source: path, Target: path})
	}
	for path, content := range f.Redirected {
		source, failure := p.scratchFile(content)
		p.cover(Mount{source, path, true})
		err = errors.Join(err, failure)
	}
	for _, path := range f.Hidden {
		err = errors.Join(err, p.hide(path))
	}
	// A resolver that is told of no server asks this one too, but an engine would name the host's.
	resolver, resolverErr := p.scratchFile([]byte("nameserver 127.0.0.1\n"))
	p.mounts["/etc/resolv.conf"] = Mount{Source: resolver, Target: "/etc/resolv.conf"}
	var all []Mount
	for _, target := range slices.Sorted(maps.Keys(p.mounts)) {
		all, err = append(all, p.mounts[target]), errors.Join(err, p.makeMountPoint(p.mounts[target]))
	}
	return all, errors.Join(err, resolverErr)
}

type plan struct {
	Files
	mounts map[string]Mount
	made   int
}

// around returns the innermost mount above a path.
func (p *plan) around(path string) (m Mount, found bool) {
	for !found && path != "/" {
		path = filepath.Dir(path)
		m, found = p.mounts[path]
	}
	return m, found
}

// shows reports a path that exists, and that the container would see as the host has it.
func (p *plan) shows(path string) bool {
	m, found := p.mounts[path]
	if !found {
		m, found = p.around(path)
	}
	return found && m.Source == m.Target && exists.Entry(path)
}

// cover also mounts each folder on the way over itself. Otherwise the command could rename one, and put its own in that place.
func (p *plan) cover(m Mount) {
	if !p.shows(m.Target) {
		return
	}
	outer, _ := p.around(m.Target)
	for dir := filepath.Dir(m.Target); outer.Writable && outer.Source == outer.Target && dir != outer.Target; dir = filepath.Dir(dir) {
		p.mounts[dir] = Mount{dir, dir, true}
	}
	for target, inner := range p.mounts {
		if inner.Source == target && view.Within(target, m.Target) && !m.Writable {
			p.mounts[target] = Mount{Source: target, Target: target}
		}
	}
	p.mounts[m.Target] = m
}

func (p *plan) hide(path string) error {
	if !p.shows(path) {
		return nil
	}
	empty, err := p.scratchFile(nil)
	if info, _ := os.Stat(path); info != nil && info.IsDir() {
		err = errors.Join(err, os.Remove(empty), os.Mkdir(empty, 0o755))
	}
	p.cover(Mount{Source: empty, Target: path})
	maps.DeleteFunc(p.mounts, func(target string, _ Mount) bool { return target != path && view.Within(target, path) })
	return err
}

func (p *plan) scratchFile(content []byte) (string, error) {
	p.made++
	path := filepath.Join(p.Scratch, fmt.Sprint(p.made))
	return path, os.WriteFile(path, content, 0o644)
}

// makeMountPoint does so in a folder that is kept for the command, where the engine would make it as root.
func (p *plan) makeMountPoint(m Mount) error {
	outer, found := p.around(m.Target)
	if !found || outer.Source == outer.Target || !outer.Writable {
		return nil
	}
	root, err := os.OpenRoot(outer.Source)
	if err != nil {
		return err
	}
	defer root.Close()
	name := strings.TrimPrefix(m.Target, outer.Target+"/")
	if info, _ := os.Stat(m.Source); info != nil && info.IsDir() {
		err = root.MkdirAll(name, 0o755)
	} else if _, missing := root.Lstat(name); missing != nil {
		err = errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, nil, 0o644))
	}
	if err != nil {
		return fmt.Errorf("cannot make room for %s: %w; start with --fresh", m.Target, err)
	}
	return nil
}
