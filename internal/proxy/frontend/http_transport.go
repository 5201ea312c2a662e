package frontend

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
)

// httpTransport is the pipeline.Transport for an HTTP request.
type httpTransport struct {
	x    *httpExchange
	head httpreq.Head

	credential *custody.Injection
	// loginHeader has what the agent's own login adds to the request.
	loginHeader http.Header
	scrubber    *custody.Scrubber
	response    *http.Response
}

func (t *httpTransport) sender() sender {
	return sender{t.x.ctx, t.x.settings, t.x.session, t.x.target}
}

func (t *httpTransport) LookUp(grant *mission.Grant, question []byte) ([]byte, error) {
	answer, err := t.sender().lookUp(grant, question)
	if err != nil {
		return nil, t.x.failure(err)
	}
	return answer, nil
}

func (t *httpTransport) Answer(answer *mission.Answer) error {
	t.x.status = answer.Status
	writeBody(t.x, answer.Status, answer.ContentType, []byte(answer.Body))
	return nil
}

func (t *httpTransport) Prepare(permit *pipeline.Permit) (err error) {
	x, plan := t.x, permit.Plan
	// A body that a profile rewrote would otherwise stay in memory, uncounted, for the whole exchange.
	if body := plan.Request.Body; body.Data != x.input.Body.Data && body.Size > spool.FreeBytes {
		moved := x.newSpool()
		if err := moved.Expect(body.Size, spool.Limit{Bytes: body.Size}); err != nil {
			return err
		}
		if _, err := io.Copy(moved, body.Reader()); err != nil {
			return err
		}
		permit.MoveBody(moved.Body().Data)
	}
	if t.loginHeader, err = loginHeader(x.server.Login, plan, x.request.Header); err != nil {
		return err
	}
	t.credential, err = t.sender().credential(plan.Credential, plan.Root())
	return err
}

// loginHeader lets a request carry the agent's own login, if its grant is for that and the login
// is the pinned one. The plan lacks the token, so that no held request stores it. offered has the
// headers as they came.
func loginHeader(pins *login.Pins, plan *decide.Plan, offered http.Header) (http.Header, error) {
	switch request := &plan.Request; plan.Root().Details().Login {
	case "":
		return nil, nil
	case mission.LoginRefresh:
		// The gateway must be able to read the new tokens.
		return http.Header{"Accept-Encoding": {"identity"}}, pins.CheckRefresh(request.URL.Query, request.Header, request.Body.Reader())
	}
	authorization, err := pins.Authorization(offered["Authorization"])
	return http.Header{"Authorization": {authorization}}, err
}

func (t *httpTransport) Send(permit *pipeline.Permit) (err error) {
	x, plan := t.x, permit.Plan
	x.write = plan.Write
	t.scrubber = x.settings.Vault.Scrubber(x.target.Host, t.credential, plan.Credentialed, plan.Reads&inspect.ResponseBody != 0)
	if err := t.scrubber.CoverSupplied(func(name string) (string, error) {
		secret, err := x.session.Supplied(name)
		if errors.Is(err, state.ErrNotSupplied) {
			return "", nil
		}
		return secret, err
	}); err != nil {
		return err
	}
	if err = t.attemptWithNonce(permit); err != nil || plan.Write || !t.scrubber.Retry(t.response) {
		return err
	}
	_ = t.response.Body.Close()
	// The agent can bring a retry about, so it is charged and recorded.
	again := plan.Request.HeadSize() + plan.Request.Body.Size
	if err := permit.ChargeStream(int(again)); err != nil {
		return err
	}
	defer x.sent.Add(again)
	return t.attemptWithNonce(permit)
}

func (t *httpTransport) attemptWithNonce(permit *pipeline.Permit) (err error) {
	if err = t.attempt(permit); err != nil || !t.credential.Observe(t.response) {
		return err
	}
	// The upstream did not act, and wants its nonce in the proof. That is still the same action,
	// under the same permit, and it is answered once.
	_ = t.response.Body.Close()
	if err = t.attempt(permit); err == nil {
		t.credential.Observe(t.response)
	}
	return err
}

// attempt makes the upstream request from the plan alone.
func (t *httpTransport) attempt(permit *pipeline.Permit) (err error) {
	x, plan, body := t.x, permit.Plan, permit.Plan.Request.Body
	out := t.head.Outbound(&plan.Request).WithContext(httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		x.left.Store(true)
		x.sent.Store(body.Size)
	}}))
	if out.ContentLength != 0 {
		// net/http takes a second copy only when the first was never acted on.
		out.Body, out.GetBody = openBody(x.exchange, body), func() (io.ReadCloser, error) { return openBody(x.exchange, body), nil }
	}
	if id := permit.ExternalID(); id != "" {
		out.Header.Set(httpreq.DecisionHeader, id)
	}
	t.scrubber.Restrict(out)
	maps.Copy(out.Header, t.loginHeader)
	if err := t.credential.Apply(out, body.SHA256); err != nil {
		return err
	}
	x.idle.progress()
	route := upstream.Route{Session: x.session, Certificate: t.credential.Certificate(), ExactHost: plan.ExactHost, SingleUse: plan.Write && !preventReplay(out)}
	if t.response, err = t.sender().roundTrip(route, out); err != nil { //nolint:bodyclose // the exchange closes it
		return x.failure(err)
	}
	x.closeLater(t.response.Body)
	x.status = t.response.StatusCode
	return nil
}

func (t *httpTransport) Relay(permit *pipeline.Permit) error {
	x := t.x
	response := inspect.Response{Response: t.response, To: &permit.Plan.Permitted, Gateway: inspection{x.exchange, t.scrubber, permit}}
	for _, inspector := range permit.Plan.Inspectors {
		if err := inspector.Response(&response); err != nil {
			return x.failure(err)
		}
	}
	if x.tokens, x.done, x.captured = response.Tokens, response.Done, response.Captured; response.StatusCode == http.StatusSwitchingProtocols {
		return relayWebSocket(x, permit, t.response)
	}
	return relayResponse(x, t.response)
}

func openBody(x *exchange, body inspect.Body) io.ReadCloser {
	if memory, ok := body.Data.(*inspect.InMemory); ok && body.Size <= spool.FreeBytes {
		// net/http knows this type, and sends it in one packet with the head.
		return io.NopCloser(bytes.NewReader(memory.Content))
	}
	return io.NopCloser(progressReader{body.Reader(), x})
}

type progressReader struct {
	io.Reader
	x *exchange
}

func (r progressReader) Read(p []byte) (int, error) {
	if r.x.ctx.Err() == nil {
		r.x.idle.progress()
	}
	return r.Reader.Read(p)
}

// preventReplay keeps net/http from sending a write again after a reused
// connection fails, which it does for those that it deems idempotent. It reports
// false if only a new connection can ensure that.
func preventReplay(out *http.Request) bool {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		// net/http looks for the canonical spelling, and servers take any.
		if values, present := out.Header[name]; present {
			delete(out.Header, name)
			out.Header[strings.ToLower(name)] = values
		}
	}
	return !mission.IsReadMethod(out.Method) && out.Method != http.MethodOptions
}
