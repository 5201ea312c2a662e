package decide

import (
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/mission"
)

// canPlant reports whether a request under a root grant can put a value where a capture finds it.
// A profile's read changes nothing, so only its own response can repeat what it sent.
func (m *Missions) canPlant(root *mission.Grant) bool {
	return m.Root().Spec.ReliesOnCaptures() &&
		(root.Operation == nil || root.Operation.Write || slices.ContainsFunc(root.Capture, mission.Capture.Reliable))
}

// sentValues returns the digests of what a tainted agent chose in the request. A value that is
// captured after it was sent may be the agent's own, read back.
func (e *evaluation) sentValues() ([]string, error) {
	plan, family, request := e.plan, e.facts.Family.ID, &e.plan.Request
	if plan.Followed != nil || !e.missions.canPlant(plan.Root()) {
		return nil, nil
	}
	unread := capture.SentUnread(family, request.URL.Host)
	// A stream that opens now may be written to after taint.
	isStream := request.Method == mission.MethodTCP || request.Method == mission.MethodWebSocket
	sent := map[string]bool{}
	if isStream {
		sent[unread] = true
	}
	if tainted, err := e.facts.tainted(); !tainted {
		return slices.Collect(maps.Keys(sent)), err
	}
	params := plan.Params
	if !plan.Root().Params.Ruled() && request.Body.Size > 0 {
		var err error
		if params, err = e.parser.Params(request, plan.Root().Details().DottedKeys); asRefusal(err) != nil {
			sent[unread] = true
		} else if err != nil {
			return nil, err
		}
	}
	for text := range plan.Root().Chosen(request.URL, request.Header, params) {
		for _, digest := range capture.SentDigests(family, text) {
			sent[digest] = true
		}
		if len(sent) > capture.MaxValues {
			return []string{capture.SentAnything(family)}, nil
		}
	}
	return slices.Sorted(maps.Keys(sent)), nil
}
