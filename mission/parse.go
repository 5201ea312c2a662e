package mission

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const (
	newestVersion = 2

	maxGrants    = 10_000
	maxTools     = 256
	maxTextBytes = 4096
	maxLifetime  = 366 * 24 * time.Hour
	maxDepth     = 8
	maxChildren  = 1000

	defaultNames     = 128
	defaultNameBytes = 4096
)

var (
	readPhase = yamlfile.OneOf[Phase]("research", "plan", "implement", "verify")
	readText  = yamlfile.Parsed(func(text string) (string, error) {
		if len(text) > maxTextBytes {
			return "", errors.New("the text is longer than 4096 bytes; shorten it")
		}
		return strings.TrimSpace(text), nil
	})
)

// Parse reads a Mission file, in YAML or JSON. An error gives name, the line,
// the key and a remedy. A file that uses a profile needs ParseCompiled.
func Parse(name string, data []byte) (*Spec, error) { return ParseCompiled(name, data, nil) }

func parse(name string, data []byte, grants *grantReader) (*Spec, error) {
	root, err := yamlfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if root.IsNull() {
		return nil, root.Fail("the Mission file is empty", "give it a goal and grants")
	}
	s := &Spec{
		OnViolation: Deny,
		OnTaint:     Ask,
		Budget:      Budget{Writes: Unlimited, EgressBytes: Unlimited, Names: defaultNames, NameBytes: defaultNameBytes},
	}
	err = root.Decode(yamlfile.Fields{
		"version":         s.readVersion,
		"goal":            yamlfile.Into(&s.Goal, readText),
		"subject":         yamlfile.Into(&s.Subject, readText),
		"expires_in":      yamlfile.Into(&s.ExpiresIn, yamlfile.Duration(time.Second, maxLifetime)),
		"tools":           s.readTools,
		"phase":           yamlfile.Into(&s.Phase, readPhase),
		"accept_trifecta": yamlfile.Into(&s.AcceptTrifecta, yamlfile.Node.Bool),
		"on_violation":    yamlfile.Into(&s.OnViolation, yamlfile.OneOf(Deny, Suspend, Revoke)),
		"on_taint":        yamlfile.Into(&s.OnTaint, yamlfile.OneOf(Ask, Deny)),
		"on_ungranted":    yamlfile.Into(&s.OnUngranted, yamlfile.OneOf(RefuseEarly, Explain, Ask)),
		"budget": yamlfile.Section(yamlfile.Fields{
			"writes":       limitInto(&s.Budget.Writes, yamlfile.Node.Count),
			"egress_bytes": limitInto(&s.Budget.EgressBytes, yamlfile.Node.Size),
			"names":        limitInto(&s.Budget.Names, yamlfile.Node.Count),
			"name_bytes":   limitInto(&s.Budget.NameBytes, yamlfile.Node.Size),
		}),
		"delegation": s.readDelegation,
		"files":      yamlfile.Into(&s.Files, readFiles),
		"grants":     grants.read,
	})
	if err != nil {
		return nil, err
	}
	s.Grants, s.refusing = append([]*Grant{}, grants.grants...), grants.refusing
	if s.Version == 2 {
		s.applyVersion2()
	}
	if err := s.completeCaptures(name); err != nil {
		return nil, err
	}
	if err := s.checkTCPOverlap(); err != nil {
		return nil, root.Wrap(err)
	}
	s.index()
	return s, nil
}

func (s *Spec) readVersion(n yamlfile.Node) error {
	if version, _ := n.Count(); version == 2 {
		s.Version = 2
	}
	return yamlfile.Version(newestVersion)(n)
}

// applyVersion2 sets the defaults in which version 2 differs. The grants of a version 1 profile
// were written for the old ones, and keep them.
func (s *Spec) applyVersion2() {
	s.OnUngranted = cmp.Or(s.OnUngranted, Explain)
	for _, grant := range s.Grants {
		if grant.Operation == nil || grant.Operation.profileVersion == 2 {
			grant.Version = 2
		}
	}
}

func limitInto(target *Limit, read func(yamlfile.Node) (int64, error)) func(yamlfile.Node) error {
	return yamlfile.Into((*int64)(target), read)
}

func readBytes(n yamlfile.Node) (*Limit, error) {
	size, err := n.Size()
	return (*Limit)(&size), err
}

