package pep

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// send makes the upstream request from the permit alone, and follows no redirect.
func (g *Gateway) send(x *exchange, permit *permits.Permit, credential *custody.Injection) (*http.Response, error) {
	x.write = permit.Write()
	x.scrubber = x.settings.vault.Scrubber(x.target.Host, credential, x.credentialed, permit.Metered || permit.KeepsTool != nil || permit.Grant.Details().LFSBatch)
	response, err := g.attempt(x, permit, credential)
	if err != nil || !credential.Observe(response) {
		return response, err
	}
	// The upstream did not act, and wants its nonce in the proof. That is still the
	// same action, under the same permit, and it is answered once.
	_ = response.Body.Close()
	if response, err = g.attempt(x, permit, credential); err == nil {
		credential.Observe(response)
	}
	return response, err
}

func (g *Gateway) attempt(x *exchange, permit *permits.Permit, credential *custody.Injection) (*http.Response, error) {
	ctx := context.WithValue(x.ctx, destinationKey{}, permit.Action.URL.Origin)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		x.left.Store(true)
		x.sent.Store(permit.Action.Body.Size)
	}})
	out := x.outbound(permit.Action).WithContext(ctx)
	if permit.OutsideID != "" {
		out.Header.Set(decisionHeader, permit.OutsideID)
	}
	x.scrubber.Restrict(out)
	if err := credential.Apply(out, permit.Action.Body.SHA256); err != nil {
		return nil, err
	}
	key := poolKey{
		settings: x.settings, session: x.session, certificate: credential.Certificate(), exactHost: permit.ExactHost,
		singleUse: permit.Write() && !preventReplay(out),
	}
	x.progress()
	pool, began := g.pool(key), time.Now()
	response, err := pool.RoundTrip(out)
	if err != nil {
		if time.Since(began) >= min(silenceWait, x.idleAfter/2) {
			g.retire(key, pool)
		}
		return nil, x.failure(g.upstreamFault(x.target.Origin, err))
	}
	x.status = response.StatusCode
	return response, nil
}

func (x *exchange) outbound(action permits.Action) *http.Request {
	path, _ := url.PathUnescape(action.URL.Path()) // it decoded when it was parsed
	out := &http.Request{
		Method: action.Method,
		URL: &url.URL{
			Scheme: action.URL.Scheme, Host: hostPort(action.URL.Origin),
			Path: path, RawPath: action.URL.Path(), RawQuery: action.URL.Query,
		},
		Host: x.head.authority,
		// An empty User-Agent keeps net/http from adding its own.
		Header:        http.Header{"User-Agent": {""}},
		ContentLength: action.Body.Size,
	}
	maps.Copy(out.Header, action.Header)
	if x.head.acceptsTrailers {
		out.Header.Set("Te", "trailers")
	}
	if action.Method == mission.MethodWebSocket {
		x.head.askToUpgrade(out)
	}
	if action.Body.Size > 0 || len(action.Trailer) > 0 {
		// net/http takes a second copy only when the first was never acted on.
		out.GetBody = func() (io.ReadCloser, error) { return x.openBody(action.Body), nil }
		out.Body = x.openBody(action.Body)
	}
	if len(action.Trailer) > 0 {
		out.Trailer, out.ContentLength = action.Trailer, -1
	}
	return out
}

func (x *exchange) openBody(body permits.Body) io.ReadCloser {
	if memory, ok := body.Data.(*bytes.Reader); ok {
		// net/http knows this type, and sends it in one packet with the head.
		unread := *memory
		return io.NopCloser(&unread)
	}
	return io.NopCloser(progressReader{io.NewSectionReader(body.Data, 0, body.Size), x})
}

type progressReader struct {
	io.Reader
	x *exchange
}

func (r progressReader) Read(p []byte) (int, error) {
	if r.x.ctx.Err() == nil {
		r.x.progress()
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

func (g *Gateway) upstreamFault(origin mission.Origin, err error) *mission.Refusal {
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		g.logger.Info("an upstream's certificate is not trusted", zap.Stringer("origin", origin), zap.String("cause", safetext.Short(unverified.Err.Error())))
	}
	return explainFault(origin, err)
}

// explainFault never passes on the error's own text, which can quote the
// upstream: that is untrusted content, and may echo a credential.
func explainFault(origin mission.Origin, err error) *mission.Refusal {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return refusal
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return mission.Refuse(mission.ChannelFailure, "the certificate of %s has expired or is not valid yet, by the gateway's clock", origin)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return mission.Refuse(mission.ChannelFailure, "the certificate of %s cannot be verified; if it has a private CA, add that to upstream.ca_files", origin)
	}
	return mission.Refuse(mission.ChannelFailure, "%s broke off, or gave no valid answer", origin)
}
