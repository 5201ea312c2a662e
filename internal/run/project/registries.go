package project

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
)

// These are built into clients that cannot be asked for them, as npm and go can. A lockfile
// can choose among the defaults, and can add no other.
const (
	yarnHost      = "registry.yarnpkg.com"
	berryHost     = "repo.yarnpkg.com"
	pypiHost      = "pypi.org"
	pypiFilesHost = "files.pythonhosted.org"
	// goStorageHost is where Go's default proxy redirects the download of a large module.
	goStorageHost = "storage.googleapis.com"
)

const maxSettingsBytes = 1 << 20

// client is a program that downloads packages.
type client struct {
	ask func(context.Context, *programs) (settings, error)
	// onlyIfNamed leaves the registry out unless the lockfile has an address there.
	onlyIfNamed bool
}

// settings are what a client says of its registry.
type settings struct {
	url  string
	more []Input
	// otherHost may stand in a lockfile's addresses, beside the URL's own.
	otherHost string
	hints     []string
	// variables tell the client the URL, where the sandbox hides the file that it came from.
	variables []string
	// err says why the URL is not known.
	err error
}

var (
	npmClient  = &client{ask: askNPM}
	pnpmClient = &client{ask: askPNPM}
	pipClient  = &client{ask: askPip}
	uvClient   = &client{ask: askUV}
	goClient   = &client{ask: askGo}
	yarnClient = &client{ask: askYarn}

	publicNPM  = &client{ask: askNPMDefault, onlyIfNamed: true}
	publicYarn = fixedClient(settings{url: "https://" + yarnHost})
	publicPyPI = fixedClient(pypiSettings)

	pypiSettings = settings{url: "https://" + pypiHost + "/simple", more: []Input{{"files", []string{"https://" + pypiFilesHost}}}, otherHost: pypiFilesHost}

	registryURL = lazy.Regexp(`^https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*$`)
	hostName    = lazy.Regexp(`^[a-z0-9-]+(\.[a-z0-9-]+)+$`)
)

func fixedClient(s settings) *client {
	return &client{ask: func(context.Context, *programs) (settings, error) { return s, nil }}
}

func npmClients(path string, hosts []string) []*client {
	clients := []*client{npmClient}
	switch filepath.Base(path) {
	case "package.json":
		manager, _ := lockfile.ReadManager(path)
		if manager.Name == "pnpm" {
			// pnpm also downloads itself, from its own registry.
			return []*client{corepackClient(publicNPM), pnpmClient}
		}
		if manager.Name == "yarn" {
			// Corepack takes Yarn 1 from one host, and its signature from the other.
			return []*client{corepackClient(publicNPM), corepackClient(publicYarn)}
		}
		return []*client{corepackClient(publicNPM)}
	case "pnpm-lock.yaml":
		clients = []*client{pnpmClient}
	case "yarn.lock":
		// Yarn takes a lockfile's addresses as they are. Yarn 2 and later write none.
		if len(hosts) == 0 {
			return []*client{yarnClient}
		}
		if slices.Equal(hosts, []string{yarnHost}) {
			return []*client{publicYarn}
		}
		clients = append(clients, publicNPM)
	}
	if slices.Contains(hosts, yarnHost) {
		clients = append(clients, publicYarn)
	}
	return clients
}

func pythonClients(path string, hosts []string) []*client {
	clients := []*client{pipClient}
	if filepath.Base(path) == "uv.lock" {
		clients = []*client{uvClient}
	}
	if slices.Contains(hosts, pypiFilesHost) {
		clients = append(clients, publicPyPI)
	}
	return clients
}

func goClients(string, []string) []*client { return []*client{goClient} }

func (c *client) readSettings(ctx context.Context, p *programs) settings {
	unknown := func(err error) settings { return settings{url: "URL", err: err} }
	if Contains(p.repository, os.Getenv("HOME")) {
		return unknown(errors.New("your own settings are inside the repository"))
	}
	known, err := c.ask(ctx, p)
	if err != nil {
		return unknown(err)
	}
	// A password with a bare "/" in it would be read as a host and a path.
	address, err := url.Parse(known.url)
	if err == nil && (address.Port() == "" || !strings.Contains(address.Path, "@")) {
		known.url = address.Scheme + "://" + address.Host + strings.TrimRight(address.Path, "/")
		if address.User != nil || address.RawQuery != "" {
			known.hints = append(known.hints, "Your client's URL holds a login, which is left out: put it in the config, and name it here as credential.")
		}
		if registryURL().MatchString(known.url) {
			return known
		}
	}
	return unknown(errors.New("your client's setting is not a plain HTTP URL"))
}

