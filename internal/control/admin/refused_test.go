package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/audit"
)

// endings maps a host to how its permitted request ended, as an execution record has it.
var endings = []struct{ host, members, reason string }{
	{"completed", `"outcome":"completed"`, ""},
	{"private", `"outcome":"suppressed","error":"egress-pep:resource_policy"`, "resource_policy"},
	{"answered", `"outcome":"suppressed"`, ""},
	{"busy", `"outcome":"suppressed","error":"egress-pep:quota_exceeded"`, "quota_exceeded"},
	{"unreachable", `"outcome":"suppressed","error":"egress-pep:channel_failure"`, ""},
	{"revoked", `"outcome":"suppressed","error":"kill_switch"`, "kill_switch"},
	{"cut", `"outcome":"failed","error":"kill_switch"`, ""},
}

func (b *bare) recordEach(eventType string) {
	log, err := audit.Open(b.authority.AuditOptions())
	must(b.t, err)
	for _, e := range endings {
		members := map[string]string{"decision": `"decision":"permit"`, "execution": e.members}[eventType]
		must(b.t, log.Append(audit.Event{Type: eventType, Members: fmt.Appendf(nil, `{"audience":"https://%s","evaluation_id":"evl_%[1]s",%s}`, e.host, members)}))
	}
	must(b.t, log.Close())
}

// listed follows every page, and returns the sorted hosts with their outcomes.
func (b *bare) listed(target string) (found []string) {
	for after := ""; ; {
		page := expect[recordPage](b, 200, "GET", target+after, "")
		for _, record := range page.Records {
			found = append(found, record.Host+" "+record.Outcome+" "+record.Reason)
		}
		if after = "&after=" + page.Next; page.Next == "" {
			return slices.Sorted(slices.Values(found))
		}
	}
}

func TestARequestThatIsRefusedAfterItsPermitIsOneRefusal(t *testing.T) {
	want := map[string][]string{}
	for _, e := range endings {
		outcome := map[bool]string{true: "permit", false: "deny"}[e.reason == ""]
		for _, filter := range []string{"", "&outcome=" + outcome, "&host=" + e.host, "&evaluation_id=evl_" + e.host} {
			want[filter] = slices.Sorted(slices.Values(append(want[filter], e.host+" "+outcome+" "+e.reason)))
		}
	}
	want["&reason=resource_policy"], want["&host=private&outcome=permit"] = want["&host=private"], nil

	for _, steps := range []string{"decision execution", "index decision execution", "decision index execution", "decision execution index"} {
		b := newBare(t)
		for step := range strings.FieldsSeq(steps) {
			if step == "index" {
				b.awaitIndex()
			} else {
				b.recordEach(step)
			}
		}
		// An index follows the log in the background, and a list that uses it says how far it has come.
		for expect[recordPage](b, 200, "GET", "/v1/decisions?order=newest&outcome=deny", "").Head < expect[recordPage](b, 200, "GET", "/v1/audit/records", "").Head {
			time.Sleep(time.Millisecond)
		}
		for filter, want := range want {
			for _, paging := range []string{"order=oldest", "order=newest", "order=oldest&limit=1", "order=newest&limit=1"} {
				if got := b.listed("/v1/decisions?" + paging + filter); !slices.Equal(got, want) {
					t.Errorf("%s, %s%s:\ngot  %q\nwant %q", steps, paging, filter, got, want)
				}
			}
		}
		if got := b.listed("/v1/audit/records?type=decision,execution"); len(got) != 2*len(endings) {
			t.Errorf("%s: the log's own list has %q", steps, got)
		}
		b.awaitIndex()
		var permitted, refused int64
		counts := expect[decisionCounts](b, 200, "GET", "/v1/decisions/counts?seconds=86400", "")
		for i := range buckets {
			permitted, refused = permitted+counts.Permit[i], refused+counts.Deny[i]
		}
		if permitted != 4 || refused != 3 {
			t.Errorf("%s: counted %d permitted and %d refused", steps, permitted, refused)
		}
	}
}
