package project

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
)

// ecosystem is a package profile, and how to find its inputs.
type ecosystem struct {
	profile  string
	urlInput string
	// lockfiles and manifests are patterns of file names.
	lockfiles, manifests []string
	// lockedGrants is how many grants of one entry repeat the lockfiles' packages.
	lockedGrants int
	// clients returns those that install from a file, which names these hosts.
	clients func(path string, hosts []string) []*client
}

var ecosystems = []ecosystem{
	{profile: "npm", urlInput: "registry", clients: npmClients, lockedGrants: 1,
		lockfiles: []string{"npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"},
		manifests: []string{"package.json"}},
	{profile: "pypi", urlInput: "index", clients: pythonClients, lockedGrants: 3,
		lockfiles: []string{"pylock.toml", "pylock.*.toml", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "*requirements*.txt", "requirements/*.txt"},
		manifests: []string{"pyproject.toml", "setup.py", "Pipfile"}},
	{profile: "gomod", urlInput: "proxy", clients: goClients, lockedGrants: 3,
		lockfiles: []string{"go.sum", "go.work.sum"}, manifests: []string{"go.mod", "go.work"}},
	{profile: "cargo", urlInput: "index", clients: cargoClients, lockedGrants: 3, lockfiles: []string{"Cargo.lock"}, manifests: []string{"Cargo.toml"}},
}

// registryUse is one registry, and the files whose packages come from it.
type registryUse struct {
	settings
	paths []string
}

// Registry is what a package profile's entry needs for one registry.
type Registry struct {
	Profile string
	// Inputs are the profile's, but for the lockfiles.
	Inputs    []Input
	Lockfiles []string
	// Hints are for the user to read, and Gaps say what the user must supply.
	Hints, Gaps []string
	// Env has what a client needs in the sandbox, as NAME=VALUE.
	Env []string
}

// Input is one input of a profile.
type Input struct {
	Name   string
	Values []string
}

// Registries returns each registry that a lockfile needs, and says what was left out. The
// lockfiles' paths are relative to missionDir, or absolute if that is "".
func Registries(ctx context.Context, dir, missionDir string) (all []Registry, skipped []string, err error) {
	p, err := newPrograms(Root(dir))
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(p.dir)
	found := searchProject(resolved(dir))
	for _, e := range ecosystems {
		uses := e.registryUses(ctx, p, found)
		for _, use := range uses {
			all = append(all, e.registry(use, missionDir))
		}
		if path, ok := found.unread[e.profile]; ok && len(uses) == 0 {
			out := e.registry(&registryUse{e.clients(path, nil)[0].readSettings(ctx, p), []string{path}}, missionDir)
			out.Gaps = append(out.Gaps, "give a lockfile that can be read")
			all = append(all, out)
		}
	}
	if found.pom != "" {
		all = append(all, ecosystem{profile: "maven", urlInput: "repository"}.registry(&registryUse{settings: mavenClient.readSettings(ctx, p)}, missionDir))
	}
	return all, found.skippedLines(), nil
}

func (e ecosystem) registryUses(ctx context.Context, p *programs, found *search) (uses []*registryUse) {
	known := map[*client]settings{}
	for _, file := range found.used {
		if file.Kind != e.profile {
			continue
		}
		named := lockfile.Hosts(file.Path)
		hosts := slices.Clone(named)
		for _, c := range found.clientsOf(e, file, hosts) {
			if _, asked := known[c]; !asked {
				known[c] = c.readSettings(ctx, p)
			}
			if c.onlyIfNamed && !slices.ContainsFunc(named, known[c].covers) {
				continue
			}
			at := slices.IndexFunc(uses, func(use *registryUse) bool { return use.url == known[c].url })
			if at < 0 {
				at, uses = len(uses), append(uses, &registryUse{settings: known[c]})
			}
			uses[at].paths = slices.Compact(append(uses[at].paths, file.Path))
			hosts = slices.DeleteFunc(hosts, known[c].covers)
		}
		if len(hosts) > 0 {
			found.skip(file.Path, fmt.Sprintf("its downloads from %s, which your own settings do not name; grant them by hand if you trust them", firstFew(hosts)))
		}
	}
	return uses
}

// covers reports whether a lockfile's address on that host leads to this registry.
func (s settings) covers(host string) bool {
	address, err := url.Parse(s.url)
	return host == s.otherHost || (err == nil && strings.EqualFold(address.Hostname(), host))
}

func (e ecosystem) registry(use *registryUse, missionDir string) Registry {
	out := Registry{Profile: e.profile, Hints: use.hints, Inputs: append([]Input{{e.urlInput, []string{use.url}}}, use.more...)}
	if use.err != nil {
		out.Gaps = []string{fmt.Sprintf("fill in %s, since %v", e.urlInput, use.err)}
	}
	for _, name := range use.variables {
		out.Env = append(out.Env, name+"="+use.url)
	}
	for _, path := range use.paths {
		if missionDir != "" {
			path = relativeTo(resolved(missionDir), path)
		}
		out.Lockfiles = append(out.Lockfiles, path)
	}
	if releases := yarnReleases(use.paths); len(releases) > 0 {
		out.Inputs = append(out.Inputs, Input{"yarn_release", releases})
	}
	return out
}
