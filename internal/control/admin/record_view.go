package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
)

// decisionTypes are the records of what was let out or refused. "repeated" stands for
// the part of a flood that was only counted. An execution is among them only if it is a refusal.
var decisionTypes = []string{evidence.TypeDecision, evidence.TypeRefusal, evidence.TypeEgress, typeRepeated, evidence.TypeExecution}

const typeRepeated = "repeated"

// recordView is a line of the audit log, with what a list shows and filters by.
type recordView struct {
	Seq       uint64    `json:"seq"`
	Time      time.Time `json:"time"`
	Type      string    `json:"event_type"`
	MissionID string    `json:"mission_id,omitempty"`
	// Outcome is "permit" or "deny", for a request or a DNS query.
	Outcome string `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Host is where the agent wanted to go, in its own spelling for DNS.
	Host         string `json:"host,omitempty"`
	EvaluationID string `json:"evaluation_id,omitempty"`
	Summary      string `json:"summary"`
	// Node names the record's log, where Seq is its place among a fleet's.
	Node string `json:"node,omitempty"`
	// Result is set on a permit in a list of decisions, once its request has ended.
	Result *result `json:"result,omitempty"`
	// Record is the line itself.
	Record json.RawMessage `json:"record"`
}

// result is what a permit's execution record says.
type result struct {
	Outcome string `json:"outcome"`
	Status  int    `json:"status,omitempty"`
	Error   string `json:"error,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

func (v recordView) entry() audit.Entry {
	return audit.Entry{Seq: v.Seq, Time: v.Time, Type: v.Type, MissionID: v.MissionID, Line: v.Record}
}

// viewOf leaves Summary to the records that pass a filter.
func viewOf(e audit.Entry) recordView {
	v := recordView{Seq: e.Seq, Time: e.Time, Type: e.Type, MissionID: e.MissionID, Record: e.Line}
	switch e.Type {
	case evidence.TypeEgress:
		v.Outcome, v.Reason, v.Host = outcomeOf(member(e.Line, "outcome")), member(e.Line, "refusal_reason"), member(e.Line, "destination")
		v.Host = cmp.Or(evidence.HostOf(v.Host), strings.TrimSuffix(v.Host, "."))
	case typeRepeated:
		// A likeness is "dns OUTCOME REASON" or "[limits.KEY] REASON METHOD ORIGIN". A flood of many kinds has none.
		words := append(strings.Split(member(e.Line, "likeness"), " "), "", "", "")
		if strings.HasPrefix(words[0], "limits.") {
			words = words[1:]
		}
		if v.Outcome, v.Reason, v.Host = evidence.Deny, words[0], evidence.HostOf(words[2]); words[0] == "dns" {
			v.Outcome, v.Reason = outcomeOf(words[1]), words[2]
		}
	case evidence.TypeDecision, evidence.TypeRefusal:
		v.Outcome, v.Reason = member(e.Line, "decision"), member(e.Line, "denial_reason")
		fallthrough
	default:
		v.Host, v.EvaluationID = evidence.HostOf(member(e.Line, "audience")), member(e.Line, "evaluation_id")
	}
	if reason := refusalAfterPermit(e); reason != "" {
		v.Outcome, v.Reason = evidence.Deny, reason
	}
	return v
}

// refusalAfterPermit returns the reason, if the record is an execution that the gateway refused.
func refusalAfterPermit(e audit.Entry) string {
	if e.Type != evidence.TypeExecution {
		return ""
	}
	return string(evidence.Execution{Outcome: member(e.Line, "outcome"), Error: member(e.Line, "error")}.RefusalReason())
}

func isDecision(e audit.Entry) bool {
	return slices.Contains(decisionTypes, e.Type) && (e.Type != evidence.TypeExecution || refusalAfterPermit(e) != "")
}

// IsRefusal reports the record of a refused request, query or Mission.
func IsRefusal(e audit.Entry) bool {
	return e.Type == evidence.TypeMatrixRefusal || (isDecision(e) && viewOf(e).Outcome == evidence.Deny)
}

func outcomeOf(word string) string {
	if word == "permitted" {
		return evidence.Permit
	}
	return evidence.Deny
}

// member finds a string member many times faster than decoding the line would. No value
// can imitate the name, since its quotes would be escaped.
func member(line []byte, name string) (value string) {
	_, rest, found := bytes.Cut(line, []byte(`"`+name+`":"`))
	if text, _, _ := bytes.Cut(rest, []byte(`"`)); !found || !bytes.ContainsRune(text, '\\') {
		return string(text)
	}
	_ = json.NewDecoder(bytes.NewReader(line[len(line)-len(rest)-1:])).Decode(&value) // the line is JSON
	return value
}

// recordFilter selects records. A zero field selects all.
type recordFilter struct {
	types                                        []string
	mission, outcome, reason, host, evaluationID string
	// descendants has those of mission, if they are wanted too.
	descendants []string
	// decisions is set on the routes that are limited to those.
	decisions bool
}

// readFilter takes the types that a route is limited to, or nil.
func (s *server) readFilter(q *query, types []string) recordFilter {
	f := recordFilter{
		types: q.list("type", types...), mission: q.text("mission"), outcome: q.oneOf("outcome", evidence.Permit, evidence.Deny),
		reason: q.text("reason"), host: strings.ToLower(strings.TrimSuffix(q.text("host"), ".")), evaluationID: q.text("evaluation_id"),
		decisions: types != nil,
	}
	// People paste a host with its port, or a whole URL.
	if _, err := netip.ParseAddr(f.host); err != nil && strings.Contains(f.host, ":") {
		authority, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(f.host, "https://"), "http://"), "/")
		f.host = evidence.HostOf("://" + authority)
	}
	if wanted := q.optionalBool("descendants"); wanted != nil && *wanted && q.err == nil {
		f.descendants, q.err = s.descendants(f.mission)
	}
	return f
}

func (s *server) descendants(id string) ([]string, error) {
	shared := state.Of(s.Authority).Store
	row, err := state.FindMission(shared.Reader, id)
	if err != nil {
		return nil, err
	}
	return state.Relatives(shared.Reader, row, false)
}

func (f recordFilter) apply(record state.Record) (recordView, bool) {
	e := record.Entry
	if (f.types != nil && !slices.Contains(f.types, e.Type)) || (!fits(f.mission, e.MissionID) && !slices.Contains(f.descendants, e.MissionID)) || (f.decisions && !isDecision(e)) {
		return recordView{}, false
	}
	v := viewOf(e)
	if !fits(f.outcome, v.Outcome) || !fits(f.reason, v.Reason) || !fits(f.host, strings.ToLower(v.Host)) || !fits(f.evaluationID, v.EvaluationID) {
		return recordView{}, false
	}
	v.Summary, v.Node = evidence.Summarize(e.Type, e.Line), record.Log
	return v, true
}

func fits(wanted, value string) bool { return wanted == "" || wanted == value }
