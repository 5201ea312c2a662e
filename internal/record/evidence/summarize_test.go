package evidence

import (
	"encoding/json"
	"testing"
)

func summaryOf[T any](t *testing.T, eventType string, record T) string {
	t.Helper()
	line, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	return Summarize(eventType, line)
}

func TestSummarize(t *testing.T) {
	var permitted Decision
	permitted.Action.Name, permitted.Resource.ID = "GET", "https://a.test/\x1b"
	denied := permitted
	permitted.Decision, permitted.Grant = Permit, "docs"
	denied.DenialReason, denied.Detail = "out_of_authority", "no grant"
	for _, c := range []struct{ got, want string }{
		{summaryOf(t, TypeDecision, permitted), `permit GET https://a.test/\x1b under "docs"`},
		{summaryOf(t, TypeDecision, denied), `deny GET https://a.test/\x1b: out_of_authority: no grant`},
		{summaryOf(t, TypeLifecycle, Lifecycle{State: "revoked", Cause: "by\nalice"}), `Mission revoked: by\nalice`},
		{summaryOf(t, TypeTrust, Trust{Actor: "alice", Parameter: "to"}), `alice vouched for a value of "to"`},
		{Summarize("later", []byte(`{"count":3,"likeness":"dns"}`)), "3 more like: dns"},
		{Summarize("later", []byte(`{}`)), "later"},
		{Summarize(TypeTaint, []byte(`[`)), "a record that this version cannot read"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
