package evidence

import (
	"strings"

	"github.com/egress-pep/egress-pep/mission"
)

// The gateway can refuse a request after it has recorded a permit, since it checks the address and
// takes an upstream connection only then. Every reader counts such a request as refused.

// RefusalReason returns why the gateway refused a permitted request before anything left. It is
// "" for one that left, that the gateway answered by itself, or whose upstream was out of reach.
func (e Execution) RefusalReason() mission.Reason {
	reason := mission.Reason(strings.TrimPrefix(e.Error, "egress-pep:"))
	if e.Outcome != Suppressed || reason == mission.ChannelFailure {
		return ""
	}
	return reason
}

// IsRefusal is the same distinction for a live verdict.
func IsRefusal(permitted, left bool, refusal *mission.Refusal) bool {
	return !permitted || (refusal != nil && !left && refusal.Reason != mission.ChannelFailure)
}
