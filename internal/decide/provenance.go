package decide

import (
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxReferences bounds the distinct captured values of one request, since each is read from the store.
	maxReferences = 1000
	// maxRecordedOrigins keeps a record within the audit log's line.
	maxRecordedOrigins = 16
)

// Sighting is the first time that one source returned a value to a family.
type Sighting struct {
	Source, EvaluationID string
	// Planted is set if the family may have sent the value itself before that, once it was tainted.
	Planted bool
}

// Origin says where a value of a request came from.
type Origin struct {
	Parameter string
	// Capture has its full name.
	Capture mission.Capture
	Sighting
}

// Reliable reports whether the value names a destination after taint.
func (o Origin) Reliable() bool { return o.Capture.Reliable() && !o.Planted }

func (o Origin) describe() string {
	text := fmt.Sprintf(", which was captured as %s from a response of %s under the grant %s",
		safetext.Quote(o.Capture.Name), o.Capture.Grant.URL.Host, safetext.Quote(o.Capture.Grant.Name))
	if o.Capture.Reliable() {
		return text + ", but which the agent may have sent itself before that, plainly or in a body that could not be read"
	}
	return text + ", where a stranger may have put it"
}

// asStored returns a capture of the root Mission with its full name. A ceiling's has a source
// of its own, so that no Mission's capture can satisfy a ceiling's rule.
func (m *Missions) asStored(c mission.Capture) mission.Capture {
	if c.Name = c.Grant.FullName(c.Name); m.isCeiling {
		c.Source = ceilingPrefix + c.Source
	}
	return c
}

// StoredCaptures returns those that fill a name, as the store knows them.
func (m *Missions) StoredCaptures(fullName string) (all []mission.Capture) {
	for _, c := range m.Root().Spec.Captures(fullName) {
		all = append(all, m.asStored(c))
	}
	return all
}

// captures returns what is kept of the response. A child's grant adds nothing, since an agent may have written it.
func (p *Plan) captures() (all []mission.Capture) {
	for _, c := range p.Root().Capture {
		all = append(all, p.missions.asStored(c))
	}
	return all
}

// origins returns the most reliable origin of each value, or refuses one that has none. root is
// the approver's grant for the request, whose entry a profile's own names belong to.
func (e *evaluation) origins(references []mission.Reference, root *mission.Grant) ([]Origin, error) {
	digests, unknown, distinct := make([]string, len(references)), []string{}, map[string]bool{}
	for i, r := range references {
		digests[i] = capture.Digest(e.facts.Family.ID, root.FullName(r.From), r.Text)
		if _, known := e.facts.Captured[digests[i]]; !known && !distinct[digests[i]] && !e.facts.Complete {
			unknown = append(unknown, digests[i])
		}
		if distinct[digests[i]] = true; len(distinct) > maxReferences {
			return nil, mission.Refuse(mission.PolicyDenied, "the request has more than %d captured values to check; send it in parts", maxReferences)
		}
	}
	if len(unknown) > 0 {
		return nil, &Missing{Captured: unknown}
	}
	origins := make([]Origin, len(references))
	for i, r := range references {
		name := root.FullName(r.From)
		for _, sighting := range e.facts.Captured[digests[i]] {
			for _, c := range e.missions.Root().Spec.Captures(name) {
				if c = e.missions.asStored(c); c.Source == sighting.Source && (origins[i].Source == "" || !origins[i].Reliable()) {
					origins[i] = Origin{r.Parameter, c, sighting}
				}
			}
		}
		if origins[i].Source == "" {
			return nil, r.Violation(e.uncaptured(name))
		}
	}
	return origins, nil
}

func (e *evaluation) uncaptured(name string) string {
	var grants []string
	for _, c := range e.missions.Root().Spec.Captures(name) {
		grants = append(grants, safetext.Quote(c.Grant.Name))
	}
	fault := "has a value that was not captured as " + safetext.Quote(name)
	if grants == nil {
		return fault
	}
	return fault + " from a response under the grant " + safetext.Short(strings.Join(slices.Compact(grants), " or "))
}

// traceOrigins notes where the captured values came from, and returns as parameters those that name no
// destination. The headers are looked at anew, because a presented permit has replaced them.
func (e *evaluation) traceOrigins() (unnamed []mission.Param, err error) {
	plan := e.plan
	references := slices.Concat(e.passed.References, plan.Root().HeadReferences(plan.Request.URL, plan.Request.Header, plan.Request.Trailer))
	if len(references) == 0 {
		return nil, nil
	}
	origins, err := e.origins(references, plan.Root())
	for i, origin := range origins {
		if len(plan.Origins) < maxRecordedOrigins && !slices.ContainsFunc(plan.Origins, func(o Origin) bool { return o.Parameter == origin.Parameter && o.Sighting == origin.Sighting }) {
			plan.Origins = append(plan.Origins, origin)
		}
		if !references[i].Named && !origin.Reliable() {
			unnamed = append(unnamed, mission.Param{Name: origin.Parameter, Value: mission.Value{Kind: mission.Text, Text: references[i].Text}})
			e.doubts = append(e.doubts, origin)
		}
	}
	return unnamed, err
}