func (s *Spec) readTools(n yamlfile.Node) error {
	if err := yamlfile.ListInto(&s.Tools, yamlfile.Parsed(parseTool))(n); err != nil {
		return err
	}
	if len(s.Tools) > maxTools {
		return n.Fail("more than 256 tools", "list fewer")
	}
	return nil
}

func parseTool(name string) (string, error) {
	if name == "" || len(name) > 128 || strings.Contains(name, ",") {
		return "", fmt.Errorf("%s is not one tool's name; write a list such as [fs.read, fs.write]", safetext.Quote(name))
	}
	return name, nil
}

func (s *Spec) readDelegation(n yamlfile.Node) error {
	if n.IsNull() {
		return n.Fail("has no value", "set max_depth and max_children, or remove the key")
	}
	s.Delegation = Delegation{MaxDepth: 1, MaxChildren: 4}
	err := n.Decode(yamlfile.Fields{
		"max_depth":    yamlfile.Into(&s.Delegation.MaxDepth, yamlfile.Node.Count),
		"max_children": yamlfile.Into(&s.Delegation.MaxChildren, yamlfile.Node.Count),
	})
	if err == nil && (s.Delegation.MaxDepth > maxDepth || s.Delegation.MaxChildren > maxChildren) {
		return n.Fail("out of range", fmt.Sprintf("keep max_depth to %d and max_children to %d", maxDepth, maxChildren))
	}
	return err
}

func (r *grantReader) read(list yamlfile.Node) error {
	if list.IsNull() {
		return nil
	}
	return list.Each(func(n yamlfile.Node) error {
		if _, isProfile := n.Field("profile"); isProfile {
			return r.readProfile(n)
		}
		grant, err := readGrant(n, r.patterns, nil)
		if err != nil {
			return err
		}
		return r.add(n, grant)
	})
}

func (r *grantReader) add(n yamlfile.Node, grant *Grant) error {
	if len(r.grants)+len(r.refusing) == maxGrants {
		return n.Fail("more than 10000 grants", "merge some with wildcards")
	}
	if grant.Details().refusesAll() {
		r.refusing = append(r.refusing, grant)
		return nil
	}
	if grant.Params != nil {
		r.rules += len(grant.Params.rules)
	}
	if grant.Operation == nil && grant.Headers != nil {
		r.rules += len(grant.Headers.order)
	}
	if r.rules > maxTotalRules {
		return n.Fail("the grants list more than 50000 parameters together", "list fewer")
	}
	if grant.Name == "" {
		grant.Name = fmt.Sprintf("grant-%d", len(r.grants)+1)
	}
	if first, taken := r.lines[grant.Name]; taken {
		return n.Fail(fmt.Sprintf("the grant on line %d is also named %s", first, safetext.Quote(grant.Name)), "rename one")
	}
	r.lines[grant.Name], r.grants = grant.Line, append(r.grants, grant)
	return nil
}