func askNPM(ctx context.Context, p *programs) (settings, error) {
	// --global keeps npm from looking for a project above its directory.
	answer, err := p.ask(ctx, "npm", "config", "get", "registry", "--global")
	standard, _ := askNPMDefault(ctx, p) // without it, a lockfile's addresses there are reported as skipped
	// npm reads its default host in a lockfile as whichever registry is set.
	return settings{url: answer, otherHost: strings.Trim(strings.TrimPrefix(standard.url, "https:"), "/"), variables: []string{"npm_config_registry"},
		hints: []string{"run hides ~/.npmrc: if this registry is set there, also export it as npm_config_registry."}}, err
}

// askNPMDefault has npm read none of the user's settings.
func askNPMDefault(ctx context.Context, p *programs) (settings, error) {
	answer, err := p.with("npm_config_registry=", "NPM_CONFIG_REGISTRY=").
		ask(ctx, "npm", "config", "get", "registry", "--global", "--userconfig=no-user-file", "--globalconfig=no-global-file")
	return settings{url: answer}, err
}

// askPNPM has npm read ~/.npmrc, which they share. From version 11 on, pnpm has variables
// and a file of its own, which come first.
func askPNPM(ctx context.Context, p *programs) (settings, error) {
	registry, err := yamlSetting(p.settingsFile(p.configPath("pnpm/config.yaml")), "registry")
	if err != nil {
		return settings{}, errors.New("your pnpm/config.yaml is not well formed")
	}
	if own := cmp.Or(p.variable("pnpm_config_registry"), p.variable("PNPM_CONFIG_REGISTRY"), registry); own != "" {
		return settings{url: own}, nil
	}
	known, err := askNPM(ctx, p)
	known.variables = append(known.variables, "pnpm_config_registry")
	known.hints = []string{"run hides ~/.npmrc: if this registry is set there, also export it as npm_config_registry and pnpm_config_registry."}
	return known, err
}

// askYarn does not run yarn, which outside a project is often another version, or a download.
func askYarn(_ context.Context, p *programs) (settings, error) {
	registry, err := yamlSetting(p.settingsFile(filepath.Join(os.Getenv("HOME"), ".yarnrc.yml")), "npmRegistryServer")
	if err != nil {
		return settings{}, errors.New("~/.yarnrc.yml is not well formed")
	}
	known := settings{url: cmp.Or(p.variable("YARN_NPM_REGISTRY_SERVER"), registry, "https://"+yarnHost)}
	if registry != "" {
		known.hints = []string{"The agent may not see ~/.yarnrc.yml: also export this registry as YARN_NPM_REGISTRY_SERVER."}
	}
	return known, nil
}

// yamlSetting returns "" if the key is not set. Its error may quote a file that has tokens.
func yamlSetting(file []byte, key string) (string, error) {
	root, err := yamlfile.Parse("", file)
	if err != nil || root.IsNull() {
		return "", err
	}
	entries, err := root.Entries()
	for _, entry := range entries {
		if entry.Name == key && !entry.Value.IsNull() {
			return entry.Value.Text()
		}
	}
	return "", err
}

// corepackClient downloads the package manager that a package.json names.
func corepackClient(otherwise *client) *client {
	return &client{ask: func(ctx context.Context, p *programs) (settings, error) {
		if own := p.variable("COREPACK_NPM_REGISTRY"); own != "" {
			return settings{url: own}, nil
		}
		return otherwise.ask(ctx, p)
	}}
}

