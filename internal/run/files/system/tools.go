package system

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// place lists what is shown below one directory. Each list has names with spaces between them.
type place struct {
	variable string // moves the directory
	inHome   string // where it is otherwise, if anywhere
	// Settings are shown only if they hold no secret. They say where a client gets its packages, and so where it caches them.
	tools, caches, settings string
}

var places = []place{
	{"HOME", ".", `.local/bin .local/lib .local/pipx .volta .asdf .rbenv .rvm .sdkman .jdks .jenv .bun/bin .deno/bin .fnm .nodenv .goenv .opam .ghcup
		.dotnet .npm-global .nix-profile sdk miniconda3 miniforge3 mambaforge anaconda3`,
		`.m2/repository .m2/wrapper .npm/_cacache .npm/_npx .bun/install/cache .yarn/berry/cache .nuget/packages .ivy2/cache .pub-cache`,
		`.tool-versions .pip/pip.conf .m2/toolchains.xml`},
	{"XDG_DATA_HOME", ".local/share", `mise fnm pnpm pipx uv/python uv/tools claude/versions`, ``, ``},
	{"XDG_CACHE_HOME", ".cache", ``, `go-build pip uv yarn pnpm node node-gyp ms-playwright puppeteer Cypress pypoetry/artifacts pypoetry/cache deno coursier`, ``},
	{"XDG_CONFIG_HOME", ".config", ``, ``, `go/env pip/pip.conf uv/uv.toml mise/config.toml git/ignore git/attributes`},
	{"GOPATH", "go", `bin`, `pkg/mod pkg/sumdb`, ``},
	{"CARGO_HOME", ".cargo", `bin`, `registry git`, `config.toml config env`},
	{"GRADLE_USER_HOME", ".gradle", `jdks`, `caches wrapper`, ``},
	{"RUSTUP_HOME", ".rustup", `.`, ``, ``}, {"NVM_DIR", ".nvm", `.`, ``, ``}, {"PYENV_ROOT", ".pyenv", `.`, ``, ``},
	{"GOROOT", "", `.`, ``, ``}, {"JAVA_HOME", "", `.`, ``, ``}, {"MAVEN_HOME", "", `.`, ``, ``}, {"VIRTUAL_ENV", "", `.`, ``, ``}, {"CONDA_PREFIX", "", `.`, ``, ``},
	{"GOMODCACHE", "", ``, `.`, ``}, {"GOCACHE", "", ``, `.`, ``}, {"PIP_CACHE_DIR", "", ``, `.`, ``}, {"UV_CACHE_DIR", "", ``, `.`, ``},
	{"npm_config_cache", "", ``, `_cacache _npx`, ``}, {"PLAYWRIGHT_BROWSERS_PATH", "", ``, `.`, ``}, {"CARGO_TARGET_DIR", "", ``, `.`, ``},
}

// systemDirs have many links, all of which stay within the operating system.
var systemDirs = []string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}

var holdsSecret = lazy.Regexp(`(?i)token|secret|password|://[^/\s@]+@`)

func (p place) paths(home, names string) (paths []string) {
	dirs := filepath.SplitList(os.Getenv(p.variable))
	if len(dirs) == 0 && p.inHome != "" {
		dirs = []string{filepath.Join(home, p.inHome)}
	}
	for _, dir := range dirs {
		for name := range strings.FieldsSeq(names) {
			if path := filepath.Join(dir, name); filepath.IsAbs(path) && exists.Target(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Tools returns the user's toolchains, and what the programs on the PATH need. It leaves out
// any that holds the home directory or the project, or lies in the project.
func Tools(home, project string) (known, others []string) {
	for _, p := range places {
		known = append(known, p.paths(home, p.tools)...)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || !exists.Target(dir) || slices.Contains(systemDirs, Resolved(dir)) || isUnfit(dir, home, project) {
			continue
		}
		others = append(append(others, dir), installation(Resolved(dir), home)...)
		entries, _ := os.ReadDir(dir) // what cannot be listed has no links to follow
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink {
				others = append(others, neededBy(filepath.Join(dir, entry.Name()), home)...)
			}
		}
	}
	unfit := func(path string) bool { return isUnfit(path, home, project) }
	return slices.DeleteFunc(known, unfit), slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(others))), unfit)
}

// isUnfit also reports a path that goes through a link in the project, which an agent may have made.
func isUnfit(path, home, project string) bool {
	target := Resolved(path)
	return view.Within(home, target) || view.Within(project, target) || view.Within(target, project) || LinkWithin(path, []string{project}) != ""
}

// neededBy returns a program's file, and the installation that it is part of.
func neededBy(program, home string) []string {
	target := Resolved(program)
	if info, err := os.Stat(target); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return nil
	}
	if before, _, isPackage := strings.Cut(target, "/node_modules/"); isPackage {
		return []string{program, before + "/node_modules"}
	}
	return append(installation(filepath.Dir(target), home), program)
}

// installation returns the parent of a folder of programs if that has their libraries, and is no project.
func installation(dir, home string) []string {
	parent := filepath.Dir(dir)
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return exists.Target(filepath.Join(parent, name)) })
	}
	if filepath.Base(dir) == "bin" && parent != filepath.Join(home, ".local") && has("lib", "libexec", "pkg/tool") && !has(".git", ".env") {
		return []string{parent}
	}
	return nil
}

func addTools(layers view.View, slot *kept.Slot, home, program string) (view.View, error) {
	known, others := Tools(home, slot.Project)
	if path, err := exec.LookPath(program); err == nil && filepath.IsAbs(path) && !isUnfit(path, home, slot.Project) {
		others = append(others, slices.DeleteFunc(neededBy(path, home), func(path string) bool { return isUnfit(path, home, slot.Project) })...)
	}
	overlaid := map[view.Kind][]string{view.Tools: known}
	for _, p := range places {
		overlaid[view.Cache] = append(overlaid[view.Cache], p.paths(home, p.caches)...)
		for _, path := range p.paths(home, p.settings) {
			if content, err := regularfile.Read(path, 1<<20); err == nil && !holdsSecret().Match(content) {
				others = append(others, path)
			}
		}
	}
	var done []string
	for _, kind := range []view.Kind{view.Tools, view.Cache} {
		for _, path := range overlaid[kind] {
			// The kernel does not take one folder of changes twice.
			source := Resolved(path)
			if info, err := os.Stat(source); err != nil || !info.IsDir() || slices.Contains(done, source) || isUnfit(path, home, slot.Project) {
				continue
			}
			layer, err := slot.Overlay(source, kind)
			if err != nil {
				return nil, err
			}
			layers, done = appendAt(layers, path, layer), append(done, source)
		}
	}
	for _, path := range others {
		layers = Show(layers, path, view.ReadOnly)
	}
	return layers, nil
}