// readGrant fills operation too, for a grant that a profile made. Otherwise it is nil.
func readGrant(n yamlfile.Node, patterns *regexps, operation *Operation) (*Grant, error) {
	if !n.IsMapping() {
		return nil, n.Fail("a grant is a set of keys", `write "- url: https://..."`)
	}
	g := &Grant{Methods: []string{"GET", "HEAD"}, MaxCalls: Unlimited, Line: n.Line(), Operation: operation}
	var legs []Legs
	var approval, permit string
	fields := yamlfile.Fields{
		"name":         yamlfile.Into(&g.Name, yamlfile.Parsed(parseName)),
		"url":          yamlfile.Into(&g.URL, yamlfile.Parsed(ParsePattern)),
		"methods":      yamlfile.ListInto(&g.Methods, yamlfile.Parsed(parseMethod)),
		"legs":         yamlfile.ListInto(&legs, yamlfile.Parsed(ParseLeg)),
		"credential":   yamlfile.Into(&g.Credential, yamlfile.Parsed(parseName)),
		"params":       yamlfile.Into(&g.Params, func(n yamlfile.Node) (*Params, error) { return readParams(n, patterns) }),
		"headers":      yamlfile.Into(&g.Headers, func(n yamlfile.Node) (*Headers, error) { return readHeaders(n, patterns) }),
		"egress_bytes": yamlfile.Into(&g.EgressBytes, readBytes),
		"max_calls":    limitInto(&g.MaxCalls, yamlfile.Node.Count),
		"approval":     yamlfile.Into(&approval, yamlfile.OneOf("always", "tainted")),
		"capture":      g.readCaptures,
		"permit":       yamlfile.Into(&permit, yamlfile.OneOf("inline", "presented")),
		"follow":       readLater,
		"emits":        yamlfile.Into(&g.Emits, readPhase),
	}
	if operation != nil {
		maps.Copy(fields, operation.fields(patterns))
		fields["new_members"] = readLater
	}
	if err := n.Decode(fields); err != nil {
		return nil, err
	}
	if err := g.completeTCP(n); err != nil {
		return nil, err
	}
	if g.Details().Answer != nil {
		// Nothing is sent, so the operation's credential is not needed.
		g.Credential = ""
	}
	g.Methods = withoutRepeats(g.Methods)
	g.AlwaysApproved, g.ApprovedAfterTaint, g.Presented = approval == "always", approval == "tainted", permit == "presented"
	g.Legs = grantLegs(legs, g.Credential != "")
	if err := g.validate(); err != nil {
		return nil, n.Wrap(err)
	}
	if members, stated := n.Field("new_members"); stated {
		if err := g.Params.readNewMembers(members, patterns); err != nil {
			return nil, err
		}
	}
	if follow, stated := n.Field("follow"); stated {
		return g, g.readFollow(follow)
	}
	return g, nil
}

// readLater stands for a key that can be read only once the rest of the grant is known.
func readLater(yamlfile.Node) error { return nil }

func withoutRepeats(methods []string) (distinct []string) {
	for _, method := range methods {
		if !slices.Contains(distinct, method) {
			distinct = append(distinct, method)
		}
	}
	return distinct
}

func grantLegs(stated []Legs, hasCredential bool) (legs Legs) {
	if stated == nil && hasCredential {
		return Trifecta
	}
	if stated == nil {
		return UntrustedInput | ExternalComm
	}
	for _, leg := range stated {
		legs |= leg
	}
	return legs
}

func (g *Grant) validate() error {
	switch {
	case g.URL.Scheme == "":
		return errors.New("the grant has no url; add one, such as url: https://api.example.com/**")
	case len(g.Methods) == 0:
		return errors.New("methods is empty, so the grant allows nothing; list a method, or remove the grant")
	case g.Details().refusesAll() && g.Details().Answer != nil:
		return errors.New("the grant both answers and refuses every request; remove answer, or give the refusal an at")
	case g.Details().refusesAll():
		return nil
	case g.Details().Login != "" && (g.Credential != "" || !g.URL.Host.Exact() || g.URL.Scheme != "https"):
		return errors.New(`an agent's own login goes to one https host, with no other credential; name the host, and write credential: ""`)
	case g.URL.Host.Any() && g.Credential != "":
		return errors.New("a credential cannot go to every host; name the host in url, or remove credential")
	case g.Params == nil && slices.ContainsFunc(g.Methods, func(m string) bool { return !IsReadMethod(m) }):
		return errors.New("a write grant needs params; list the parameters, or write params: content (nothing in them picks a recipient) or params: any")
	}
	return nil
}

func parseName(text string) (string, error) {
	if text == "" || text != safetext.Short(text) {
		return "", fmt.Errorf("%s is not a name; use up to 200 bytes of printable text", safetext.Quote(text))
	}
	return text, nil
}

var (
	methodShape   = lazy.Regexp(`^[A-Z][A-Z_-]{1,23}$`)
	commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", MethodWebSocket}
	webDAVMethods = []string{"PROPFIND", "PROPPATCH", "MKCOL", "MKCALENDAR", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE"}
)

// parseMethod knows its methods by name, so that a typing mistake is an error
// and not a grant that never matches. TRACE would echo the credential.
func parseMethod(text string) (string, error) {
	method := strings.ToUpper(strings.TrimSpace(text))
	switch {
	case slices.Contains(commonMethods, method), slices.Contains(webDAVMethods, method):
		return method, nil
	case !methodShape().MatchString(method):
		return "", fmt.Errorf("%s is not one method; write a list such as [GET, POST]", safetext.Quote(text))
	}
	return "", fmt.Errorf("the method %s cannot be granted; %s", method, yamlfile.Suggest(method, commonMethods))
}
