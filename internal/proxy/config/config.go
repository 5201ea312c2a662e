// Package config reads the gateway's config file. The file is optional, and is
// never looked for: it is the one that was named, or none.
package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/notify"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

const formatVersion = 1

// Config is a checked config file, with its paths made absolute.
type Config struct {
	// Path is empty when there is no file.
	Path string

	Listen    Listen
	Advertise string
	DNSAnswer netip.Addr
	Lease     time.Duration
	Admin     Admin
	Store     Store
	Missions  []Mission

	keysDir           string
	CapabilitiesDir   string
	profilesDir       string
	AgentsDir         string
	Profiles          *registry.Profiles
	caCert, caKeyFile string

	Upstream dnsguard.Upstream
	// UpstreamRoots is the PEM of upstream.ca_files.
	UpstreamRoots []byte
	rootFiles     []string
	// Credentials includes the defaults of profiles, which defaults names.
	Credentials map[string]custody.Credential
	defaults    map[string]bool

	// Ceiling is nil when there is none.
	Ceiling      *mission.Spec
	ceilingFile  string
	TemplatesDir string
	Retention    Retention

	// DecisionPoint is nil when there is none.
	DecisionPoint *DecisionPoint

	ApprovalWait  time.Duration
	Notify        notify.Target
	notifyCommand []string
	Limits        Limits
	Enforcement   registry.Mode

	// secrets and trustedFiles are collected while other keys are read. run keeps an agent
	// from reading the first, and from changing the second.
	secrets      []custody.Source
	trustedFiles []string
}

// Listen holds the addresses of serve. An empty one is off.
type Listen struct {
	Proxy, Admin, DNS, HTTP, HTTPS string
	// AllowFrom holds the ranges that agents may come from. Nil is anywhere.
	AllowFrom []netip.Prefix
}

// Retention says how long `prune` keeps ended Missions, and records. 0 is for ever.
type Retention struct{ Missions, Audit time.Duration }

const maxRetention = 36500 * 24 * time.Hour

// reader has the methods that fill a Config in. Those of Config itself change nothing.
type reader struct{ *Config }

