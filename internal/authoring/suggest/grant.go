package suggest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	methodDNS = "DNS"

	// fillIn marks a url or a rule that is not valid, so that a draft which holds it does not load.
	fillIn = "FILL-IN"

	noteLookup  = "Only the name was looked up, so the log has no scheme, port, path or method. Write the URL that the job needs."
	noteTunnel  = "The tunnel was refused, so the log has no path or method. Write the URL that the job needs, or, if it is not HTTP, tcp://host:port without params."
	noteCut     = "The log holds only the start of this path. Write the URL that the job needs."
	noteStar    = "The path holds a *, which a grant would read as a wildcard. Write the URL that the job needs."
	noteQuery   = "It had a query, which the log does not hold. List each parameter with its value or rule."
	noteWrite   = "It is a write, whose body was not read or has no named values. List each parameter with its value or rule."
	noteOpen    = "The log has no values, so each rule allows any of that size. Write the value where it picks a recipient."
	noteAddress = "The host is a bare address, which ordinary tools seldom use."

	noteGrantedHost = "The Mission has grants for this host and left this out, perhaps on purpose. If they come from a profile, allow one of its operations instead."
)

// Grant is a drafted grant, with the keys of a Mission file.
type Grant struct {
	URL string `json:"url"`
	// Methods is empty when the log has none.
	Methods []string `json:"methods,omitempty"`
	// Params is the JSON of no parameters, or of fillIn.
	Params   json.RawMessage `json:"params"`
	Headers  []string        `json:"headers,omitempty"`
	MaxCalls int             `json:"max_calls,omitempty"`

	Refused Attempt  `json:"refused"`
	Count   int64    `json:"count"`
	Notes   []string `json:"notes,omitempty"`

	host mission.Host
	// rules is nil unless the gateway saw each such request whole.
	rules map[string]rule
}

// rule bounds a value that the log does not have, and so leaves it open.
type rule struct {
	MaxBytes int    `json:"max_bytes"`
	In       string `json:"in,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}

// take drafts the parameters and headers of a request that the gateway saw whole.
func (g *Grant) take(seen *evidence.Allow) {
	g.rules, g.Headers = map[string]rule{}, seen.Headers
	for _, shape := range seen.Params {
		g.rules[shape.Name] = rule{MaxBytes: max(shape.MaxBytes, g.rules[shape.Name].MaxBytes), In: map[bool]string{true: "query"}[shape.InQuery]}
		g.note(noteOpen)
	}
	g.Params, _ = json.Marshal(g.rules) // they are plain data
}

func newGrant(host mission.Host, method, destination string) *Grant {
	return &Grant{URL: fillIn, Params: json.RawMessage(`{}`), Refused: Attempt{method, destination}, Count: 1, host: host}
}

func (g *Grant) note(text string) *Grant {
	if !slices.Contains(g.Notes, text) {
		g.Notes = append(g.Notes, text)
	}
	return g
}

func (g *Grant) needsParams(why string) {
	// An empty rule fails with advice on rules. A bare word would fail with advice to write "any".
	g.note(why).Params = json.RawMessage(`{"` + fillIn + `": {}}`)
}

func (g *Grant) merge(again *Grant) {
	if g.Count++; slices.Contains(again.Notes, noteQuery) {
		g.rules = nil
		g.needsParams(noteQuery)
	}
	if g.rules == nil || again.rules == nil {
		return
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(g.rules)), maps.Keys(again.rules))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		own, had := g.rules[name]
		other, has := again.rules[name]
		g.rules[name] = rule{max(own.MaxBytes, other.MaxBytes), cmp.Or(own.In, other.In), own.Optional || had != has}
		g.note(noteOpen)
	}
	g.Headers = slices.Compact(slices.Sorted(slices.Values(append(g.Headers, again.Headers...))))
	g.Params, _ = json.Marshal(g.rules) // likewise
}

// forName returns nil for a name that no grant could hold.
func forName(name string) *Grant {
	host, err := mission.ParseHost(name)
	if _, isAddr := host.Addr(); err != nil || isAddr {
		return nil
	}
	return newGrant(host, methodDNS, host.String()).note(noteLookup)
}

// forRequest returns nil for a request that no grant could cover.
func forRequest(record evidence.Decision) *Grant {
	method := record.Action.Name
	origin, err := mission.ParseURL(record.Audience)
	if err != nil {
		return nil
	}
	if method == http.MethodConnect {
		return newGrant(origin.Host, method, fmt.Sprintf("%s:%d", origin.Host, origin.Port)).note(noteTunnel)
	}
	if !grantable(method) {
		return nil
	}
	grant := newGrant(origin.Host, method, clip(record.Resource.ID))
	grant.Methods = []string{method}
	// A path that the log has clipped is at the limit, and ends in the mark of the cut.
	path := strings.TrimPrefix(record.Resource.ID, record.Audience)
	cut := safetext.Clip(path+"x") != path+"x" && strings.HasSuffix(path, "...")
	// Only the Mission's own parser can say whether it reads a path as itself.
	switch pattern, err := mission.ParsePattern(record.Resource.ID); {
	case cut:
		grant.note(noteCut)
	case err != nil || !pattern.Exact() || pattern.String() != record.Resource.ID:
		grant.note(noteStar)
	default:
		grant.URL = pattern.String()
	}
	if !mission.IsReadMethod(method) {
		grant.MaxCalls = 1
	}
	switch {
	case record.Allow != nil && record.Allow.Params != nil:
		grant.take(record.Allow)
	case !mission.IsReadMethod(method):
		grant.needsParams(noteWrite)
	case !cut && hadQuery(record):
		grant.needsParams(noteQuery)
	}
	return grant
}

// hadQuery compares the digest of the whole URL with that of the recorded part.
func hadQuery(record evidence.Decision) bool {
	bare, err := evidence.Digest(map[string]string{"method": record.Action.Name, "url": record.Resource.ID})
	return err != nil || bare != record.EvaluationRequestDigest
}

// grantable reports a method that a Mission file can name, in this very spelling.
func grantable(method string) bool {
	quoted, _ := json.Marshal(method) // a string always encodes
	spec, err := mission.Parse("", fmt.Appendf(nil, `{"grants": {"url": "https://example.com", "methods": %s, "params": {}}}`, quoted))
	return err == nil && spec.Grants[0].Methods[0] == method
}
