package config

import (
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// No error about a credential repeats a value: a secret may have been pasted there.

const defaultRefresh = 5 * time.Minute

func (c reader) readCredentials(n yamlfile.Node) error {
	entries, err := n.Entries()
	for _, entry := range entries {
		if c.Credentials[entry.Name], err = c.readCredential(entry.Value); err != nil {
			break
		}
	}
	return err
}

func (c reader) readCredential(n yamlfile.Node) (custody.Credential, error) {
	d := &credentialDraft{config: c, Credential: custody.Credential{Type: custody.Bearer}}
	readType := yamlfile.Into(&d.Type, yamlfile.OneOf(slices.Sorted(maps.Keys(credentialTypes))...))
	// The type comes first, wherever it is written, since it decides the other keys.
	entries, err := n.Entries()
	if at := slices.IndexFunc(entries, func(e yamlfile.Entry) bool { return e.Name == "type" }); at >= 0 {
		err = readType(entries[at].Value)
	}
	if err != nil {
		return d.Credential, err
	}
	fields, finishSource := c.sourceFields(&d.Source)
	if d.Type == custody.Bearer || d.Type == custody.Basic {
		fields["supplied"] = yamlfile.Into(&d.Supplied, yamlfile.Node.Bool)
	}
	maps.Copy(fields, yamlfile.Fields{
		"type":         readType,
		"hosts":        yamlfile.ListInto(&d.Hosts, yamlfile.Parsed(parseAudience)),
		"allow_http":   yamlfile.Into(&d.AllowHTTP, yamlfile.Node.Bool),
		"drop_headers": yamlfile.ListInto(&d.DropHeaders, yamlfile.Parsed(parseHeaderName)),
		"drop_query":   yamlfile.ListInto(&d.DropQuery, yamlfile.Node.Text),
	})
	kind := credentialTypes[d.Type]
	for _, group := range kind.keys {
		maps.Copy(fields, group(d))
	}
	if err := n.Decode(fields); err != nil {
		return d.Credential, err
	}
	if len(d.Hosts) == 0 {
		return d.Credential, n.Fail("the credential has no hosts", "list where it may go, as hosts: [api.example.com]")
	}
	if inPath := d.Paths != nil; (inPath && (len(d.Paths) == 0 || d.Header+d.Query != "")) || (d.Header != "" && d.Query != "") {
		return d.Credential, n.Fail("the secret needs exactly one place in a request", "set only one of header, query and path, and give it a value")
	}
	if err := finishSource(); err != nil {
		return d.Credential, n.Wrap(err)
	}
	if d.Supplied {
		if d.Source.IsSet() {
			return d.Credential, n.Fail("a supplied credential's secret comes with each Mission", "remove env, file and command")
		}
		return d.Credential, nil
	}
	err = kind.finish(d)
	return d.Credential, n.Wrap(err)
}

var errOneSource = errors.New("it needs exactly one source; set one of env, file and command")

// sourceFields returns the keys that say where a secret is, and their final check.
func (c reader) sourceFields(source *custody.Source) (_ yamlfile.Fields, finish func() error) {
	refresh := time.Duration(-1)
	return yamlfile.Fields{
			"env":     yamlfile.ListInto(&source.Env, yamlfile.Parsed(parseVariable)),
			"file":    yamlfile.Into(&source.File, yamlfile.Parsed(c.parsePath)),
			"command": yamlfile.Into(&source.Command, readCommand),
			"refresh": yamlfile.Into(&refresh, yamlfile.Duration(0, 24*time.Hour)),
		}, func() error {
			switch hasCommand := source.Command != nil; {
			case (source.Env != nil && source.File != "") || (hasCommand && (source.Env != nil || source.File != "")):
				return errOneSource
			case refresh >= 0 && !hasCommand:
				return errors.New("refresh applies to a command only; remove it, since a file is read on each use")
			case refresh < 0:
				refresh = defaultRefresh
			}
			source.Dir, source.Refresh = c.dir(), refresh
			return nil
		}
}

// readSource reads a credential's second secret, such as {file: refresh-token}.
func (c reader) readSource(n yamlfile.Node) (source custody.Source, err error) {
	if !n.IsMapping() {
		return source, n.Fail("expected where the value is, not the value", "write {env: NAME}, {file: PATH} or {command: LINE}")
	}
	fields, finish := c.sourceFields(&source)
	if err := n.Decode(fields); err != nil {
		return source, err
	}
	if err = finish(); !source.IsSet() {
		err = errOneSource
	}
	return source, n.Wrap(err)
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

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseVariable(text string) (string, error) {
	if !variableName().MatchString(text) {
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

var (
	queryName    = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	pathTemplate = lazy.Regexp(`^(/[A-Za-z0-9_~:@=-][A-Za-z0-9_.~:@=-]*)*/[A-Za-z0-9_.~:@=-]*\{secret\}$`)
)

func parseQueryName(text string) (string, error) {
	if !queryName().MatchString(text) {
		return "", errors.New("not the name of a query parameter; write the name alone, such as key")
	}
	return text, nil
}

func parsePathTemplate(text string) (string, error) {
	if !pathTemplate().MatchString(text) {
		return "", errors.New(`not the start of a path that ends in {secret}; write it in quotes, as "/bot{secret}" or "/v3/{secret}"`)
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
		case !known && len(c.Credentials) == len(c.defaults):
			failure.Problem = "there is no credential " + safetext.Quote(grant.Credential)
			failure.Remedy = "define it under credentials: in a config file, and name that with --config or EGRESS_PEP_CONFIG"
		case !known:
			failure.Problem = c.Path + " has no credential " + safetext.Quote(grant.Credential)
			failure.Remedy = yamlfile.Suggest(grant.Credential, slices.Sorted(maps.Keys(c.Credentials)))
		case err != nil && c.IsDefault(grant.Credential):
			failure.Problem = "the default credential " + safetext.Quote(grant.Credential) + " is for the service's public hosts only"
			failure.Remedy = `define a credential for this host in the config, or write credential: "" in the profile's entry if the server needs none`
		case err != nil:
			failure.Problem, failure.Remedy, _ = strings.Cut(err.Error(), "; ")
			if grant.Operation != nil {
				failure.Remedy += `, or give the profile's entry another credential, or credential: "" for none`
			}
		default:
			continue
		}
		return failure
	}
	return nil
}

// maxSuppliedBytes has room for any token.
const maxSuppliedBytes = 16 << 10

// CheckSupplied finds a secret that is not a supplied credential's. With needsAll, it also finds a grant that would lack its secret.
func (c *Config) CheckSupplied(spec *mission.Spec, secrets map[string]string, needsAll bool) error {
	refuse := func(format, name string) error {
		return mission.Refuse(mission.PolicyDenied, format, safetext.Quote(name)).At("credential").WithStatus(400)
	}
	for name, secret := range secrets {
		switch {
		case !c.Credentials[name].Supplied || !slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Credential == name }):
			return refuse("the Mission uses no credential %s that has `supplied: true` in the config; leave that secret out", name)
		case secret == "" || len(secret) > maxSuppliedBytes || !httpguts.ValidHeaderFieldValue(secret) || strings.TrimSpace(secret) != secret:
			return refuse("the secret for %s is empty, over 16 KiB, or not one line without spaces round it; give the token alone", name)
		}
	}
	for _, grant := range spec.Grants {
		if _, given := secrets[grant.Credential]; needsAll && !given && c.Credentials[grant.Credential].Supplied {
			return refuse("the credential %s is supplied with each Mission; give its secret with `mission create --credential NAME=VARIABLE`, or under credentials in the API", grant.Credential)
		}
	}
	return nil
}

// readPassword reads where the store's or the proxy's password is. No command can give one.
func (c reader) readPassword(n yamlfile.Node) (source custody.Source, err error) {
	const remedy = "write {env: NAME} or {file: PATH}"
	if !n.IsMapping() {
		return source, n.Fail("expected where the password is, not the password", remedy)
	}
	err = n.Decode(yamlfile.Fields{
		"env":  yamlfile.ListInto(&source.Env, yamlfile.Parsed(parseVariable)),
		"file": yamlfile.Into(&source.File, yamlfile.Parsed(c.parsePath)),
	})
	if err == nil && (len(source.Env) > 0) == (source.File != "") {
		err = n.Fail("the password needs exactly one source", remedy)
	}
	return source, err
}