// Parse reads a config file's content. With an empty path and no content, it
// returns the defaults.
func Parse(path string, content []byte) (*Config, error) {
	c := reader{&Config{
		Listen:       Listen{Proxy: "127.0.0.1:3128", Admin: "127.0.0.1:3129"},
		Lease:        2 * time.Second,
		Credentials:  map[string]custody.Credential{},
		defaults:     map[string]bool{},
		ApprovalWait: 90 * time.Second,
		Limits:       defaultLimits,
		Enforcement:  registry.Enforce,
	}}
	root, err := yamlfile.Parse(path, content)
	if err != nil {
		return nil, err
	}
	if path != "" {
		if c.Path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	if err := root.Decode(c.fields()); err != nil {
		return nil, err
	}
	c.Limits.complete()
	if err := cmp.Or(c.checkAdmin(root), c.checkDecisionPoint()); err != nil {
		return nil, err
	}
	if err := c.loadProfiles(); err != nil {
		return c.Config, err
	}
	return c.Config, c.loadCeiling()
}

func (c reader) fields() yamlfile.Fields {
	listen, path := yamlfile.Parsed(parseListen), yamlfile.Parsed(c.parsePath)
	return yamlfile.Fields{
		"version": yamlfile.Version(formatVersion),
		"listen": yamlfile.Section(yamlfile.Fields{
			"proxy": yamlfile.Into(&c.Listen.Proxy, listen),
			"admin": yamlfile.Into(&c.Listen.Admin, listen),
			"dns":   yamlfile.Into(&c.Listen.DNS, listen),
			"http":  yamlfile.Into(&c.Listen.HTTP, listen),
			"https": yamlfile.Into(&c.Listen.HTTPS, listen),

			"allow_from": yamlfile.ListInto(&c.Listen.AllowFrom, yamlfile.Parsed(parseRange)),
		}),
		"advertise":        yamlfile.Into(&c.Advertise, yamlfile.Parsed(parseAdvertise)),
		"dns":              yamlfile.Section(yamlfile.Fields{"answer": yamlfile.Into(&c.DNSAnswer, yamlfile.Parsed(parseAddr))}),
		"store":            c.readStore,
		"lease":            yamlfile.Into(&c.Lease, yamlfile.Duration(200*time.Millisecond, time.Minute)),
		"keys_dir":         yamlfile.Into(&c.keysDir, path),
		"capabilities_dir": yamlfile.Into(&c.CapabilitiesDir, path),
		"profiles_dir":     yamlfile.Into(&c.profilesDir, path),
		"agents_dir":       yamlfile.Into(&c.AgentsDir, path),
		"ceiling":          yamlfile.Into(&c.ceilingFile, yamlfile.Parsed(c.parseCeilingPath)),
		"templates_dir":    yamlfile.Into(&c.TemplatesDir, path),
		"retention": yamlfile.Section(yamlfile.Fields{
			"missions": yamlfile.Into(&c.Retention.Missions, yamlfile.Duration(time.Second, maxRetention)),
			"audit":    yamlfile.Into(&c.Retention.Audit, yamlfile.Duration(time.Second, maxRetention)),
		}),
		"ca":             c.readCA,
		"upstream":       c.readUpstream,
		"credentials":    c.readCredentials,
		"missions":       c.readMissions,
		"admin":          c.readAdmin,
		"decision_point": c.readDecisionPoint,
		"approvals": yamlfile.Section(yamlfile.Fields{
			"wait":   yamlfile.Into(&c.ApprovalWait, yamlfile.Duration(0, 10*time.Minute)),
			"notify": c.readNotify,
		}),
		"limits": yamlfile.Section(c.Limits.fields()),
		"security": yamlfile.Section(yamlfile.Fields{
			"lethal_trifecta_enforcement": yamlfile.Into(&c.Enforcement, yamlfile.OneOf(registry.Enforce, registry.Warn, registry.Off)),
		}),
	}
}

func (c reader) readCA(n yamlfile.Node) error {
	err := n.Decode(yamlfile.Fields{
		"cert_file": yamlfile.Into(&c.caCert, yamlfile.Parsed(c.parsePath)),
		"key_file":  yamlfile.Into(&c.caKeyFile, yamlfile.Parsed(c.parsePath)),
	})
	if err == nil && (c.caCert == "") != (c.caKeyFile == "") {
		return n.Fail("a CA needs both cert_file and key_file", "add the other")
	}
	return err
}

func (c reader) readNotify(n yamlfile.Node) (err error) {
	if text, err := n.Text(); err == nil && text == "" {
		return nil
	} else if err == nil && (strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")) {
		c.Notify, err = notify.Webhook(text)
		return n.Wrap(err)
	}
	c.notifyCommand, err = readCommand(n)
	c.Notify = notify.Command(c.notifyCommand, c.dir())
	return err
}

// readCommand takes a list as a program with its arguments, and text as a line
// for the shell.
func readCommand(n yamlfile.Node) (command []string, err error) {
	if err := yamlfile.ListInto(&command, yamlfile.Node.Text)(n); err != nil {
		return nil, err
	}
	if len(command) == 0 || strings.TrimSpace(command[0]) == "" {
		return nil, n.Fail("the command is empty", "write a shell line, or a list of a program and its arguments")
	}
	if !n.IsList() {
		command = []string{"/bin/sh", "-c", command[0]}
	}
	return command, nil
}

func (c *Config) dir() string { return filepath.Dir(c.Path) }

// parsePath resolves a relative path against the config's directory, not the working one.
func (c *Config) parsePath(text string) (string, error) {
	if rest, inHome := strings.CutPrefix(text, "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; write the whole path", err)
		}
		return filepath.Join(home, rest), nil
	}
	if text == "" || filepath.IsAbs(text) {
		return text, nil
	}
	return filepath.Join(c.dir(), text), nil
}

// KeysDir returns where the CA and the signing keys are.
func (c *Config) KeysDir(stateDir string) string {
	return cmp.Or(c.keysDir, filepath.Join(stateDir, "keys"))
}
