package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/system"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// maxHidden keeps a glob from filling the kernel's table of mounts.
const maxHidden = 10_000

// hiding is what --hide and files.hide name.
type hiding struct {
	// paths exist. globs are absolute, and also cover what is made later.
	paths, globs []string
}

// absolute starts a path at the home directory or at dir.
func absolute(path, dir string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	} else if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `\{`)

// add returns a warning for each name that hides less than it seems to. A name that is a path is also read as
// a glob, since a command could have made that path, unless it has only brackets, as app/[id] does.
func (h *hiding) add(names []string, dir string) (warnings []string, err error) {
	for _, name := range slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }) {
		var literal []string
		paths := []string{absolute(name, dir)}
		if name[0] == '~' {
			paths = append(paths, filepath.Join(dir, name))
		}
		for _, path := range paths {
			if h.globs = append(h.globs, globEscaper.Replace(system.Resolved(path))); mayExist(path) {
				literal = append(literal, path)
			}
		}
		glob, matches, err := expand(name, dir)
		switch matches = slices.DeleteFunc(matches, func(path string) bool { return slices.Contains(literal, path) }); {
		case err != nil && (literal == nil || !errors.Is(err, doublestar.ErrBadPattern)):
			return nil, fmt.Errorf("cannot hide %s: %w", safetext.Quote(name), err)
		case literal != nil && !strings.ContainsAny(name, "*?{"):
			if len(matches) > 0 {
				warnings = append(warnings, fmt.Sprintf("%s is a path, so it is not taken for a glob, and %s is not hidden", safetext.Quote(name), safetext.Line(matches[0])))
			}
			glob, matches = "", nil
		case literal == nil && len(matches) == 0:
			warnings = append(warnings, fmt.Sprintf("nothing is at %s, so nothing is hidden there", safetext.Quote(name)))
		}
		if h.paths, h.globs = slices.Concat(h.paths, literal, matches), append(h.globs, glob); len(h.paths) > maxHidden {
			return nil, fmt.Errorf("%s would hide more than %d paths; name their folders", safetext.Quote(name), maxHidden)
		}
	}
	return warnings, nil
}

// expand returns a glob as an absolute one, and what it matches.
func expand(name, dir string) (glob string, matches []string, err error) {
	base, pattern := doublestar.SplitPattern(name)
	base = system.Resolved(absolute(base, dir))
	if !doublestar.ValidatePattern(pattern) {
		return "", nil, fmt.Errorf("it is neither a path that exists nor a glob, such as '**/.env': %w", doublestar.ErrBadPattern)
	} else if !strings.ContainsAny(pattern, `*?[{\`) && !strings.Contains(name, `\`) {
		return "", nil, nil
	}
	match := func(name string) {
		if path := filepath.Join(base, name); mayExist(path) && !slices.Contains(matches, path) {
			matches = append(matches, path)
		}
	}
	_ = doublestar.GlobWalk(closedFolders{os.DirFS(base), match}, pattern, func(name string, _ fs.DirEntry) error {
		if match(name); len(matches) > maxHidden {
			return fs.SkipAll // the caller refuses so many
		}
		return nil
	}, doublestar.WithNoFollow())
	return filepath.Join(globEscaper.Replace(base), pattern), matches, nil
}

// closedFolders reports each path that a glob cannot look into. Those count as matches, since a
// command could close a folder in one run and open it in the next.
type closedFolders struct {
	fs.FS
	report func(name string)
}

func (c closedFolders) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(c.FS, name)
	if errors.Is(err, fs.ErrPermission) {
		c.report(name)
	}
	return entries, err
}

func (c closedFolders) Stat(name string) (fs.FileInfo, error) {
	info, err := fs.Stat(c.FS, name)
	if errors.Is(err, fs.ErrPermission) {
		c.report(name)
	}
	return info, err
}

// mayExist also reports a path in a folder that cannot be searched. The sandbox refuses that if the command could open it.
func mayExist(path string) bool {
	_, err := os.Lstat(path)
	return err == nil || errors.Is(err, fs.ErrPermission)
}

func (w *workspace) findHidden(ctx context.Context, flags []string) (h hiding, err error) {
	warnings, err := h.add(flags, w.workDir)
	more, moreErr := h.add(w.Hide, w.project)
	if warnings = append(warnings, more...); w.repos != nil {
		args := []string{"ls-files", "-z", "--"}
		for _, path := range h.paths {
			if view.Within(path, w.project) {
				args = append(args, ":(literal)"+path)
			}
		}
		if len(args) > 3 {
			tracked, _ := gitdir.Git{Project: w.project, Dir: w.repos[0].Dir, WorkTree: w.project}.Text(ctx, "", args...) // it is only for a warning
			if names := gitdir.Names(tracked); len(names) > 0 {
				warnings = append(warnings, fmt.Sprintf("git tracks the hidden %s, so the command can read it from a commit, and `git commit -a` would take it out", safetext.Line(names[0])))
			}
		}
	}
	for _, warning := range warnings {
		w.notef("warning: %s", warning)
	}
	return h, errors.Join(err, moreErr)
}
