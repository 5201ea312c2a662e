package pep

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"strings"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/inspect/tokencount"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const maxLookupBytes = 1 << 20

func (x *exchange) credentialUse(grant *mission.Grant) custody.Use {
	details := grant.Details()
	return custody.Use{To: x.target.Origin, BasicUser: details.BasicUser, Repository: details.Repository, Live: x.session.Check}
}

// lookUp sends a profile's own question to the request's host. The answer is for
// the decision alone, and never reaches the agent.
func (g *Gateway) lookUp(ctx context.Context, x *exchange, grant *mission.Grant, question []byte) ([]byte, error) {
	credential, err := g.prepare(x, grant.Credential, grant)
	if err != nil {
		return nil, err
	}
	ctx = context.WithValue(ctx, destinationKey{}, x.target.Origin)
	path := cmp.Or(wire.LookupPath(grant.Details().Wire), x.target.Path())
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, x.target.Origin.String()+path, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	out.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"egress-pep"}}
	if err := credential.Apply(out, sha256.Sum256(question)); err != nil {
		return nil, err
	}
	response, err := g.pool(poolKey{settings: x.settings, session: x.session, certificate: credential.Certificate(), exactHost: grant.URL.Host.Exact()}).RoundTrip(out)
	if err != nil {
		return nil, x.failure(g.upstreamFault(x.target.Origin, err))
	}
	defer response.Body.Close()
	credential.Observe(response)
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxLookupBytes))
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, x.failure(mission.Refuse(mission.ChannelFailure, "%s answered %d when the gateway looked up an id to check", x.target.Origin, response.StatusCode))
	}
	return answer, nil
}

// inspect scrubs a response, then does what the grant's profile asks for.
func (x *exchange) inspect(permit *permits.Permit, response *http.Response) error {
	if err := x.scrub(response); err != nil {
		return err
	}
	if permit.KeepsTool != nil {
		if err := x.filterTools(response, permit.KeepsTool); err != nil {
			return err
		}
	}
	if permit.Grant.Details().LFSBatch && response.StatusCode == http.StatusOK {
		if err := x.readLFSBatch(permit, response); err != nil {
			return err
		}
	}
	if permit.Metered && response.StatusCode != http.StatusSwitchingProtocols {
		x.tokens = &tokencount.Tokens{}
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, x.tokens), response.Body}
	}
	return nil
}

// refuseInGitsWords answers git and git-lfs so that they print the reason, which they hide in a
// problem document. It reports false for any other client.
func (x *exchange) refuseInGitsWords(status int, message string) bool {
	path := x.target.Path()
	body, kind := []byte(message+"\n"), "text/plain; charset=utf-8"
	switch {
	case strings.HasPrefix(x.request.UserAgent(), "git-lfs/") && status != http.StatusProxyAuthRequired:
		writeJSON(x, status, "application/vnd.git-lfs+json", map[string]string{"message": message})
		return true
	case !strings.HasPrefix(x.request.UserAgent(), "git/") || status == http.StatusProxyAuthRequired:
		return false
	case strings.HasSuffix(path, "/git-receive-pack") && x.body.Size > 0:
		var isPush bool
		if body, isPush = wire.GitRefusal(x.head.header, io.NewSectionReader(x.body.Data, 0, x.body.Size), message); !isPush {
			return false
		}
		status, kind = http.StatusOK, "application/x-git-receive-pack-result"
	case !strings.HasSuffix(path, "/info/refs"):
		return false
	}
	x.writeBody(status, kind, body)
	return true
}
