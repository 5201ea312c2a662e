// Package receipt says from the audit log what a Mission did, in a person's terms, and what
// would allow each thing that was refused.
package receipt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxRecords bounds the time that a receipt takes, and maxLines each of its lists.
	maxRecords, maxLines = 200_000, 200
	// maxTimeSkew is how far a record's time may be out of step with its place.
	maxTimeSkew = time.Minute
)

// Receipt is in the order in which things first happened.
type Receipt struct {
	Writes []Write `json:"writes"`
	Reads  int64   `json:"reads"`
	Tokens int64   `json:"tokens"`
	// Files is nil unless the Mission worked in a copy.
	Files   *evidence.Files `json:"files,omitempty"`
	Refused []Refusal       `json:"refused"`
	// Partial is set if the log has more than was read or listed.
	Partial bool `json:"partial,omitempty"`
}

// Write counts writes that are alike.
type Write struct {
	Text  string `json:"text"`
	Count int64  `json:"count"`
}

// Refusal counts refusals that are alike. An agent chose its Method and URL.
type Refusal struct {
	Method string         `json:"method"`
	Origin string         `json:"origin"`
	URL    string         `json:"url"`
	Reason mission.Reason `json:"reason"`
	Detail string         `json:"detail,omitempty"`
	Count  int64          `json:"count"`
	// Command is "" if no grant can be added that would lift it.
	Command string `json:"command,omitempty"`
	// Caution says what the Command leaves in the way.
	Caution string `json:"caution,omitempty"`
}

// Subject is what a receipt is about.
type Subject struct {
	Mission mission.Record
	Spec    *mission.Spec
	// Others are more Missions whose requests count, such as its descendants.
	Others []string
}

// Source passes on the records of some Missions, oldest first.
type Source func(ids []string, since time.Time, each func(audit.Entry) error) error

// Read sums up what the source has.
func Read(from Source, of Subject) (Receipt, error) {
	r := reader{Subject: of, Receipt: Receipt{Writes: []Write{}, Refused: []Refusal{}}, permits: map[string]evidence.Decision{}, hosts: map[string]bool{}}
	records, errEnough := 0, errors.New("enough has been read")
	err := from(append([]string{of.Mission.ID}, of.Others...), of.Mission.CreatedAt.Add(-maxTimeSkew), func(e audit.Entry) error {
		if r.add(e); records == maxRecords {
			return errEnough
		}
		records++
		return nil
	})
	if _, damaged := errors.AsType[*audit.BrokenError](err); damaged || errors.Is(err, errEnough) {
		r.Partial, err = true, nil
	}
	for _, d := range slices.SortedFunc(maps.Values(r.permits), func(a, b evidence.Decision) int { return cmp.Compare(a.Sequence, b.Sequence) }) {
		r.addDecision(d, evidence.Execution{}, false)
	}
	// A lookup says less than a request to its host.
	r.Refused = slices.DeleteFunc(slices.Clone(r.Refused), func(query Refusal) bool {
		return query.Method == "DNS" && slices.ContainsFunc(r.Refused, func(other Refusal) bool { return evidence.HostOf(other.Origin) == query.Origin })
	})
	r.Refused = slices.DeleteFunc(r.Refused, func(query Refusal) bool { return query.Method == "DNS" && r.hosts[query.Origin] })
	return r.Receipt, err
}

type reader struct {
	Subject
	Receipt
	// permits wait for their executions.
	permits map[string]evidence.Decision
	// hosts has those that a request reached.
	hosts map[string]bool
}

func decoded[T any](e audit.Entry) (record T) {
	_ = json.Unmarshal(e.Line, &record) // what cannot be read counts for nothing, and `audit verify` reports it
	return record
}

func (r *reader) add(e audit.Entry) {
	switch e.Type {
	case evidence.TypeExecution:
		record := decoded[evidence.Execution](e)
		if d, found := r.permits[record.EvaluationID]; found {
			delete(r.permits, record.EvaluationID)
			r.addDecision(d, record, true)
		}
	case evidence.TypeDecision, evidence.TypeRefusal:
		if d := decoded[evidence.Decision](e); d.Decision == evidence.Permit {
			r.permits[d.EvaluationID] = d
		} else {
			r.addDecision(d, evidence.Execution{}, false)
		}
	case evidence.TypeEgress:
		if record := decoded[evidence.Egress](e); record.RefusalReason != "" {
			name := strings.ToLower(strings.TrimSuffix(record.Destination, "."))
			refusal := Refusal{Method: "DNS", Origin: name, URL: name, Reason: record.RefusalReason}
			if _, err := mission.ParseHost(name); err == nil && refusal.Reason == mission.OutOfAuthority && e.MissionID == r.Mission.ID {
				refusal.Command = r.command([]string{"https://" + name})
			}
			r.refuse(refusal)
		}
	case evidence.TypeFiles:
		r.Files = new(decoded[evidence.Files](e))
	case "repeated":
		r.Partial = r.Partial || !strings.HasPrefix(decoded[struct{ Likeness string }](e).Likeness, "dns permitted")
	}
}

