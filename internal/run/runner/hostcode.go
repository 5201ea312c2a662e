package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/files/system"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// hostCode finds where egress-pep and the config's commands get programs, modules and settings outside the sandbox.
type hostCode struct {
	w      *workspace
	config *config.Config
}

// moduleDirs returns where Python would look first for the modules of the config's commands.
func (h hostCode) moduleDirs() (dirs []string) {
	if h.config.CommandWords() != nil {
		for _, file := range h.w.locatedAll(append(h.config.Scripts(), h.config.Path)) {
			dirs = append(dirs, filepath.Dir(file))
		}
	}
	return dirs
}

// ownProgramDirs returns the project's folders that are on the PATH.
func (h hostCode) ownProgramDirs() []string {
	return slices.DeleteFunc(h.w.locatedAll(filepath.SplitList(os.Getenv("PATH"))), func(dir string) bool {
		return !view.Within(dir, h.w.project) || view.Within(h.w.workDir, dir)
	})
}

// clientSettings returns the writable files from which `mission init` takes registries. It has
// their folder in place of one that is missing, unless that is the home directory or has a cache.
func (h hostCode) clientSettings(files view.View) (paths []string) {
	besideCaches := h.w.locatedAll(project.SettingsBesideCaches())
	for _, file := range h.w.locatedAll(project.SettingsFiles()) {
		if dir := filepath.Dir(file); files.Writes(file) && exists.Entry(file) {
			paths = append(paths, file)
		} else if files.Writes(file) && !slices.Contains(besideCaches, file) && !view.Within(h.w.located(os.Getenv("HOME")), dir) && !view.Within(h.w.workDir, dir) && dir != h.w.located(os.TempDir()) {
			paths = append(paths, dir)
		}
	}
	return paths
}

// scriptDirs returns the folders of the config's scripts, from which an interpreter loads modules. One that
// the command works in, or that is for everyone's files, must stay writable.
func (h hostCode) scriptDirs() (dirs []string) {
	for _, script := range h.w.locatedAll(h.config.Scripts()) {
		if dir := filepath.Dir(script); !view.Within(h.w.workDir, dir) && dir != h.w.located(os.Getenv("HOME")) && dir != h.w.located(os.TempDir()) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isVirtualEnvironment(dir string) bool {
	return strings.TrimPrefix(filepath.Base(dir), ".") == "venv" || exists.Entry(filepath.Join(dir, "pyvenv.cfg"))
}

// programDirs returns where the user's shell finds egress-pep, and where egress-pep finds git, npm, Go and
// Python with its user site. A folder that is the project's own stays writable, but gets no egress-pep.
func (h hostCode) programDirs(files view.View, shown []string) (dirs, forbidden []string) {
	home := h.w.located(os.Getenv("HOME"))
	known, others := system.Tools(home, h.w.workDir)
	if userBase := os.Getenv("PYTHONUSERBASE"); filepath.IsAbs(userBase) {
		others = append(others, userBase)
	}
	environment := h.w.locatedAll([]string{os.Getenv("VIRTUAL_ENV")})
	candidates := slices.Concat(known, others, []string{filepath.Join(home, ".local/bin"), filepath.Join(home, ".local/lib")}, filepath.SplitList(os.Getenv("PATH")))
	for _, dir := range candidates {
		target := h.w.located(dir)
		isOwn := view.Within(h.w.workDir, target) || (view.Within(target, h.w.project) && (!view.Within(home, h.w.project) || isVirtualEnvironment(filepath.Dir(target)))) ||
			slices.ContainsFunc(append(h.w.locatedAll(slices.Concat(shown, h.w.write)), environment...), func(open string) bool { return view.Within(target, open) && !view.Within(home, open) })
		switch program := filepath.Join(target, "egress-pep"); {
		case !files.Writes(target):
		case !isOwn && filepath.IsAbs(dir):
			dirs = append(dirs, dir)
		case exists.Entry(program):
			dirs = append(dirs, program)
		case filepath.IsAbs(dir):
			forbidden = append(forbidden, program)
		}
	}
	return dirs, forbidden
}
