package project

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
)

const (
	maxDepth         = 16
	maxFolders       = 20_000
	maxFolderEntries = 20_000
	// maxLockedBytes leaves room for the other grants in the 4 MiB of a Mission.
	maxLockedBytes = 3_800_000
	maxNamedInLine = 3
	maxSearchBytes = 64 << 20
)

// Lockfile is a file that lists a project's packages.
type Lockfile struct {
	// Kind is the name of a package profile.
	Kind string
	// Path is absolute.
	Path string
	// LockedBy names the other files that decide this one's registry, if it is a Python manifest.
	LockedBy string
}

// Lockfiles returns the files that a draft for dir uses, and a pom.xml if there is one. It runs no program.
func Lockfiles(dir string) (files []Lockfile, pom string) {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	found := searchProject(resolved(dir))
	return found.used, found.pom
}

// These folders hold other people's projects, or samples.
var ignoredFolders = []string{"node_modules", "bower_components", "vendor", "third_party", "site-packages", "__pycache__",
	"testdata", "test-data", "test_data", "fixtures", "__fixtures__", "test-fixtures"}

// These files mark a virtual environment or a cache, whatever its name.
var ignoredMarks = []string{"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}

// withoutProfile maps a pattern of file names to the ecosystem that they belong to.
var withoutProfile = [][2]string{
	{"Gemfile", "RubyGems"}, {"Gemfile.lock", "RubyGems"},
	{"composer.json", "Composer"}, {"composer.lock", "Composer"}, {"build.sbt", "sbt"}, {"deps.edn", "Clojure"},
	{"build.gradle", "Gradle"}, {"build.gradle.kts", "Gradle"}, {"gradle.lockfile", "Gradle"},
	{"packages.lock.json", "NuGet"}, {"*.[cf]sproj", "NuGet"}, {"mix.exs", "Hex"}, {"mix.lock", "Hex"},
	{"pubspec.yaml", "pub"}, {"pubspec.lock", "pub"}, {"Package.swift", "Swift"}, {"Package.resolved", "Swift"},
	{"Podfile.lock", "CocoaPods"}, {"deno.lock", "Deno"}, {"environment.y*ml", "conda"}, {"conda-lock.yml", "conda"}, {"pixi.lock", "conda"},
	{"conan.lock", "Conan"}, {"vcpkg.json", "vcpkg"}, {"flake.lock", "Nix"}, {"renv.lock", "CRAN"}, {"stack.yaml.lock", "Hackage"},
	{"cabal.project.freeze", "Hackage"}, {"MODULE.bazel", "Bazel"}, {".terraform.lock.hcl", "Terraform"},
}

var registrySetting = lazy.Regexp(`(?im)^[^#;\n]*registry(server)?"?[\s=:]+["']?http`)

// search is what a project's folders say about its packages.
type search struct {
	root string
	used []Lockfile
	// pom is the first pom.xml, or "". Maven has no lockfile.
	pom string
	// unread has, for each kind, the first file that could not be read.
	unread map[string]string
	// skipped has the paths that were left out, for each of the reasons.
	skipped map[string][]string
	reasons []string

	// lockedFolders has the lockfiles of each kind and folder.
	lockedFolders map[Lockfile][]string
	entries       map[string]bool
	lockedBytes   int
	filesRead     int
	bytesRead     int64
}

// searchProject goes through the repository breadth first, from both the working
// directory and the root, so that a limit leaves out the farthest files.
func searchProject(dir string) *search {
	s := &search{root: repositoryRoot(dir), unread: map[string]string{}, skipped: map[string][]string{},
		lockedFolders: map[Lockfile][]string{}, entries: map[string]bool{}}
	level := slices.Compact([]string{dir, s.root})
	var manifests []Lockfile
	for depth, visited := 0, 0; len(level) > 0; depth++ {
		var next []string
		for _, folder := range level {
			if visited++; visited > maxFolders {
				s.skip(folder, fmt.Sprintf("the search for lockfiles stops after %d folders", maxFolders))
				continue
			}
			for _, item := range s.list(folder, depth) {
				path := filepath.Join(folder, item.Name())
				switch {
				case !item.IsDir():
					manifests = append(manifests, s.consider(path, item.Type())...)
				case path == dir || strings.HasPrefix(item.Name(), ".") || slices.Contains(ignoredFolders, item.Name()):
				case depth < maxDepth:
					next = append(next, path)
				default:
					s.skip(path, fmt.Sprintf("the search for lockfiles stops %d folders down", maxDepth))
				}
			}
		}
		level = next
	}
	for _, manifest := range manifests {
		if s.lockfilesOf(manifest) == nil && filepath.Base(manifest.Path) != "go.work" {
			s.skip(manifest.Path, "there is no lockfile; make one, or add the "+manifest.Kind+" profile by hand")
		}
	}
	s.takeBuildTools(manifests)
	return s
}

func (s *search) list(folder string, depth int) []fs.DirEntry {
	file, err := os.Open(folder)
	if err != nil {
		s.skip(folder, "the folder cannot be read")
		return nil
	}
	defer func() { _ = file.Close() }()
	items, _ := file.ReadDir(maxFolderEntries + 1)
	if len(items) > maxFolderEntries {
		s.skip(folder, fmt.Sprintf("the folder has over %d entries", maxFolderEntries))
		return nil
	}
	if depth > 0 && slices.ContainsFunc(items, func(item fs.DirEntry) bool { return slices.Contains(ignoredMarks, item.Name()) }) {
		return nil
	}
	slices.SortFunc(items, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return items
}

// consider takes a file if it is a lockfile, and returns it if it is a manifest.
func (s *search) consider(path string, mode fs.FileMode) (manifests []Lockfile) {
	for _, other := range withoutProfile {
		if hasName(path, other[0]) {
			s.skip(path, "there is no profile for "+other[1]+"; grant its registry's URLs by hand")
		}
	}
	if mode.IsRegular() && hasName(path, ".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml") && s.mayRead(path) {
		if text, _ := regularfile.Read(path, maxSettingsBytes); registrySetting().Match(text) {
			s.skip(path, "the repository has no say over registries; if it names another than yours, add an npm profile for that by hand")
		}
	}
	if hasName(path, "pom.xml") {
		s.pom = cmp.Or(s.pom, path)
	}
	for _, e := range ecosystems {
		switch {
		case hasName(path, e.manifests...):
			manifests = append(manifests, Lockfile{Kind: e.profile, Path: path})
		case hasName(path, e.lockfiles...):
			// A folder named requirements serves the project that it is in.
			folder := Lockfile{Kind: e.profile, Path: filepath.Dir(path)}
			if hasName(path, "requirements/*.txt") && folder.Path != s.root {
				folder.Path = filepath.Dir(folder.Path)
			}
			s.lockedFolders[folder] = append(s.lockedFolders[folder], path)
			s.take(e, path, mode)
			s.takeManager(e, filepath.Join(filepath.Dir(path), "package.json"))
		}
	}
	return manifests
}

// hasName matches a file's name, or its folder's and its own if the pattern has both.
func hasName(path string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		name := filepath.Base(path)
		if strings.Contains(pattern, "/") {
			name = filepath.Base(filepath.Dir(path)) + "/" + name
		}
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}

func (s *search) take(e ecosystem, path string, mode fs.FileMode) {
	if !mode.IsRegular() {
		s.skip(path, "it is a link, or not a regular file")
		return
	}
	if s.filesRead++; s.filesRead > lockfile.MaxFiles {
		s.skip(path, fmt.Sprintf("a draft takes %d lockfiles", lockfile.MaxFiles))
		return
	}
	if !s.mayRead(path) {
		return
	}
	entries, err := lockfile.Read(e.profile, path)
	if err != nil {
		s.unread[e.profile] = cmp.Or(s.unread[e.profile], path)
		s.skip(path, err.Error())
		return
	}
	size, copies := s.lockedBytes, e.lockedGrants*len(e.clients(path, lockfile.Hosts(path)))
	for _, entry := range entries {
		if !s.entries[e.profile+entry] {
			size += copies * len(`"`+entry+`",`)
		}
	}
	if size > maxLockedBytes {
		s.skip(path, "the packages would not fit in one Mission")
		return
	}
	for _, entry := range entries {
		s.entries[e.profile+entry] = true
	}
	s.lockedBytes = size
	file := Lockfile{Kind: e.profile, Path: path}
	if isPythonManifest(path) {
		file.LockedBy = strings.Join(s.lockfilesOf(file), "\x00")
	}
	s.used = append(s.used, file)
}

// mayRead counts a file against what one search reads, or skips it if it does not fit.
func (s *search) mayRead(path string) bool {
	if info, err := os.Lstat(path); err == nil { // otherwise reading it fails too
		if info.Size() > maxSearchBytes-s.bytesRead {
			s.skip(path, fmt.Sprintf("the search for lockfiles reads %d MiB in all", maxSearchBytes>>20))
			return false
		}
		s.bytesRead += info.Size()
	}
	return true
}

// takeManager adds the package.json beside a lockfile, if it names a package manager to download.
func (s *search) takeManager(e ecosystem, path string) {
	info, err := os.Lstat(path)
	if e.profile != "npm" || err != nil || !info.Mode().IsRegular() || slices.Contains(s.used, Lockfile{Kind: e.profile, Path: path}) || !s.mayRead(path) {
		return
	}
	if _, named := lockfile.ReadManager(path); named {
		s.take(e, path, info.Mode())
	}
}

// takeBuildTools adds the manifests that name a build tool or a toolchain. It comes last,
// so that they take no lockfile's place, and takes one of a workspace's members that agree.
func (s *search) takeBuildTools(manifests []Lockfile) {
	manifests = slices.DeleteFunc(manifests, func(m Lockfile) bool {
		return m.Kind != "gomod" && (!isPythonManifest(m.Path) || s.lockfilesOf(m) == nil)
	})
	taken := map[string]bool{}
	for _, manifest := range manifests {
		info, err := os.Lstat(manifest.Path)
		if err != nil || !info.Mode().IsRegular() || !s.mayRead(manifest.Path) {
			continue
		}
		e := ecosystems[slices.IndexFunc(ecosystems, func(e ecosystem) bool { return e.profile == manifest.Kind })]
		entries, _ := lockfile.Read(e.profile, manifest.Path) // the client reports a malformed manifest
		if key := fmt.Sprint(s.clientsOf(e, manifest, nil), entries); entries != nil && !taken[key] {
			taken[key] = true
			s.take(e, manifest.Path, info.Mode())
		}
	}
}

func isPythonManifest(path string) bool { return hasName(path, "pyproject.toml", "setup.py") }

// clientsOf gives a Python project's build tools to the clients that read its lockfiles.
func (s *search) clientsOf(e ecosystem, file Lockfile, hosts []string) (clients []*client) {
	if !isPythonManifest(file.Path) {
		return e.clients(file.Path, hosts)
	}
	for _, path := range s.lockfilesOf(file) {
		clients = append(clients, e.clients(path, nil)...)
	}
	return slices.Compact(clients)
}

// lockfilesOf also looks above the manifest, where a workspace has its one lockfile.
// Each Go module has its own.
func (s *search) lockfilesOf(manifest Lockfile) []string {
	for folder := filepath.Dir(manifest.Path); ; folder = filepath.Dir(folder) {
		locked := s.lockedFolders[Lockfile{Kind: manifest.Kind, Path: folder}]
		if locked != nil || folder == s.root || manifest.Kind == "gomod" {
			return locked
		}
	}
}

func (s *search) skip(path, reason string) {
	if s.skipped[reason] == nil {
		s.reasons = append(s.reasons, reason)
	}
	s.skipped[reason] = append(s.skipped[reason], relativeTo(s.root, path))
}

// skippedLines has one line for each reason.
func (s *search) skippedLines() []string {
	var lines []string
	for _, reason := range s.reasons {
		lines = append(lines, firstFew(s.skipped[reason])+": "+reason)
	}
	return lines
}

func firstFew(names []string) string {
	text := strings.Join(names[:min(len(names), maxNamedInLine)], ", ")
	if more := len(names) - maxNamedInLine; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

func relativeTo(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil {
		return relative
	}
	return path
}
