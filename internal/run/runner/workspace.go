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

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/files/system"
	"github.com/egress-pep/egress-pep/internal/run/files/workcopy"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
	"github.com/egress-pep/egress-pep/mission"
)

// workspace is the files of one run. Only a confined one has more than its Files and paths.
type workspace struct {
	mission.Files
	workDir, project string
	notef            func(format string, args ...any)

	home string
	// ownSystem is set for a container, which sees none of the host's system and tools.
	ownSystem bool
	slot      *kept.Slot
	// inherited is set once the Mission has the slot's taint.
	inherited bool
	// read and write are the granted paths that exist, as they were written but absolute.
	read, write []string
	repos       []gitdir.Repo
}

func (w *workspace) confined() bool { return w.Workspace != mission.SharedFiles }

// openWorkspace takes a slot if the Mission confines files. The result must be closed.
func (r *Runner) openWorkspace(files mission.Files) (_ *workspace, err error) {
	w := &workspace{Files: files, notef: r.Setup.Notef, ownSystem: r.Image != ""}
	if w.workDir, err = os.Getwd(); err != nil {
		return nil, fmt.Errorf("find the working directory: %w; change to one that exists", err)
	}
	w.workDir = system.Resolved(w.workDir)
	if w.project = project.Root(w.workDir); !w.confined() {
		return w, nil
	}
	if w.home, err = system.Home(); err != nil {
		return nil, err
	}
	if view.Within(w.home, w.project) {
		return nil, fmt.Errorf("the workspace would be %s, which contains your home directory; start from a project's folder, or add --workspace shared to confine no file", w.project)
	}
	if err := errors.Join(w.findGranted(), w.findRepos()); err != nil {
		return nil, err
	}
	stateDir, err := r.Setup.StateDir()
	if err == nil {
		w.slot, err = kept.Acquire(system.Resolved(stateDir), w.project, r.Fresh)
	}
	return w, err
}

func (w *workspace) close() {
	if w.slot != nil {
		w.slot.Unlock()
	}
}

func (w *workspace) findGranted() error {
	writable := []string{w.project}
	for _, path := range w.Write {
		writable = append(writable, system.Resolved(absolute(path, w.project)))
	}
	for i, name := range slices.Concat(w.Read, w.Write) {
		path := absolute(name, w.project)
		switch link := system.LinkWithin(path, writable); {
		case link != "":
			return fmt.Errorf("files: %s goes through the link %s, which a command could have made; list the path that it leads to", safetext.Quote(name), safetext.Line(link))
		case view.Within(w.home, system.Resolved(path)):
			return fmt.Errorf("files: %s contains your home directory; list the folders that are needed, or use `files: shared`", safetext.Quote(name))
		case !exists.Entry(system.Resolved(path)):
			w.notef("warning: files: %s does not exist, so the command will not see it", safetext.Line(path))
		case i < len(w.Read):
			w.read = append(w.read, path)
		default:
			w.write = append(w.write, path)
		}
	}
	return nil
}

func (w *workspace) findRepos() error {
	repo, err := gitdir.Find(w.project)
	if err == nil {
		if w.repos = append([]gitdir.Repo{repo}, repo.Submodules()...); w.Workspace == mission.CopiedWorkspace {
			err = repo.CheckRefFormat()
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		w.notef("warning: git will not work in %s: %v; if that is yours, list it under files.write", safetext.Line(w.project), err)
	}
	if w.repos != nil && err != nil {
		return fmt.Errorf("cannot copy the repository of %s: %w", w.project, err)
	}
	return nil
}

// located returns a path that is absolute and has no links.
func (w *workspace) located(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.workDir, path)
	}
	return system.Resolved(path)
}

func (w *workspace) locatedAll(paths []string) (all []string) {
	for _, path := range paths {
		if path != "" {
			all = append(all, w.located(path))
		}
	}
	return all
}

// gitDir returns os.DevNull if there is no repository.
func (w *workspace) gitDir() string {
	if w.repos == nil {
		return os.DevNull
	}
	return w.repos[0].Dir
}

// writableRoots returns the host's directories that the command can change.
func (w *workspace) writableRoots() (roots []string) {
	if !w.confined() {
		return []string{"/"}
	}
	if w.Workspace == mission.LiveWorkspace {
		if roots = []string{w.project}; w.repos != nil && !view.Within(w.repos[0].Common, w.project) {
			roots = append(roots, w.repos[0].Common)
		}
	}
	for _, path := range w.write {
		roots = append(roots, system.Resolved(path))
	}
	return roots
}

