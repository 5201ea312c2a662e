package pep

import (
	"context"
	"net"
	"net/http"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Explain says what would become of a request under a Mission. It sends, holds,
// spends and records nothing. r is a client's request, as from http.NewRequest.
func (g *Gateway) Explain(ctx context.Context, missionID string, r *http.Request) (permits.Ruling, error) {
	x, action, err := g.readAside(ctx, missionID, r)
	defer x.close()
	if err != nil {
		return permits.Ruling{}, err
	}
	action.Ask = nil
	return x.evaluation.Rehearse(ctx, action)
}

// IssuePermit returns a permit for the agent to present with this very request,
// once and within 30 seconds.
func (g *Gateway) IssuePermit(ctx context.Context, missionID string, r *http.Request) (permit string, err error) {
	x, action, err := g.readAside(ctx, missionID, r)
	defer x.close()
	if err == nil {
		permit, err = x.evaluation.Issue(ctx, action)
	}
	if err != nil {
		return "", x.evaluation.Conclude(ctx, permits.Result{}, err)
	}
	return permit, nil
}

// readAside takes a request through the first steps of the request path, as if it
// had come from the Mission's own sandbox.
func (g *Gateway) readAside(ctx context.Context, missionID string, r *http.Request) (*exchange, permits.Action, error) {
	near, far := net.Pipe()
	conn := &clientConn{Conn: near, claim: permits.Claim{Sandbox: missionID}, explicit: true}
	r = r.Clone(context.WithValue(ctx, connKey{}, conn))
	r.RequestURI = r.URL.String()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	x := g.newExchange(unheard{}, r)
	x.closeLater(far)
	x.closeLater(conn)
	if r.URL.Scheme == mission.SchemeTCP {
		action, err := x.readOpeningAside()
		return x, action, err
	}
	if err := x.identify(); err != nil {
		return x, permits.Action{}, err
	}
	action, err := g.readAction(x)
	return x, action, err
}

// unheard stands where a client would.
type unheard struct{}

func (unheard) Header() http.Header         { return http.Header{} }
func (unheard) Write(p []byte) (int, error) { return len(p), nil }
func (unheard) WriteHeader(int)             {}
