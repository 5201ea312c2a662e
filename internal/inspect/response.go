package inspect

import (
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/internal/inspect/tokencount"
	"github.com/egress-pep/egress-pep/internal/inspect/toolfilter"
	"github.com/egress-pep/egress-pep/mission"
)

// Permitted is what the inspectors of a response know about its request.
type Permitted struct {
	// Request is exactly what is sent, before a credential is added.
	Request Message
	// Grants has the grant under the Mission, and then one under each ancestor up to the root.
	Grants []*mission.Grant
	Family string
	// Followed is set when the request is for the Location of a redirect.
	Followed *Followed
	// Choices is set when a redirect of this request may be followed.
	Choices *mission.Choices
	// Captures are what is kept of the response. They have their full names.
	Captures []mission.Capture
}

// Root returns the grant that a person approved.
func (p *Permitted) Root() *mission.Grant { return p.Grants[len(p.Grants)-1] }

// KeepsTool reports whether every grant lets an MCP server's tool be listed.
func (p *Permitted) KeepsTool(name string) bool {
	return !slices.ContainsFunc(p.Grants, func(g *mission.Grant) bool {
		return g.Details().OnlyTools != nil && !slices.Contains(g.Details().OnlyTools, name)
	})
}

// Response is an upstream's response on its way to the agent. An inspector may replace its body.
type Response struct {
	*http.Response
	To      *Permitted
	Gateway Gateway
	// Tokens, if set, has the count once the body has been read.
	Tokens *tokencount.Tokens
	// Done, if set, returns what the grant's profile says of a write that took effect, once the body has been read.
	Done func() string
	// Captured, if set, is complete once the body has been read.
	Captured *Captured
}

// Gateway is what the inspectors of a response may have done.
type Gateway interface {
	// Scrub overwrites the secrets in a response.
	Scrub(*http.Response) error
	// CountMemory charges what is read from a body to the family's memory for parsing, until
	// release is called or the exchange ends.
	CountMemory(body io.ReadCloser) (counted io.ReadCloser, release func())
	// OpenLocations lets the family make those requests, on every gateway of the store.
	OpenLocations(locations []Location, lifetime time.Duration) error
	// Vouch gives the family the digests, on every gateway of the store.
	Vouch(digests []string) error
	// Capture gives the family the values, on every gateway of the store, but for those that it has no room for.
	Capture([]capture.Value) (dropped int, err error)
	// CloseLater closes when the exchange ends.
	CloseLater(io.Closer)
	// PinLogin takes the new tokens of the agent's own login from a response.
	PinLogin(*http.Response) error
}

// scrubbing applies to every grant, since a secret that a host was sent under one grant
// could be read back under another.
type scrubbing struct{ responseOnly }

func (scrubbing) Name() string               { return "scrubbing" }
func (scrubbing) Reads(*mission.Grant) Part  { return ResponseHead }
func (scrubbing) Response(r *Response) error { return r.Gateway.Scrub(r.Response) }

// mcpTools removes the tools that are not granted from an MCP server's list.
type mcpTools struct{ responseOnly }

func (mcpTools) Name() string { return "MCP tool filter" }

func (mcpTools) Reads(g *mission.Grant) Part { return when(g.Details().OnlyTools != nil, ResponseBody) }

func (mcpTools) Response(r *Response) error {
	var release func()
	r.Body, release = r.Gateway.CountMemory(r.Body)
	if toolfilter.Response(r.Response, r.To.KeepsTool) != nil {
		return mission.Refuse(mission.ChannelFailure, "the upstream's answer cannot be read to filter its tools")
	}
	r.Body = filteredBody{r.Body, release}
	return nil
}

type filteredBody struct {
	io.ReadCloser
	release func()
}

func (b filteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	// The filter fills the buffer until it has no more of a message.
	if n < len(p) {
		b.release()
	}
	return n, err
}

// tokenCount reads a model's own count of tokens, for token_budget and the receipt.
type tokenCount struct{ responseOnly }

func (tokenCount) Name() string { return "token count" }

func (tokenCount) Reads(g *mission.Grant) Part {
	return when(g.Details().CountsTokens || g.Details().TokenBudget != mission.Unlimited, ResponseBody)
}

func (tokenCount) Response(r *Response) error {
	if r.StatusCode != http.StatusSwitchingProtocols {
		r.Tokens = &tokencount.Tokens{}
		r.Body = readCloser{io.TeeReader(r.Body, r.Tokens), r.Body}
	}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// loginRefresh follows the refreshes of an agent's own login.
type loginRefresh struct{ responseOnly }

func (loginRefresh) Name() string { return "login refresh" }

func (loginRefresh) Reads(g *mission.Grant) Part {
	return when(g.Details().Login == mission.LoginRefresh, ResponseBody)
}

func (loginRefresh) Response(r *Response) error {
	// A child's grant must not make another endpoint a source of tokens.
	if r.To.Root().Details().Login != mission.LoginRefresh {
		return nil
	}
	return r.Gateway.PinLogin(r.Response)
}
