package config

import (
	"errors"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/internal/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// No error in this file repeats a value: a secret may have been pasted there.

const defaultRefresh = 5 * time.Minute

func (c *Config) readCredentials(n yamlfile.Node) error {
	entries, err := n.Entries()
	for _, entry := range entries {
		if c.Credentials[entry.Name], err = c.readCredential(entry.Value); err != nil {
			break
		}
	}
	return err
}

func (c *Config) readCredential(n yamlfile.Node) (custody.Credential, error) {
	cred := custody.Credential{Type: custody.Bearer, Source: custody.Source{Dir: c.dir(), Refresh: -1}}
	err := n.Decode(yamlfile.Fields{
		"type":         yamlfile.Into(&cred.Type, yamlfile.OneOf(custody.Bearer, custody.Basic)),
		"hosts":        yamlfile.ListInto(&cred.Hosts, yamlfile.Parsed(parseAudience)),
		"allow_http":   yamlfile.Into(&cred.AllowHTTP, yamlfile.Node.Bool),
		"env":          yamlfile.Into(&cred.Source.Env, yamlfile.Parsed(parseVariable)),
		"file":         yamlfile.Into(&cred.Source.File, yamlfile.Parsed(c.parsePath)),
		"command":      yamlfile.Into(&cred.Source.Command, readCommand),
		"refresh":      yamlfile.Into(&cred.Source.Refresh, yamlfile.Duration(0, 24*time.Hour)),
		"header":       yamlfile.Into(&cred.Header, yamlfile.Parsed(parseHeaderName)),
		"format":       yamlfile.Into(&cred.Format, yamlfile.Parsed(parseFormat)),
		"username":     yamlfile.Into(&cred.Username, yamlfile.Node.Text),
		"drop_headers": yamlfile.ListInto(&cred.DropHeaders, yamlfile.Parsed(parseHeaderName)),
		"drop_query":   yamlfile.ListInto(&cred.DropQuery, yamlfile.Node.Text),
	})
	if err != nil {
		return cred, err
	}
	sources := slices.DeleteFunc([]bool{cred.Source.Env != "", cred.Source.File != "", cred.Source.Command != nil}, func(set bool) bool { return !set })
	switch {
	case len(cred.Hosts) == 0:
		err = n.Fail("the credential has no hosts", "list where it may go, as hosts: [api.example.com]")
	case len(sources) != 1:
		err = n.Fail("the credential needs exactly one source", "set one of env, file and command")
	case cred.Source.Refresh >= 0 && cred.Source.Command == nil:
		err = n.Fail("refresh applies to a command only", "remove it, since a file is read on each use")
	case cred.Username != "" && (cred.Type != custody.Basic || strings.Contains(cred.Username, ":")):
		err = n.Fail("username goes with type: basic, and has no colon", "correct it, or remove it")
	case cred.Source.Refresh < 0:
		cred.Source.Refresh = defaultRefresh
	}
	return cred, err
}

func parseAudience(text string) (audience custody.Audience, err error) {
	if strings.Contains(text, "/") {
		return audience, errors.New("hosts holds names, not URLs; write api.example.com")
	}
	if _, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return audience, errors.New("the port is not a number from 1 to 65535; correct it")
		}
		text, audience.Port = strings.TrimSuffix(text, ":"+port), uint16(number)
	}
	if audience.Host, err = mission.ParseHostPattern(text); audience.Host.Any() {
		return audience, errors.New("a credential cannot go to every host; name its hosts")
	}
	return audience, err
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseVariable(text string) (string, error) {
	if !variableName.MatchString(text) {
		return "", errors.New("not the name of an environment variable; write the name, such as CHAT_TOKEN, without $ and not the secret itself")
	}
	return text, nil
}

func parseHeaderName(text string) (string, error) {
	name := http.CanonicalHeaderKey(text)
	framing := []string{"Host", "Connection", "Transfer-Encoding", "Upgrade", "Te", "Trailer", "Expect"}
	if !httpguts.ValidHeaderFieldName(text) || slices.Contains(framing, name) || strings.HasPrefix(name, "Content-") {
		return "", errors.New("not a header that can carry a credential; write a name such as X-Api-Key")
	}
	return name, nil
}

func parseFormat(text string) (string, error) {
	if !strings.Contains(text, custody.SecretMark) || !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New(`the format must be one line that holds {secret}; write it in quotes, as "Bearer {secret}"`)
	}
	return text, nil
}

// CheckCredentials finds, before any request does, a grant whose credential is
// not in the config or may not go to the grant's hosts.
func (c *Config) CheckCredentials(file string, spec *mission.Spec) error {
	for _, grant := range spec.Grants {
		if grant.Credential == "" {
			continue
		}
		failure := &yamlfile.Error{File: file, Line: grant.Line, Key: "credential"}
		credential, known := c.Credentials[grant.Credential]
		switch err := credential.Allows(grant.URL); {
		case !known && len(c.Credentials) == 0:
			failure.Problem = "there is no credential " + visible.Quote(grant.Credential)
			failure.Remedy = "define it under credentials: in a config file, and name that with --config or EGRESS_PEP_CONFIG"
		case !known:
			failure.Problem = c.Path + " has no credential " + visible.Quote(grant.Credential)
			failure.Remedy = yamlfile.Suggest(grant.Credential, slices.Sorted(maps.Keys(c.Credentials)))
		case err != nil:
			failure.Problem, failure.Remedy, _ = strings.Cut(err.Error(), "; ")
		default:
			continue
		}
		return failure
	}
	return nil
}
