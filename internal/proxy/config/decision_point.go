package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/mission"
)

// DecisionPoint is the external PDP: an AuthZEN service that must also permit each request.
type DecisionPoint struct {
	// URL is the evaluation endpoint.
	URL     mission.URL
	Timeout time.Duration
	// Credential is the gateway's own, and may be empty on loopback.
	Credential string

	node yamlfile.Node
}

func (c reader) readDecisionPoint(n yamlfile.Node) error {
	point := &DecisionPoint{Timeout: 2 * time.Second, node: n}
	err := n.Decode(yamlfile.Fields{
		"url":        yamlfile.Into(&point.URL, yamlfile.Parsed(parseEvaluationURL)),
		"timeout":    yamlfile.Into(&point.Timeout, yamlfile.Duration(10*time.Millisecond, 20*time.Second)),
		"credential": yamlfile.Into(&point.Credential, yamlfile.Node.Text),
	})
	// An empty section may be an indentation mistake, and must not turn the check off.
	if err == nil && point.URL.Host == "" {
		return n.Fail("the decision point has no url", "add one, or remove the section")
	}
	c.DecisionPoint = point
	return err
}

func parseEvaluationURL(text string) (mission.URL, error) {
	if !strings.HasSuffix(text, authzen.Path) {
		text = strings.TrimSuffix(text, "/") + authzen.Path
	}
	endpoint, err := mission.ParseURL(text)
	switch {
	case err != nil || strings.ContainsAny(text, "?#"):
		return endpoint, errors.New("not a plain URL; write it as https://pdp.example.com, with no password or query")
	case endpoint.Scheme != "https" && !isLoopbackHost(endpoint.Host):
		return endpoint, errors.New("anyone on the way could forge a permit; use https://, or a loopback address")
	}
	return endpoint, nil
}

func isLoopbackHost(host mission.Host) bool {
	addr, _ := host.Addr()
	return host == "localhost" || addr.IsLoopback()
}

// checkDecisionPoint runs once the credentials have been read.
func (c reader) checkDecisionPoint() error {
	point := c.DecisionPoint
	if point == nil || (point.Credential == "" && isLoopbackHost(point.URL.Host)) {
		return nil
	}
	if point.Credential == "" {
		return point.node.Fail("the gateway must authenticate to a decision point beyond loopback", "set credential to the name of one under credentials")
	}
	credential, known := c.Credentials[point.Credential]
	if !known {
		return point.node.Fail("there is no credential "+safetext.Quote(point.Credential), yamlfile.Suggest(point.Credential, slices.Sorted(maps.Keys(c.Credentials))))
	}
	pattern, err := mission.ParsePattern(point.URL.Origin.String())
	if err == nil {
		err = credential.Allows(pattern)
	}
	return point.node.Wrap(err)
}
