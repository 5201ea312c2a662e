package doctor

import (
	"context"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
)

// probe is a question that stands for no request, so either answer will do.
const probe = `{"subject":{"type":"user","id":"egress-pep doctor"},"resource":{"type":"url","id":"https://doctor.invalid/"},"action":{"name":"GET"},"context":{}}`

// DecisionPoint asks the config's one question.
func DecisionPoint(ctx context.Context, loaded *config.Config, stateDir string) []Finding {
	const check = "decision point"
	if loaded.DecisionPoint == nil {
		return nil
	}
	text, err := upstream.AskOnce(ctx, loaded, stateDir, []byte(probe))
	var answer authzen.Answer
	if err == nil {
		answer, err = authzen.ParseAnswer(text, "")
	}
	switch {
	case err != nil:
		return []Finding{Failure(check, err, "check decision_point.url, and that the policy gives a decision for any question")}
	case answer.Void != "":
		return []Finding{{check, Warning, "its permit would be void, since " + answer.Void, "have it answer with a plain decision, or mend its conditions"}}
	}
	return []Finding{Passed(check, "%s answers as AuthZEN does", loaded.DecisionPoint.URL.Origin)}
}
