package inspect

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/internal/inspect/toolfilter"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
)

// Request is a message as one grant reads it.
type Request struct {
	Message
	Grant *mission.Grant
	// Root is set for a grant that a person approved. No other may change the message, since
	// an agent may have written it.
	Root   bool
	Parser *Parser
	Facts  Facts

	// Params are what the grant's rules are to judge.
	Params []mission.Param
	// Answer, if set, is the gateway's own response. The rules do not apply, and nothing is sent.
	Answer *mission.Answer
}

// Facts is what inspectors may know beyond the message. An error is passed on as it is.
type Facts interface {
	Family() string
	// Location returns the unexpired one that has this digest, or nil.
	Location(digest string) (*Location, error)
	// Vouched reports whether the family has the digest.
	Vouched(digest string) (bool, error)
	// Identify returns what the service has said of an id, when asked under a grant like this one.
	Identify(grant *mission.Grant, lookups *wire.Lookups, id string) (wire.Identity, error)
}

// Inspect runs the grant's inspectors on the request.
func (r *Request) Inspect() error {
	for _, inspector := range all {
		if inspector.Reads(r.Grant)&anyOfRequest != 0 {
			if err := inspector.Request(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Formats keeps the compiled wire formats of grants. The zero value is ready.
type Formats struct{ byGrant sync.Map }

func (f *Formats) of(grant *mission.Grant) (wire.Format, error) {
	if known, found := f.byGrant.Load(grant); found {
		return known.(wire.Format), nil
	}
	format, err := wire.Compile(grant.Details().Wire)
	if err == nil {
		f.byGrant.Store(grant, format)
	}
	return format, err
}

// Parser parses a request once, however many grants look at it.
type Parser struct {
	// MaxBytes is the largest body that may be read into memory.
	MaxBytes int64
	Formats  *Formats

	parsed parseKey
	params []mission.Param
	err    error
}

type parseKey struct {
	done, dottedKeys bool
	query            string
	body             [sha256.Size]byte
}

// Params returns the parameters of the query and of a JSON, form or multipart body.
func (p *Parser) Params(m *Message, dottedKeys bool) ([]mission.Param, error) {
	if key := (parseKey{true, dottedKeys, m.URL.Query, m.Body.SHA256}); key != p.parsed {
		p.parsed = key
		p.params, p.err = parse(m, dottedKeys, p.MaxBytes)
	}
	return p.params, p.err
}

// Last returns the result of the latest call of Params, if there was one.
func (p *Parser) Last() []mission.Param { return p.params }

func parse(m *Message, dottedKeys bool, maxBytes int64) ([]mission.Param, error) {
	body, err := m.Body.Bytes(maxBytes)
	if err != nil {
		return nil, err
	}
	parsed, err := params.ParseForRules(m.URL.Query, m.Header, body)
	if err != nil {
		return nil, violation("%s", err)
	}
	// Such a service reads JSON, so a flat "a.b" would satisfy a rule and not be seen.
	if dottedKeys && slices.ContainsFunc(parsed, func(p mission.Param) bool { return strings.Contains(p.Name, ".") }) {
		return nil, violation("a name in the query or form has a dot, so it could pass for a nested value")
	}
	return parsed, nil
}

func violation(format string, args ...any) error {
	return mission.Refuse(mission.ParameterViolation, format, args...).At("params")
}

// rewriting applies a profile's drop and set.
type rewriting struct{ requestOnly }

func (rewriting) Name() string { return "rewriting" }

func (rewriting) Reads(g *mission.Grant) Part {
	return when(g.Details().Drop != nil || g.Details().Set != nil, RequestBody)
}

func (rewriting) Request(r *Request) error {
	if !r.Root {
		return nil
	}
	if r.Grant.Details().Set != nil && r.Grant.Params.Ruled() && params.IsMultipart(r.Header) {
		return violation("the profile sets parameters, which it cannot do in a multipart body, so send JSON or a form")
	}
	body, err := r.Body.Bytes(r.Parser.MaxBytes)
	if err == nil {
		r.URL.Query, body = params.Rewrite(r.URL.Query, r.Header, body, r.Grant.Details().Drop, r.Grant.Details().Set)
		r.Body = NewBody(body)
	}
	return err
}

// parameters reads an ordinary request for a grant that has rules.
type parameters struct{ requestOnly }

func (parameters) Name() string { return "parameters" }

func (parameters) Reads(g *mission.Grant) Part {
	return when(g.Params.Ruled() && g.Details().Wire == nil, RequestBody)
}

func (parameters) Request(r *Request) (err error) {
	if r.Params, err = r.Parser.Params(&r.Message, r.Grant.Details().DottedKeys); err != nil {
		return err
	}
	elements := 0
	if len(r.Params) > 0 {
		elements = r.Params[len(r.Params)-1].Value.Element
	}
	switch {
	case len(r.Trailer) > 0:
		return violation("trailers need a chunked body, which some servers take for an empty one, so send them as headers")
	case r.Body.Size > 0 && mission.IsReadMethod(r.Method) && !params.IsJSON(r.Header):
		return violation("most servers ignore a form in a %s, so send its parameters in the query", r.Method)
	case elements > 0 && r.Grant.Operation != nil, elements > 1 && r.Grant.MaxCalls != mission.Unlimited:
		// A server may take each element for a call. Quotas, and a profile's approvals and rewriting, are for one.
		return violation("the body is a JSON array, so send each call as a request of its own")
	case r.Body.Size > 0 && !r.Grant.Details().DottedKeys:
		if err := escapeFormInJSON(r); err != nil {
			return err
		}
	}
	// Any server may speak MCP, whether or not its grant comes from that profile.
	return toolfilter.CheckHeaders(r.Header, r.Params)
}

// escapeFormInJSON keeps a server that reads any body as a form from finding a parameter in a JSON string.
func escapeFormInJSON(r *Request) error {
	body, err := r.Body.Bytes(r.Parser.MaxBytes)
	if err != nil || r.Root && bytes.IndexByte(body, '&') < 0 && bytes.IndexByte(body, ';') < 0 {
		// Without a separator there would be nothing to escape.
		return err
	}
	escaped := params.EscapeFormInJSON(r.Header, body, func(name string) bool { return params.OverridesMethod(name) || r.Grant.Params.Lists(name) })
	switch {
	case escaped == nil:
	case r.Root:
		r.Body = NewBody(escaped)
	default:
		return violation(`a JSON string could be read as a form that sets a parameter, so send & as \u0026 and ; as \u003b`)
	}
	return nil
}

// wireFormat reads a git push, a GraphQL call, or a REST call with ids, as the profile's wire key says.
type wireFormat struct{ requestOnly }

func (wireFormat) Name() string { return "wire format" }

func (wireFormat) Reads(g *mission.Grant) Part { return when(g.Details().Wire != nil, RequestPrefix) }

func (wireFormat) Request(r *Request) error {
	format, err := r.Parser.Formats.of(r.Grant)
	if err != nil {
		return err
	}
	reading, err := format.Read(wire.Request{
		Path: r.URL.Path(), Query: r.URL.Query, Header: r.Header, Body: r.Body.Reader(), MaxBytes: r.Parser.MaxBytes,
		Identify: func(lookups *wire.Lookups, id string) (wire.Identity, error) {
			return r.Facts.Identify(r.Grant, lookups, id)
		},
	})
	if r.Params = reading.Params; reading.Probe {
		// A probe names no ref for the rules to judge. If it were sent, its headers, or the mere
		// count of probes, could carry data past every approval and budget.
		r.Answer = &mission.Answer{Status: 200, ContentType: "application/x-git-receive-pack-result"}
		r.Header, r.Trailer = map[string][]string{"Content-Type": {"application/x-git-receive-pack-request"}}, nil
	}
	return err
}
