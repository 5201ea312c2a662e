package decide

import (
	"maps"
	"slices"
	"strings"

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
	params, isRead, err := e.bodyValues()
	if err != nil {
		return nil, err
	}
	if !isRead {
		sent[unread] = true
	}
	// Page numbers and versions in reads of other hosts would put every small id in doubt.
	skipsNumbers := !plan.Write && !e.missions.Root().Spec.CapturesFrom(request.URL.Host)
	for text := range plan.Root().Chosen(request.URL, request.Header, params) {
		for reading := range capture.Readings(text) {
			if !skipsNumbers || len(reading) > maxSmallDigits || strings.Trim(reading, "0123456789") != "" {
				sent[capture.SentDigest(family, reading)] = true
			}
			if len(sent) > capture.MaxValues {
				return []string{capture.SentAnything(family)}, nil
			}
		}
	}
	return slices.Sorted(maps.Keys(sent)), nil
}

const maxSmallDigits = 6

// bodyValues parses a body that no rule has had parsed. JSON that rules could not judge becomes one value.
func (e *evaluation) bodyValues() (params []mission.Param, isRead bool, err error) {
	request := &e.plan.Request
	if e.plan.Root().Params.Ruled() || request.Body.Size == 0 {
		return e.plan.Params, true, nil
	}
	if params, err = e.parser.Params(request, e.plan.Root().Details().DottedKeys); asRefusal(err) == nil {
		return params, true, err
	}
	body, err := request.Body.Bytes(e.facts.ParsedBodyBytes)
	if asRefusal(err) != nil || (err == nil && !capture.IsJSON(string(body))) {
		return nil, false, nil //nolint:nilerr // a body that is too large to read is reported as unread
	}
	return []mission.Param{{Value: mission.Value{Kind: mission.Text, Text: string(body)}}}, true, err
}
