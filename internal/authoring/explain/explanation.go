package explain

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/mission"
)

// Explanation is the answer for one request.
type Explanation struct {
	// Decision is "permit" or "deny".
	Decision string         `json:"decision"`
	Reason   mission.Reason `json:"reason"`
	Detail   string         `json:"detail"`
	Grant    string         `json:"grant,omitempty"`
	Write    bool           `json:"write"`
	Legs     mission.Legs   `json:"legs"`
	// Admitted is false if the Mission itself would be refused.
	Admitted bool `json:"admitted"`
	// Answered is set when the gateway would respond by itself.
	Answered bool `json:"answered,omitempty"`
	// Plan is set for a request that would be sent, at once, after an approval, or if the service
	// confirmed an id.
	Plan *Plan `json:"plan,omitempty"`

	rules []string
}

// Plan is a decide.Plan as it is shown. It has no header's value, which could be a secret.
type Plan struct {
	// Needs has "id_lookup", "approval" and "decision_point", in the order in which they are asked for.
	Needs     []string `json:"needs"`
	Method    string   `json:"method"`
	URL       string   `json:"url"`
	Headers   []string `json:"headers"`
	BodyBytes int64    `json:"body_bytes"`
	// These four say how that differs from what was asked.
	DroppedHeaders []string          `json:"dropped_headers"`
	DroppedParams  []string          `json:"dropped_params"`
	SetParams      map[string]string `json:"set_params"`
	Rewritten      []string          `json:"rewritten"`
	Credential     string            `json:"credential,omitempty"`
	Charges        []Charge          `json:"charges"`
	Taints         bool              `json:"taints"`
	Inspectors     []string          `json:"inspectors"`
	// Captures names what is kept of the response.
	Captures []string `json:"captures,omitempty"`
}

// Charge is an amount against one of the Mission's limits.
type Charge struct {
	Name   string `json:"name"`
	Amount int64  `json:"amount"`
	Limit  int64  `json:"limit"`
}

func (e *Explanation) setFindings(found decide.Findings) {
	if found.Grant != nil {
		e.Grant, e.Write, e.Legs, e.rules = found.Grant.Name, found.Write, found.Legs, found.Grant.Describe()
	}
}

func (e *Explanation) setDecision(plan *decide.Plan, hasPDP bool) {
	grant := safetext.Quote(e.Grant)
	switch {
	case plan.Answer != nil:
		e.Decision, e.Answered = "permit", true
		e.Detail = fmt.Sprintf("the gateway would answer it with the status %d, and send nothing, under the grant %s", plan.Answer.Status, grant)
		return
	case plan.Approval != nil:
		e.Reason, e.Detail = mission.ApprovalRequired, "it would be held for a person, because "+plan.Approval.Why
	case plan.Write:
		e.Decision, e.Detail = "permit", "it is a write within the grant "+grant
	default:
		e.Decision, e.Detail = "permit", "it is a read within the grant "+grant
	}
	for i := 0; plan.Approval == nil && i < len(plan.Origins); i++ {
		e.Detail += fmt.Sprintf(", and %s has a value of %s", mission.DescribeParameter(plan.Origins[i].Parameter), safetext.Quote(plan.Origins[i].Capture.Name))
	}
	if hasPDP && plan.Approval == nil {
		e.Detail += ", if the outside decision point agrees, which was not asked"
	}
}

// writtenAnew are the headers that the gateway sends in its own words.
var writtenAnew = []string{"Host", "Content-Length", "Connection", "Upgrade", "Te", "Sec-Websocket-Key", "Sec-Websocket-Version"}

