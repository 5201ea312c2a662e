package admin

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/evidence"
)

// decisionTypes are the records of what was let out or refused. "repeated" stands for
// the part of a flood that was only counted.
var decisionTypes = []string{evidence.TypeDecision, evidence.TypeRefusal, evidence.TypeEgress, "repeated"}

// RecordView is a line of the audit log, with what a list shows and filters by.
type RecordView struct {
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
	// Record is the line itself.
	Record json.RawMessage `json:"record"`
}

// Entry returns the record as the log's reader gives it.
func (v RecordView) Entry() audit.Entry {
	return audit.Entry{Seq: v.Seq, Time: v.Time, Type: v.Type, MissionID: v.MissionID, Line: v.Record}
}

// viewOf leaves Summary to the records that pass a filter.
func viewOf(e audit.Entry) RecordView {
	var members struct {
		Audience, Destination, Decision, Outcome string
		DenialReason                             string `json:"denial_reason"`
		RefusalReason                            string `json:"refusal_reason"`
		EvaluationID                             string `json:"evaluation_id"`
	}
	_ = json.Unmarshal(e.Line, &members) // a later version's record shows as far as it fits
	v := RecordView{Seq: e.Seq, Time: e.Time, Type: e.Type, MissionID: e.MissionID, EvaluationID: members.EvaluationID, Record: e.Line}
	place := members.Audience
	switch e.Type {
	case evidence.TypeDecision, evidence.TypeRefusal:
		v.Outcome, v.Reason = members.Decision, members.DenialReason
	case evidence.TypeEgress:
		place, v.Outcome, v.Reason = members.Destination, evidence.Deny, members.RefusalReason
		if members.Outcome == "permitted" {
			v.Outcome = evidence.Permit
		}
	}
	if origin, err := url.Parse(place); err == nil && origin.Host != "" {
		v.Host = origin.Hostname()
	} else if e.Type == evidence.TypeEgress {
		v.Host = strings.TrimSuffix(place, ".")
	}
	return v
}

// recordFilter selects records. A zero field selects all.
type recordFilter struct {
	types                                        []string
	mission, outcome, reason, host, evaluationID string
}

// readFilter takes the types that a route is limited to, or nil.
func readFilter(q *query, types []string) recordFilter {
	f := recordFilter{
		types: q.list("type", types...), mission: q.text("mission"), outcome: q.oneOf("outcome", evidence.Permit, evidence.Deny),
		reason: q.text("reason"), host: strings.ToLower(strings.TrimSuffix(q.text("host"), ".")), evaluationID: q.text("evaluation_id"),
	}
	if f.types == nil {
		f.types = types
	}
	return f
}

func (f recordFilter) apply(e audit.Entry) (RecordView, bool) {
	if (f.types != nil && !slices.Contains(f.types, e.Type)) || !fits(f.mission, e.MissionID) || !f.mayBeIn(e.Line) {
		return RecordView{}, false
	}
	v := viewOf(e)
	if !fits(f.outcome, v.Outcome) || !fits(f.reason, v.Reason) || !fits(f.host, strings.ToLower(v.Host)) || !fits(f.evaluationID, v.EvaluationID) {
		return RecordView{}, false
	}
	v.Summary = evidence.Summarize(e.Type, e.Line)
	return v, true
}

func fits(wanted, value string) bool { return wanted == "" || wanted == value }

// mayBeIn spares most lines of a search their decoding.
func (f recordFilter) mayBeIn(line []byte) bool {
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	if f.outcome == evidence.Deny && !has(`"deny"`) && !has(`"refused"`) {
		return false
	}
	// A DNS name keeps the agent's letter case.
	return has(f.reason) && has(f.evaluationID) && (has(f.host) || has(`"destination"`))
}
