package explain

import (
	"cmp"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/mission"
)

// History is what the Mission is taken to have been through before a request.
type History struct {
	Tainted  bool
	Captured []Captured
}

// Captured states values that a response has given.
type Captured struct {
	Name   string
	Values []string
	// Grant names the one that captured them. By default it is the first that can.
	Grant string
	// Sent says that the agent had sent them itself by then, after taint.
	Sent bool
}

// after returns the facts of a Mission with that history.
func (e *Explainer) after(h History) (decide.Facts, error) {
	facts := e.facts
	facts.Captured = map[string][]decide.Sighting{}
	for _, stated := range h.Captured {
		sources := e.missions.StoredCaptures(stated.Name)
		at := slices.IndexFunc(sources, func(c mission.Capture) bool { return stated.Grant == "" || c.Grant.Name == stated.Grant })
		if at < 0 {
			return facts, stated.unknown()
		}
		// Taint comes before the response that brings it.
		h.Tainted = h.Tainted || stated.Sent || sources[at].Grant.Legs.Has(mission.UntrustedInput)
		if sources = sources[at : at+1]; facts.Ceiling != nil {
			above := e.missions.Ceiling(&facts).StoredCaptures(stated.Name)
			sources = append(sources, above[:min(1, len(above))]...)
		}
		for _, value := range stated.Values {
			for _, source := range sources {
				digest := capture.Digest(facts.Family.ID, stated.Name, value)
				facts.Captured[digest] = append(facts.Captured[digest], decide.Sighting{Source: source.Source, Planted: stated.Sent})
			}
		}
	}
	if h.Tainted {
		facts.Family.TaintedBy = cmp.Or(facts.Family.TaintedBy, "--tainted")
	}
	return facts, nil
}

func (c Captured) unknown() error {
	which := "no grant"
	if c.Grant != "" {
		which += " named " + safetext.Quote(c.Grant)
	}
	return usage.Errorf("%s captures %s; `egress-pep mission check` lists what each grant keeps", which, safetext.Quote(c.Name))
}
