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

// IsRefusal is the same distinction for a live verdict, which does not say whether anything
// left. So it counts only the refusals that always come before the connection.
func IsRefusal(permitted bool, refusal *mission.Refusal) bool {
	return !permitted || refusal != nil && (refusal.Reason == mission.ResourcePolicy || strings.HasSuffix(refusal.Constraint, "upstream_connections"))
}
