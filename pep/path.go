package pep

import (
	"context"
	"net/http"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// serveHTTP is where every request of every entrance arrives, and where every
// error becomes a response.
func (g *Gateway) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.handling.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer g.handling.RUnlock()
	x := g.newExchange(w, r)
	defer x.close()

	err := g.handle(x)
	if refusal := x.evaluation.Conclude(x.ctx, x.result(), err); refusal != nil {
		x.refuse(refusal)
	}
}

// handle is the request path.
func (g *Gateway) handle(x *exchange) error {
	if err := x.identify(); err != nil {
		return err
	}
	if server := dialInside(x); server != nil {
		return g.relayInside(x, server)
	}
	if x.request.Method == http.MethodConnect {
		return g.openTunnel(x)
	}
	if x.target.Host == mission.InternalHost {
		return g.serveInternal(x)
	}
	action, err := g.readAction(x)
	if err != nil {
		return err
	}
	permit, err := x.evaluation.Decide(x.ctx, action, x.head.presented)
	if err != nil {
		return err
	}
	if permit.Answer != nil {
		return x.answer(permit)
	}
	if err := passLogin(g.options.Login, permit, x.request.Header); err != nil {
		return err
	}
	credential, err := g.prepare(x, permit.Credential, permit.Grant)
	if err != nil {
		return err
	}
	if err := permit.Spend(x.ctx); err != nil {
		return err
	}
	x.evaluation.Release()
	response, err := g.send(x, permit, credential)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := permit.Receive(x.ctx); err != nil {
		return err
	}
	if err := x.inspect(permit, response); err != nil {
		return err
	}
	if permit.Grant.Details().Login == mission.LoginRefresh {
		if err := g.options.Login.Follow(response); err != nil {
			return err
		}
	}
	if err := permit.Redirected(x.ctx, response.StatusCode, response.Header["Location"]); err != nil {
		return err
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return x.relayWebSocket(permit, response)
	}
	return x.relay(response)
}

// readAction reads the request into the form that is both judged and sent. A
// request that no grant covers is refused before its body is asked for.
func (g *Gateway) readAction(x *exchange) (action permits.Action, err error) {
	if x.head, err = readHead(x.request, x.target); err != nil {
		return action, err
	}
	coverage, err := x.evaluation.Cover(x.head.method)
	if err != nil {
		return action, err
	}
	body, err := g.spoolBody(x, coverage.Ruled)
	if err != nil {
		return action, err
	}
	trailer, err := readTrailer(x.request)
	if err != nil {
		return action, err
	}
	action = permits.Action{Method: x.head.method, URL: x.target, Header: x.head.header, Trailer: trailer, Body: body}
	x.body, x.credentialed = body, len(coverage.Credentials) > 0 || coverage.OwnLogin()
	if ours := coverage.Credentials; x.credentialed {
		x.settings.vault.StripFields(ours, action.Header)
		x.settings.vault.StripFields(ours, action.Trailer)
		action.URL.Query = x.settings.vault.StripQuery(ours, x.target.Host, x.target.Query, coverage.Lists)
	}
	if err := g.options.Login.CheckAbsent(action.URL.Query, action.Header); err != nil {
		return action, err
	}
	action.Ask = func(ctx context.Context, grant *mission.Grant, question []byte) ([]byte, error) {
		return g.lookUp(ctx, x, grant, question)
	}
	if action, err = x.evaluation.Rewrite(action); err == nil {
		err = g.respool(x, &action.Body)
	}
	return action, err
}

// prepare comes before Spend, so that a missing secret costs no budget. It comes after
// the decision, so that nothing is minted for a refused request.
func (g *Gateway) prepare(x *exchange, credential string, grant *mission.Grant) (*custody.Injection, error) {
	if credential == "" {
		return &custody.Injection{}, nil
	}
	if err := x.session.Check(); err != nil {
		return nil, err
	}
	return x.settings.vault.Prepare(x.ctx, credential, x.credentialUse(grant))
}