func (r *reader) addDecision(d evidence.Decision, execution evidence.Execution, ended bool) {
	refusal := Refusal{Method: d.Action.Name, Origin: d.Audience, URL: d.Resource.ID, Reason: d.DenialReason, Detail: d.Detail}
	switch {
	case d.Decision != evidence.Permit:
		if d.Mission != nil && d.Mission.ID == r.Mission.ID {
			words := r.wordsFor(d)
			if refusal.Command = r.command(words); refusal.Command != "" && slices.Contains(words, "-X") {
				refusal.Caution = addition.WriteCaution
			}
		}
		r.refuse(refusal)
	case execution.RefusalReason() != "":
		refusal.Reason, refusal.Detail = execution.RefusalReason(), execution.Detail
		r.refuse(refusal)
	case d.PresentedPermit == d.EvaluationID, execution.Outcome == evidence.Suppressed:
		// A permit was only issued, or nothing left the gateway.
	case execution.ResultSummary.Tokens > 0:
		r.Tokens, r.hosts[evidence.HostOf(d.Audience)] = r.Tokens+execution.ResultSummary.Tokens, true
	case d.ActionClass == "consequential_write":
		r.hosts[evidence.HostOf(d.Audience)] = true
		r.write(r.describe(d, execution, ended))
	default:
		r.Reads, r.hosts[evidence.HostOf(d.Audience)] = r.Reads+1, true
	}
}

// describe says that a write took effect only if its profile saw the sign of that.
func (r *reader) describe(d evidence.Decision, execution evidence.Execution, ended bool) string {
	text, awaited := "Sent "+d.Action.Name+" to "+d.Resource.ID, false
	if d.Action.Name == mission.MethodTCP {
		text = "Connected to " + d.Audience
	}
	for _, g := range r.Spec.Grants {
		if g.Name == d.Grant && g.Operation != nil {
			text, awaited = "Called "+g.Name, awaited || g.Operation.DoneIf != ""
		}
	}
	switch result := execution.ResultSummary; {
	case result.Done != "":
		return result.Done
	case !ended || execution.Outcome == evidence.Failed:
		return text + ", which may have taken effect"
	case result.Status >= 400:
		return fmt.Sprintf("%s, which the service answered with %d", text, result.Status)
	case awaited:
		return text + ", which the service did not confirm"
	}
	return text
}

// wordsFor also serves a Mission that refuses before it has seen a whole request.
func (r *reader) wordsFor(d evidence.Decision) []string {
	switch pattern, err := mission.ParsePattern(d.Resource.ID); {
	case d.Allow != nil:
		return d.Allow.Words
	case err != nil || d.DenialReason != mission.OutOfAuthority || d.Grant != "" || !strings.HasPrefix(d.Detail, "no grant of this Mission covers "):
	case d.Action.Name == http.MethodConnect:
		return []string{d.Audience}
	case r.Spec.OnUngranted == mission.Explain || r.Spec.OnUngranted == mission.Ask:
		// The gateway saw the request, and found no grant that would serve.
	case !pattern.Exact() || strings.HasSuffix(d.Resource.ID, "...") || !r.wouldCover(d):
	case mission.IsReadMethod(d.Action.Name):
		return []string{d.Resource.ID}
	default:
		return []string{d.Resource.ID, "-X", d.Action.Name}
	}
	return nil
}

// wouldCover is false for a path that some servers read as one of the Mission's own.
func (r *reader) wouldCover(d evidence.Decision) bool {
	url, err := mission.ParseURL(d.Resource.ID)
	spec := r.Spec
	if err == nil {
		spec, err = addition.Addition{Target: addition.Target{Grant: &addition.Grant{URL: d.Resource.ID, Methods: []string{d.Action.Name}, Params: json.RawMessage(`"any"`)}}}.Apply(spec)
	}
	if err == nil {
		_, err = spec.Cover(d.Action.Name, url)
	}
	return err == nil
}

func (r *reader) command(words []string) string {
	switch {
	case words == nil:
	case !r.Mission.State.Ended():
		return addition.Command(slices.Concat(words, []string{"--mission", r.Mission.ID}))
	case r.Mission.Project != "":
		return addition.Command(slices.Concat(words, []string{"--remember"}))
	}
	return ""
}

func (r *reader) write(text string) {
	if at := slices.IndexFunc(r.Writes, func(w Write) bool { return w.Text == text }); at >= 0 {
		r.Writes[at].Count++
	} else if r.Partial = r.Partial || len(r.Writes) == maxLines; len(r.Writes) < maxLines {
		r.Writes = append(r.Writes, Write{text, 1})
	}
}

func (r *reader) refuse(entry Refusal) {
	entry.Count = 1
	if at := slices.IndexFunc(r.Refused, func(other Refusal) bool {
		return other.Command == entry.Command && other.Reason == entry.Reason && (entry.Command != "" || (other.Method == entry.Method && other.URL == entry.URL))
	}); at >= 0 {
		r.Refused[at].Count++
	} else if r.Partial = r.Partial || len(r.Refused) == maxLines; len(r.Refused) < maxLines {
		r.Refused = append(r.Refused, entry)
	}
}