// newPlan takes the headers as they were given, with those that are about one connection.
func newPlan(given http.Header, plan *decide.Plan, hasPDP bool) *Plan {
	sent := &plan.Request
	p := &Plan{
		Needs: []string{}, Method: sent.Method, URL: sent.URL.String(), Headers: []string{}, BodyBytes: sent.Body.Size,
		DroppedHeaders: []string{}, SetParams: map[string]string{}, Rewritten: append([]string{}, plan.Changes.Rewritten...),
		Credential: plan.Credential, Charges: []Charge{}, Taints: plan.Taints, Inspectors: []string{},
	}
	add := func(list *[]string, when bool, item string) {
		if when {
			*list = append(*list, item)
		}
	}
	add(&p.Needs, plan.Approval != nil, "approval")
	add(&p.Needs, hasPDP, "decision_point")
	for _, name := range slices.Sorted(maps.Keys(given)) {
		add(&p.Headers, sent.Header[name] != nil, name)
		add(&p.DroppedHeaders, sent.Header[name] == nil && !slices.Contains(writtenAnew, name), name)
	}
	p.DroppedParams = append([]string{}, plan.Root().Details().Drop...)
	for _, name := range plan.Changes.DroppedParams {
		add(&p.DroppedParams, !slices.Contains(p.DroppedParams, name), name)
	}
	for _, param := range plan.Root().Details().Set {
		p.SetParams[param.Name] = param.Value.Text
	}
	for _, c := range plan.Charges {
		p.Charges = append(p.Charges, Charge{c.Name, c.Amount, int64(c.Limit)})
	}
	for _, inspector := range plan.Inspectors {
		p.Inspectors = append(p.Inspectors, inspector.Name())
	}
	for _, c := range plan.Captures {
		add(&p.Captures, !slices.Contains(p.Captures, c.Name), c.Name)
	}
	return p
}

// Print writes the explanation for a person.
func (e Explanation) Print(w io.Writer) {
	if e.Reason == "" {
		fmt.Fprintf(w, "permit: %s\n", e.Detail)
	} else {
		fmt.Fprintf(w, "deny (%s): %s\n", e.Reason, e.Detail)
	}
	if e.rules != nil {
		fmt.Fprintf(w, "  %s\n", strings.Join(e.rules, "\n      "))
	}
	if e.Plan != nil {
		fmt.Fprintf(w, "  plan:\n      %s\n", strings.Join(e.Plan.steps(), "\n      "))
	}
}

// steps are in the order in which the gateway takes them.
func (p *Plan) steps() (steps []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	add(len(p.DroppedHeaders) > 0, "drop the headers: %s", strings.Join(p.DroppedHeaders, ", "))
	add(len(p.DroppedParams) > 0, "drop the parameters: %s", safetext.Line(strings.Join(p.DroppedParams, ", ")))
	for _, name := range slices.Sorted(maps.Keys(p.SetParams)) {
		add(true, "set the parameter %s to %s", safetext.Line(name), safetext.Line(p.SetParams[name]))
	}
	add(len(p.Rewritten) > 0, "rewrite: %s", strings.Join(p.Rewritten, ", "))
	add(slices.Contains(p.Needs, "id_lookup"), "ask the service about the id, and go on only if it confirms it")
	add(slices.Contains(p.Needs, "approval"), "wait for a person's approval")
	add(slices.Contains(p.Needs, "decision_point"), "ask the outside decision point")
	for _, c := range p.Charges {
		add(true, "charge %d to %s, which allows %d", c.Amount, c.Name, c.Limit)
	}
	add(p.Credential != "", "add the credential %s", safetext.Quote(p.Credential))
	add(p.Method == mission.MethodTCP, "connect to %s", safetext.Line(p.URL))
	add(p.Method != mission.MethodTCP && p.BodyBytes == 0, "send %s %s", p.Method, safetext.Line(p.URL))
	add(p.BodyBytes > 0, "send %s %s with a body of %s", p.Method, safetext.Line(p.URL), safetext.Count(p.BodyBytes, "byte"))
	add(p.Taints, "taint the Mission, since what comes back is untrusted")
	add(len(p.Inspectors) > 0, "inspect the response: %s", strings.Join(p.Inspectors, ", "))
	add(len(p.Captures) > 0, "keep values from it as: %s", safetext.Line(strings.Join(p.Captures, ", ")))
	return steps
}
