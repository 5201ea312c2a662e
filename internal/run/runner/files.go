package runner

import (
	"context"
	"os"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/guard"
	"github.com/egress-pep/egress-pep/internal/run/files/live"
	"github.com/egress-pep/egress-pep/internal/run/files/workcopy"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
	"github.com/egress-pep/egress-pep/registry"
)

// fileGuard is all that one sandbox does to files: what it shows, covers, and watches for.
type fileGuard struct {
	guardedPaths
	w    *workspace
	view view.View
	live *live.Protection
	// forbidden paths are missing, and lie where no placeholder may be put.
	forbidden []string
	// trusted has the files that a later run would act on, as they were at the start; nil for a missing one.
	trusted map[string]os.FileInfo
	// besideScripts is set if the command can write where the config's commands look for modules.
	besideScripts bool
	release       func()
}

func guardFiles(ctx context.Context, r *Runner, stateDir string, j job) (*fileGuard, error) {
	w, loaded, options := j.files, r.Setup.Loaded(), r.Options
	hidden, err := w.findHidden(ctx, r.Hide)
	if err != nil {
		return nil, err
	}
	options.Hide = hidden.paths
	defaultStateDir, _ := local.DefaultStateDir() // a user without a home has none
	f, code := &fileGuard{w: w, live: &live.Protection{}}, hostCode{w, loaded}
	f.guardedPaths = guardPaths(loaded, places{stateDir, defaultStateDir, w.workDir, os.Getenv("PATH")}, &options, j.layout)
	f.readOnly = append(f.readOnly, code.scriptDirs()...)
	var userHooks []string
	if w.confined() {
		userHooks = gitdir.UserHooks(ctx, w.project, w.gitDir())
	}
	rules := f.copyRules(hidden, userHooks, code)
	if f.view, err = w.view(ctx, j.argv[0], j.layout, f.shownFiles(), rules); err != nil {
		return nil, err
	}
	if w.confined() {
		f.live = live.Protect(w.writableRoots(), userHooks, code.ownProgramDirs())
		f.readOnly = slices.Concat(f.readOnly, f.live.ReadOnly, w.read)
	}
	f.noteTrusted(append(project.SettingsFiles(), loaded.Path, r.MissionFile))
	f.besideScripts = slices.ContainsFunc(code.moduleDirs(), func(dir string) bool {
		return (f.view.Writes(dir) || view.Within(dir, w.project)) && !slices.Contains(f.readOnly, dir)
	})
	programs, forbidden := code.programDirs(f.view, r.Show)
	programs = append(programs, code.clientSettings(f.view)...)
	f.readOnly, f.forbidden = append(f.readOnly, programs...), forbidden
	f.guardMissing(slices.Concat(loaded.TrustedPaths(), f.private, programs))
	return f, nil
}

// shownFiles returns what --show opens outside the project. The sandbox adds devices by itself.
func (f *fileGuard) shownFiles() (paths []string) {
	for _, path := range f.show {
		if target := f.w.located(path); !view.Within(target, "/dev") && !view.Within(target, f.w.project) {
			paths = append(paths, absolute(path, f.w.workDir))
		}
	}
	return paths
}

func (f *fileGuard) copyRules(hidden hiding, userHooks []string, code hostCode) workcopy.Rules {
	shown := f.w.locatedAll(f.show)
	credentials := slices.DeleteFunc(f.w.locatedAll(sandbox.CredentialPaths(os.Environ())), func(path string) bool { return slices.Contains(shown, path) })
	inProject := func(paths []string) []string {
		return slices.DeleteFunc(paths, func(path string) bool { return path == f.w.project || !view.Within(path, f.w.project) })
	}
	rules := workcopy.Rules{
		Hidden: inProject(append(f.w.locatedAll(slices.Concat(f.private, f.hide)), credentials...)), HiddenGlobs: hidden.globs,
		Held: map[string]string{}, HeldGlobs: map[string]string{}, UserHooks: userHooks,
	}
	for _, dir := range code.ownProgramDirs() {
		rules.Held[dir] = autorun.OnPath
	}
	for _, path := range inProject(f.w.locatedAll(append(project.SettingsFiles(), f.readOnly...))) {
		if path != f.w.located(registry.ProjectDir) {
			rules.Held[path] = autorun.Trusted
		}
	}
	for _, dir := range code.moduleDirs() {
		rules.HeldGlobs[globEscaper.Replace(dir)+"/{*,*/__init__,__pycache__/*}.{py,pyc,so}"] = "a module that the config's script may load"
	}
	return rules
}

// guardMissing keeps the command from creating the paths.
func (f *fileGuard) guardMissing(paths []string) {
	var reserved []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(f.w.locatedAll(paths)))) {
		// Another run may have reserved a folder that is there and empty.
		if entries, err := os.ReadDir(path); !f.view.Writes(path) || len(entries) > 0 || (err != nil && exists.Entry(path)) {
			continue
		}
		if !f.w.confined() {
			reserved = append(reserved, path)
		} else if !exists.Entry(path) {
			f.forbidden = append(f.forbidden, path)
		}
	}
	f.release = guard.Reserve(reserved)
}

func (f *fileGuard) noteTrusted(files []string) {
	f.trusted = map[string]os.FileInfo{}
	for _, path := range f.w.locatedAll(files) {
		if info, err := os.Stat(path); (err != nil || info.Mode().IsRegular()) && f.view.Writes(path) {
			f.trusted[path] = info
		}
	}
}

// narrowOwnEnvironment is for the config's commands, which inherit it.
func (f *fileGuard) narrowOwnEnvironment() error {
	if f.besideScripts {
		if err := os.Setenv("PYTHONSAFEPATH", "1"); err != nil {
			return err
		}
	}
	if f.path == os.Getenv("PATH") {
		return nil
	}
	return os.Setenv("PATH", f.path)
}

// watch calls kill if a forbidden path appears. Its result is for when no process is left in the sandbox.
func (f *fileGuard) watch(kill func()) (report func() []live.Finding) {
	stop := guard.Forbid(append(f.forbidden, f.live.Forbidden...), kill)
	return func() []live.Finding {
		for _, path := range stop() {
			f.w.notef("warning: a file appeared that git or egress-pep would have obeyed, which ends a run; it is now %s", safetext.Line(path))
		}
		for _, path := range f.secretFiles.replaced() {
			if f.view.Shows(path) {
				f.w.notef("warning: %s was replaced during the run, so the command could read it; keep it in a directory of its own, which is hidden whole", path)
			}
		}
		for path, before := range f.trusted {
			if now, err := os.Stat(path); err == nil && !os.SameFile(before, now) {
				f.w.notef("warning: %s was made or replaced during the run, after which the command could change it; read it before you use it again", path)
			}
		}
		return f.live.Findings()
	}
}
