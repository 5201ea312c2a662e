package frontend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxLookupBytes = 1 << 20
	// silenceWait is how long a request must have gone unanswered for its failure to retire a pool.
	silenceWait = 5 * time.Second
)

// sender makes HTTP requests to one target, for one session.
type sender struct {
	ctx      context.Context
	settings *Settings
	session  *lease.Session
	target   mission.URL
}

// credential returns the zero Injection for the name "".
func (s sender) credential(name string, grant *mission.Grant) (*custody.Injection, error) {
	if name == "" {
		return &custody.Injection{}, nil
	}
	if err := s.session.Check(); err != nil {
		return nil, err
	}
	details := grant.Details()
	return s.settings.Vault.Prepare(s.ctx, name, custody.Use{To: s.target.Origin, BasicUser: details.BasicUser, Repository: details.Repository, Live: s.session.Check, Supplied: s.session.Supplied})
}

func (s sender) roundTrip(route upstream.Route, out *http.Request) (*http.Response, error) {
	return s.settings.Upstream.RoundTrip(route, s.target.Origin, out, min(silenceWait, s.settings.Config.Limits.Idle/2))
}

// lookUp sends a profile's own question. The answer is for the decision alone, and never reaches the agent.
func (s sender) lookUp(grant *mission.Grant, question []byte) ([]byte, error) {
	credential, err := s.credential(grant.Credential, grant)
	if err != nil {
		return nil, err
	}
	path := cmp.Or(wire.LookupPath(grant.Details().Wire), s.target.Path())
	out, err := http.NewRequestWithContext(s.ctx, http.MethodPost, s.target.Origin.String()+path, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	out.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"egress-pep"}}
	if err := credential.Apply(out, sha256.Sum256(question)); err != nil {
		return nil, err
	}
	response, err := s.roundTrip(upstream.Route{Session: s.session, Certificate: credential.Certificate(), ExactHost: grant.URL.Host.Exact()}, out)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	credential.Observe(response)
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxLookupBytes))
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, mission.Refuse(mission.ChannelFailure, "%s answered %d when the gateway looked up an id to check", s.target.Origin, response.StatusCode)
	}
	return answer, nil
}
