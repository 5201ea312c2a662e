package scaffold

import (
	"context"
	"fmt"
	"net/url"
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
}

// registryUse is one registry, and the files whose packages come from it.
type registryUse struct {
	settings
	paths []string
}

// packageEntries has one entry for each registry that a lockfile needs, and says what was left out.
func packageEntries(ctx context.Context, p *programs, dir, missionDir string) (entries []entry, skipped []string) {
	found := searchProject(dir)
	for _, e := range ecosystems {
		uses := e.registryUses(ctx, p, found)
		for _, use := range uses {
			entries = append(entries, e.entry(use, missionDir))
		}
		if path, ok := found.unread[e.profile]; ok && len(uses) == 0 {
			out := e.entry(&registryUse{e.clients(path, nil)[0].learn(ctx, p), []string{path}}, missionDir)
			out.lacks("give a lockfile that can be read")
			entries = append(entries, out)
		}
	}
	return entries, found.skippedLines()
}

func (e ecosystem) registryUses(ctx context.Context, p *programs, found *search) (uses []*registryUse) {
	learnt := map[*client]settings{}
	for _, file := range found.used {
		if file.Kind != e.profile {
			continue
		}
		named := lockfile.Hosts(file.Path)
		hosts := slices.Clone(named)
		for _, c := range found.clientsOf(e, file, hosts) {
			if _, asked := learnt[c]; !asked {
				learnt[c] = c.learn(ctx, p)
			}
			if c.onlyIfNamed && !slices.ContainsFunc(named, learnt[c].covers) {
				continue
			}
			at := slices.IndexFunc(uses, func(use *registryUse) bool { return use.url == learnt[c].url })
			if at < 0 {
				at, uses = len(uses), append(uses, &registryUse{settings: learnt[c]})
			}
			uses[at].paths = slices.Compact(append(uses[at].paths, file.Path))
			hosts = slices.DeleteFunc(hosts, learnt[c].covers)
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

func (e ecosystem) entry(use *registryUse, missionDir string) entry {
	out := entry{profile: e.profile, comments: use.hints}
	if use.err != nil {
		out.lacks(fmt.Sprintf("fill in %s, since %v", e.urlInput, use.err))
	}
	for _, name := range use.variables {
		out.env = append(out.env, name+"="+use.url)
	}
	out.with = append([]input{{e.urlInput, scalar(use.url)}}, use.more...)
	var paths []string
	for _, path := range use.paths {
		if missionDir != "" {
			path = relativeTo(resolved(missionDir), path)
		}
		paths = append(paths, path)
	}
	if releases := yarnReleases(use.paths); len(releases) > 0 {
		out.with = append(out.with, input{"yarn_release", oneOrList(releases)})
	}
	out.with = append(out.with, input{"lockfile", oneOrList(paths)})
	return out
}

// oneOrList writes a single value without brackets.
func oneOrList(values []string) string {
	if len(values) == 1 {
		return scalar(values[0])
	}
	return list(values)
}