// view returns nil for shared files. rules is for a copy, and shown has more paths to read.
func (w *workspace) view(ctx context.Context, program string, layout agent.Layout, shown []string, rules workcopy.Rules) (view.View, error) {
	if !w.confined() {
		return nil, nil
	}
	granted, err := w.workspaceLayers(ctx, rules)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Concat(w.read, layout.Read, shown) {
		granted = system.Show(granted, path, view.ReadOnly)
	}
	for _, path := range w.write {
		granted = system.Show(granted, path, view.Writable)
	}
	for path, source := range layout.Kept {
		granted = append(granted, view.Layer{Path: system.Resolved(path), Source: source, Kind: view.Writable})
	}
	layers, err := w.systemLayers(program)
	if err != nil {
		return nil, err
	}
	// What the Mission grants stands in place of the default, at its path and below.
	layers = slices.DeleteFunc(layers, func(l view.Layer) bool {
		return l.Kind != view.Link && slices.ContainsFunc(granted, func(g view.Layer) bool {
			return g.Path == l.Path || (g.Kind == view.Writable && l.IsHost() && view.Within(l.Path, g.Path))
		})
	})
	if layers = append(granted, layers...); !w.ownSystem {
		layers = system.Tidy(layers)
	}
	return layers, system.WriteGitConfig(ctx, w.slot, w.gitDir())
}

func (w *workspace) systemLayers(program string) (view.View, error) {
	if !w.ownSystem {
		return system.Layers(w.slot, w.home, program)
	}
	home, err := w.slot.Folder("home")
	return view.View{{Path: w.home, Source: home, Kind: view.Writable}}, err
}

func (w *workspace) workspaceLayers(ctx context.Context, rules workcopy.Rules) (layers view.View, err error) {
	// The shell may know the directory by another name.
	if named := os.Getenv("PWD"); filepath.IsAbs(named) && system.Resolved(named) == w.workDir {
		layers = slices.DeleteFunc(system.Show(nil, named, view.ReadOnly), func(l view.Layer) bool { return l.Kind != view.Link || view.Within(l.Path, w.project) })
	}
	if w.Workspace != mission.CopiedWorkspace {
		kind := map[mission.Workspace]view.Kind{mission.LiveWorkspace: view.Writable, mission.ReadOnlyWorkspace: view.ReadOnly}[w.Workspace]
		if layers = system.Show(layers, w.project, kind); w.repos != nil && !view.Within(w.repos[0].Common, w.project) {
			layers = system.Show(layers, w.repos[0].Common, kind)
		}
		return layers, nil
	}
	// A granted path inside the project is the host's own, and is not copied.
	for _, path := range slices.Concat(w.read, w.write) {
		rules.Hidden = append(rules.Hidden, system.Resolved(path))
	}
	copied, err := workcopy.Open(w.slot)
	if err != nil {
		return nil, err
	}
	behind, err := copied.Refresh(ctx, w.repos, rules)
	if err != nil {
		return nil, fmt.Errorf("cannot copy %s to %s: %w", w.project, copied.Dir(), err)
	}
	if behind {
		w.notef("the copy %s has commits that are not applied, so it lacks your newer ones; see `egress-pep changes list`, or start with --fresh", w.slot.ID)
	}
	own, err := copied.Layers()
	return append(layers, own...), err
}

// about says what the command can do with files, for the command itself and for whoever wonders why it failed.
func (w *workspace) about() string {
	if !w.confined() {
		return ""
	}
	text := fmt.Sprintf("%s %s\n", safetext.Line(w.project), map[mission.Workspace]string{
		mission.LiveWorkspace:     "can be changed, but for git's hooks and the settings of coding agents",
		mission.CopiedWorkspace:   "is a private copy, whose changes the user applies afterwards",
		mission.ReadOnlyWorkspace: "is read-only",
	}[w.Workspace])
	if w.write != nil {
		text += "also writable: " + safetext.Line(strings.Join(w.write, ", ")) + "\n"
	}
	if w.read != nil {
		text += "also readable: " + safetext.Line(strings.Join(w.read, ", ")) + "\n"
	}
	return text + "the home directory and /tmp are private, the system is read-only, and other paths are not there\n" +
		"the user can add a path with --read PATH or --write PATH, or under files in the Mission\n"
}