// yarnReleases lists where corepack finds the versions of Yarn that these files name.
func yarnReleases(paths []string) (addresses []string) {
	for _, path := range paths {
		if filepath.Base(path) != "package.json" {
			continue
		}
		if manager, _ := lockfile.ReadManager(path); manager.IsBerry() {
			addresses = append(addresses, "https://"+berryHost+"/"+manager.Version+"/packages/yarnpkg-cli/bin/yarn.js")
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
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

const filesHint = "If this index links to files elsewhere, add files: URL."

func askPip(ctx context.Context, p *programs) (settings, error) {
	answer, err := p.ask(ctx, "python3", "-E", "-c", pipQuestion)
	index, filesHost, _ := strings.Cut(answer, "\n")
	if hostName().MatchString(filesHost) {
		return settings{url: index, more: []Input{{"files", []string{"https://" + filesHost}}}, otherHost: filesHost}, err
	}
	return settings{url: index, hints: []string{filesHint}}, err
}

// askUV reads uv's settings, since it has no command that prints them, and ignores pip's.
func askUV(_ context.Context, p *programs) (settings, error) {
	index := cmp.Or(p.variable("UV_DEFAULT_INDEX"), p.variable("UV_INDEX_URL"))
	for _, path := range []string{cmp.Or(p.variable("UV_CONFIG_FILE"), p.configPath("uv/uv.toml")), "/etc/uv/uv.toml"} {
		var file struct {
			IndexURL string `toml:"index-url"`
			Index    []struct {
				URL     string `toml:"url"`
				Default bool   `toml:"default"`
			} `toml:"index"`
		}
		if toml.Unmarshal(p.settingsFile(path), &file) != nil {
			return settings{}, errors.New("your uv.toml is not well formed")
		}
		for _, listed := range file.Index {
			if listed.Default {
				index = cmp.Or(index, listed.URL)
			}
		}
		index = cmp.Or(index, file.IndexURL)
	}
	if index == "" || strings.TrimRight(index, "/") == pypiSettings.url {
		return pypiSettings, nil
	}
	return settings{url: index, hints: []string{filesHint}}, nil
}

func askGo(ctx context.Context, p *programs) (settings, error) {
	answer, err := p.ask(ctx, "go", "env", "GOPROXY", "GOSUMDB")
	proxies, database, _ := strings.Cut(answer, "\n")
	known := settings{url: before(proxies, ",|")}
	if !strings.Contains(known.url, ":/") && !slices.Contains([]string{"off", "direct"}, known.url) {
		known.url = "https://" + known.url // as go reads it
	}
	if name := before(database, "+ "); hostName().MatchString(name) {
		known.more = []Input{{"sumdb", []string{name}}}
	}
	if standard, err := p.with("GOENV=off", "GOPROXY=").ask(ctx, "go", "env", "GOPROXY"); err == nil && strings.TrimRight(known.url, "/") == before(standard, ",|") {
		known.more = append(known.more, Input{"follow", []string{goStorageHost}})
	}
	return known, err
}

func before(text, anyOf string) string {
	if at := strings.IndexAny(text, anyOf); at >= 0 {
		return text[:at]
	}
	return text
}

// variable is empty if its value came from the repository.
func (p *programs) variable(name string) string {
	if value := os.Getenv(name); !p.comesFromProject(name + "=" + value) {
		return value
	}
	return ""
}

// settingsFile is empty if the file is missing, or may be the repository's.
func (p *programs) settingsFile(path string) []byte {
	if !filepath.IsAbs(path) || Contains(p.repository, path) {
		return nil
	}
	data, _ := regularfile.Read(path, maxSettingsBytes)
	return data
}

func (p *programs) configPath(name string) string {
	return filepath.Join(cmp.Or(p.variable("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config")), name)
}

// SettingsFiles lists the user's files from which the clients take their registries.
func SettingsFiles() (paths []string) {
	home := os.Getenv("HOME")
	for _, name := range []string{".npmrc", ".yarnrc.yml", ".pip/pip.conf"} {
		paths = append(paths, filepath.Join(home, name))
	}
	for _, name := range []string{"pnpm/config.yaml", "pip/pip.conf", "uv/uv.toml", "go/env"} {
		paths = append(paths, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), name))
	}
	for _, name := range []string{"npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "UV_CONFIG_FILE", "GOENV"} {
		paths = append(paths, os.Getenv(name))
	}
	return append(paths, SettingsBesideCaches()...)
}

// SettingsBesideCaches lists those of SettingsFiles whose folder also holds the client's downloads, and so must stay writable.
func SettingsBesideCaches() []string {
	return append(cargoSettings(os.Getenv("CARGO_HOME")), filepath.Join(os.Getenv("HOME"), mavenSettings))
}
