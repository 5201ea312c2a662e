package runner

import (
	"fmt"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func TestHowASummaryCountsARequest(t *testing.T) {
	for _, c := range []struct {
		permitted, left bool
		refusal         *mission.Refusal
		want            string
	}{
		{true, true, nil, "permitted 1 0"},
		{false, false, &mission.Refusal{Reason: mission.OutOfAuthority}, "refused 0 1"},
		{true, false, &mission.Refusal{Reason: mission.ResourcePolicy}, "refused 0 1"},
		{true, false, &mission.Refusal{Reason: mission.QuotaExceeded, Constraint: "limits.upstream_connections"}, "refused 0 1"},
		{true, false, &mission.Refusal{Reason: mission.ChannelFailure}, "failed 1 0"},
		{true, false, &mission.Refusal{Reason: mission.MissionInactive}, "refused 0 1"},
		{true, true, &mission.Refusal{Reason: mission.MissionInactive}, "failed 1 0"},
	} {
		counts := newTally(nil)
		counts.add(permits.Verdict{Method: "GET", Permitted: c.permitted, Left: c.left, Refusal: c.refusal})
		s := counts.summary(mission.Record{}, false, nil)
		if got := fmt.Sprint(s.Requests[0].Outcome, " ", s.Permitted, s.Refused); got != c.want {
			t.Errorf("%t, %v: got %q, want %q", c.permitted, c.refusal, got, c.want)
		}
	}
}
