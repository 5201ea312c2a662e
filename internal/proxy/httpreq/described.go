package httpreq

import (
	"cmp"
	"io"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/mission"
)

// Described is a request that an operator describes, for explain or for a permit, as from
// http.NewRequest. One with a tcp:// URL stands for a connection.
type Described struct {
	Target  mission.URL
	request *http.Request
}

// Describe reads the target as the proxy port would. Beside an error, it has as much as is known.
func Describe(r *http.Request) (d Described, err error) {
	d.request = r.Clone(r.Context())
	d.request.RequestURI, d.request.Body = r.URL.String(), cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	if r.URL.Scheme != mission.SchemeTCP {
		d.Target, err = ReadTarget(d.request, Via{Explicit: true})
		return d, cmp.Or(CheckFieldCount(r), err, checkHost(r, d.Target.Origin))
	}
	pattern, err := mission.ParsePattern(r.URL.String())
	if err != nil {
		return d, BadRequest("%s", err)
	}
	if (r.Method != http.MethodGet && r.Method != mission.MethodTCP) || d.request.Body != http.NoBody || len(r.Header) > 0 {
		return d, BadRequest("a tcp:// connection has no method, headers or body, so give the URL alone")
	}
	host, err := mission.ParseHost(pattern.Host.String())
	d.Target.Origin = mission.Origin{Scheme: mission.SchemeTCP, Host: host, Port: pattern.Port}
	return d, err
}

// checkHost applies to https, where a client asks for a tunnel to the URL's host and sends its own
// Host header inside. Over plain HTTP, the absolute URL replaces that header.
func checkHost(r *http.Request, tunnel mission.Origin) error {
	if tunnel.Scheme != "https" || r.Header["Host"] == nil {
		return nil
	}
	named, err := mission.ParseOrigin(tunnel.Scheme, r.Header.Get("Host"))
	if err != nil {
		return BadRequest("%s", err)
	}
	return namesAgree(r, Via{Tunnel: tunnel}, named)
}

// Read is the package's Read, with the body copied into a spool that the caller must close.
func (d Described) Read(match MatchFunc, body *spool.Spool) (pipeline.Input, error) {
	if d.Target.Scheme == mission.SchemeTCP {
		_, err := match(mission.MethodTCP)
		return pipeline.Input{Message: inspect.Connection(d.Target.Origin)}, err
	}
	input, _, err := Read(d.request, d.Target, match, func(ruled bool) (inspect.Body, error) {
		err := body.Expect(d.request.ContentLength, body.LimitFor(ruled))
		if err == nil {
			_, err = io.Copy(body, d.request.Body)
		}
		return body.Body(), err
	})
	return input, err
}
