package admin

import (
	"context"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/authoring/scope"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/permits"
)

func (s *server) whoAmI(c *call) error { return answer(c, c.caller, nil) }

func (s *server) describeAPI(c *call) error {
	c.write(http.StatusOK, yamlMediaType, openAPI)
	return nil
}

// Status summarizes the store.
type Status struct {
	permits.Census
	// Ready says that a gateway serves here, and can decide requests.
	Ready bool `json:"ready"`
}

func (s *server) ready() bool { return s.Gateway != nil && s.Gateway.Ready() }

func (s *server) status(c *call) error {
	census, err := s.Authority.Census(c.request.Context())
	return answer(c, Status{census, s.ready()}, err)
}

// LoadScope makes the scope statement of a config and the Authority's gateways.
func LoadScope(ctx context.Context, authority *permits.Authority, loaded *config.Config) (scope.Statement, error) {
	leases, err := authority.Leases(ctx)
	if err != nil {
		return scope.Statement{}, err
	}
	return scope.New(loaded, authority.StateDir(), leases), nil
}

func (s *server) scope(c *call) error {
	statement, err := LoadScope(c.request.Context(), s.Authority, s.Config())
	return answer(c, statement, err)
}

// CA is the certificate that sandboxes must trust, in PEM.
type CA struct {
	Certificate string `json:"certificate"`
}

func (s *server) ca(c *call) error {
	if s.Gateway != nil {
		return answer(c, CA{string(s.Gateway.CACertificate())}, nil)
	}
	ca, err := s.Config().OpenCA(s.Authority.StateDir(), s.Logger)
	if err != nil {
		return err
	}
	return answer(c, CA{string(ca.PEM())}, nil)
}
