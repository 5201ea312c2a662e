package authzen

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// FuzzOnlyAPlainYesPermits reads each answer that permits again, with encoding/json.
func FuzzOnlyAPlainYesPermits(f *testing.F) {
	const yes = `{"decision":true,"context":{"evaluation_id":"e-1","conditions":{"valid_until":"2030-01-01T00:00:00Z"`
	for _, seed := range []string{
		yes + `}}}`, yes + `,"use_limit":1,"parameter_digest":"ours"}}}`, yes + `,"parameter_digest":"other"}}}`, yes + `,"new":1}}}`,
		yes + `},"obligations":[{"type":"session_termination"}]}}`, yes + `}},"obligations":[]}`, yes + `}},"decision":false}`,
		`{"decision":true}`, `{"decision":true,"context":{"id":"0"}}`, `{"decision":true,"context":{"conditions":null}}`,
		`{"decision":false,"context":{"reason":"quota_exceeded","next_action":"retry","retry_after":3}}`, `{"decision":false,"context":{"reason":"\u001b"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		answer, err := ParseAnswer(text, "ours")
		if err != nil {
			if answer != (Answer{}) {
				t.Fatalf("%+v beside %v", answer, err)
			}
			return
		}
		if !slices.Contains(reasons, answer.Reason) || url.QueryEscape(answer.EvaluationID) != answer.EvaluationID ||
			safetext.Message(answer.Void) != answer.Void || strings.Contains(answer.Void, "\n") {
			t.Fatalf("the decision point's own words are in %+v", answer)
		}
		if answer.Permit == nil {
			return
		}
		var top, context, conditions map[string]json.RawMessage
		var obligations []json.RawMessage
		var until time.Time
		digest := "ours"
		_ = json.Unmarshal(text, &top) // what is missing shows below
		_ = json.Unmarshal(top["context"], &context)
		_ = json.Unmarshal(context["conditions"], &conditions)
		_ = json.Unmarshal(context["obligations"], &obligations)
		_ = json.Unmarshal(conditions["parameter_digest"], &digest)
		var instant string
		_ = json.Unmarshal(conditions["valid_until"], &instant)
		_ = until.UnmarshalText([]byte(instant))
		for _, known := range []string{"valid_until", "parameter_digest", "use_limit"} {
			delete(conditions, known)
		}
		if string(top["decision"]) != "true" || len(obligations)+len(conditions)+len(top["obligations"])+len(top["conditions"]) > 0 ||
			digest != "ours" || !until.Equal(answer.Permit.ValidUntil) {
			t.Fatalf("permitted: %+v", answer.Permit)
		}
		// A stock answer has no conditions. One that has them needs a time and an id.
		if context["conditions"] != nil && (until.IsZero() || answer.EvaluationID == "") {
			t.Fatalf("permitted with incomplete conditions: %+v", answer.Permit)
		}
	})
}
