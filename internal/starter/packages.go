package starter

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/lazy"
)

// ecosystem is a package profile, and how to find its inputs.
type ecosystem struct {
	profile  string
	urlInput string
	// lockfiles and manifests are patterns of file names.
	lockfiles, manifests []string
	// lockedGrants is how many of the profile's grants repeat the lockfiles' entries.
	lockedGrants int
	ask          func(context.Context, *programs) (settings, error)
}

// settings are what a client says of its registry.
type settings struct {
	url  string
	more []input
	hint string
}

var ecosystems = []ecosystem{
	{profile: "npm", urlInput: "registry", ask: askNPM, lockedGrants: 1,
		lockfiles: []string{"npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"},
		manifests: []string{"package.json"}},
	{profile: "pypi", urlInput: "index", ask: askPip, lockedGrants: 3,
		lockfiles: []string{"pylock.toml", "pylock.*.toml", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "*requirements*.txt", "requirements/*.txt"},
		manifests: []string{"pyproject.toml", "setup.py", "Pipfile"}},
	{profile: "gomod", urlInput: "proxy", ask: askGo, lockedGrants: 3,
		lockfiles: []string{"go.sum", "go.work.sum"}, manifests: []string{"go.mod"}},
}

var (
	registryURL = lazy.Regexp(`^https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*$`)
	hostName    = lazy.Regexp(`^[a-z0-9-]+(\.[a-z0-9-]+)+$`)
)

// packageEntries has one entry for each ecosystem with a lockfile, and says what was left out.
func packageEntries(ctx context.Context, p *programs, dir, missionDir string) (entries []entry, skipped []string) {
	found := searchProject(dir)
	for _, e := range ecosystems {
		var paths []string
		for _, file := range found.used {
			if file.Kind == e.profile {
				paths = append(paths, relativeTo(missionDir, file.Path))
			}
		}
		if len(paths) > 0 {
			entries = append(entries, e.entry(ctx, p, paths))
		} else if unread, ok := found.unread[e.profile]; ok {
			out := e.entry(ctx, p, []string{relativeTo(missionDir, unread.path)})
			out.lacks("give a lockfile that can be read")
			entries = append(entries, out)
		}
	}
	return entries, found.skippedLines()
}

// oneOrList writes a single value without brackets.
func oneOrList(values []string) string {
	scalars := make([]string, len(values))
	for i, value := range values {
		scalars[i] = scalar(value)
	}
	if len(scalars) == 1 {
		return scalars[0]
	}
	return "[" + strings.Join(scalars, ", ") + "]"
}

func (e ecosystem) entry(ctx context.Context, p *programs, lockfiles []string) entry {
	out := entry{profile: e.profile}
	learnt, hadLogin, err := e.learn(ctx, p)
	if err != nil {
		learnt = settings{url: "URL"}
		out.lacks(fmt.Sprintf("fill in %s, since %v", e.urlInput, err))
	}
	out.with = append([]input{{e.urlInput, scalar(learnt.url)}}, learnt.more...)
	if learnt.hint != "" {
		out.comments = append(out.comments, learnt.hint)
	}
	if hadLogin {
		out.comments = append(out.comments, "Your client's URL holds a login, which is left out: put it in the config, and name it here as credential.")
	}
	out.with = append(out.with, input{"lockfile", oneOrList(lockfiles)})
	return out
}

func (e ecosystem) learn(ctx context.Context, p *programs) (learnt settings, hadLogin bool, err error) {
	if within(p.repository, os.Getenv("HOME")) {
		return learnt, false, errors.New("your own settings are inside the repository")
	}
	if learnt, err = e.ask(ctx, p); err != nil {
		return learnt, false, err
	}
	// A password with a bare "/" in it would be read as a host and a path.
	address, err := url.Parse(learnt.url)
	if err == nil && (address.Port() == "" || !strings.Contains(address.Path, "@")) {
		learnt.url = address.Scheme + "://" + address.Host + strings.TrimRight(address.Path, "/")
		if registryURL().MatchString(learnt.url) {
			return learnt, address.User != nil || address.RawQuery != "", nil
		}
	}
	return settings{}, false, errors.New("your client's setting is not a plain HTTP URL")
}

func askNPM(ctx context.Context, p *programs) (settings, error) {
	// --global keeps npm from looking for a project above its directory.
	answer, err := p.ask(ctx, "npm", "config", "get", "registry", "--global")
	return settings{url: answer, hint: "run hides ~/.npmrc: if this registry is set there, also export it as npm_config_registry."}, err
}

// pipQuestion prints the index in effect and, if it is pip's default, the host of
// its files. "pip config" knows neither.
const pipQuestion = `
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
index = create_command("install").parse_args([])[0].index_url
print(index)
if index.rstrip("/") == PyPI.simple_url.rstrip("/"):
    print(PyPI.file_storage_domain)
`

func askPip(ctx context.Context, p *programs) (settings, error) {
	answer, err := p.ask(ctx, "python3", "-E", "-c", pipQuestion)
	index, filesHost, _ := strings.Cut(answer, "\n")
	if hostName().MatchString(filesHost) {
		return settings{url: index, more: []input{{"files", scalar("https://" + filesHost)}}}, err
	}
	return settings{url: index, hint: "If this index links to files elsewhere, add files: URL."}, err
}

func askGo(ctx context.Context, p *programs) (settings, error) {
	answer, err := p.ask(ctx, "go", "env", "GOPROXY", "GOSUMDB")
	proxies, database, _ := strings.Cut(answer, "\n")
	learnt := settings{url: before(proxies, ",|")}
	if !strings.Contains(learnt.url, ":/") && !slices.Contains([]string{"off", "direct"}, learnt.url) {
		learnt.url = "https://" + learnt.url // as go reads it
	}
	if name := before(database, "+ "); hostName().MatchString(name) {
		learnt.more = []input{{"sumdb", scalar(name)}}
	}
	return learnt, err
}

func before(text, anyOf string) string {
	if at := strings.IndexAny(text, anyOf); at >= 0 {
		return text[:at]
	}
	return text
}
