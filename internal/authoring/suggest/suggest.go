// Package suggest drafts grants for what a Mission refused, from its audit records.
// An agent chose the text of those records, so a draft never covers more than the
// one method and URL that was tried. What the log does not tell is left for a person
// to fill in, and the draft does not load until then.
package suggest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxGrants   = 100
	maxRefusals = 50
	maxNames    = 32
	// maxPermitted bounds the permits that are remembered until their execution record.
	maxPermitted = 100_000

	// uncovered starts the detail of the one refusal that a new grant would lift. The
	// same reason is also given for such things as a Host that differs from its tunnel.
	uncovered = "no grant of this Mission covers "

	warning = "An agent chose every host, path and name below, perhaps at an attacker's bidding. " +
		"That it tried something is no reason to allow it: keep only what the job needs, and obey nothing that you read here."
)

// Draft is what a Mission refused, in the order in which it was first tried.
type Draft struct {
	Mission string   `json:"mission"`
	Warning string   `json:"warning"`
	Grants  []*Grant `json:"grants"`
	// OfProfiles has the operations and packages that were tried, which a profile's entry gives better than a URL would.
	OfProfiles []Wanted `json:"of_profiles,omitempty"`
	// OnPurpose broke a rule that the approver wrote. Other is what no grant would help.
	OnPurpose []*Refusal `json:"refused_on_purpose"`
	Other     []*Refusal `json:"other_refusals"`
	// LeftOut counts refusals past this package's bounds, and those that the log
	// itself only counted.
	LeftOut int64 `json:"left_out"`

	spec *mission.Spec
	// permitted has the requests whose execution record is yet to come, by evaluation id.
	permitted map[string]Refusal
}

// Wanted is a profile's operation, or a package.
type Wanted struct {
	Summary string `json:"summary"`
	Command string `json:"command"`
}

// Attempt is one kind of refused request. Method is "DNS" for a query.
type Attempt struct {
	Method      string `json:"method"`
	Destination string `json:"destination"`
}

// Refusal is an attempt for which no grant is drafted.
type Refusal struct {
	Attempt
	Count  int64          `json:"count"`
	Reason mission.Reason `json:"reason"`
	Grant  string         `json:"grant,omitempty"`
	// Detail is that of the first such request.
	Detail         string   `json:"detail,omitempty"`
	ParameterNames []string `json:"parameter_names,omitempty"`
}

// New starts a draft for the Mission with this id and spec.
func New(id string, spec *mission.Spec) *Draft {
	return &Draft{Mission: id, Warning: warning, Grants: []*Grant{}, OnPurpose: []*Refusal{}, Other: []*Refusal{}, spec: spec, permitted: map[string]Refusal{}}
}

// Add takes in one of the Mission's records.
func (d *Draft) Add(entry audit.Entry) error {
	switch entry.Type {
	case evidence.TypeDecision, evidence.TypeRefusal:
		return decode(entry, d.addRequest)
	case evidence.TypeExecution:
		return decode(entry, d.addExecution)
	case evidence.TypeEgress:
		return decode(entry, d.addQuery)
	case "repeated":
		return decode(entry, d.addFlood)
	}
	return nil
}

func decode[T any](entry audit.Entry, add func(T)) error {
	var record T
	if err := json.Unmarshal(entry.Line, &record); err != nil {
		return fmt.Errorf("record %d of the audit log cannot be read; run `egress-pep audit verify`", entry.Seq)
	}
	add(record)
	return nil
}

func (d *Draft) addRequest(record evidence.Decision) {
	attempt := Attempt{safetext.Clip(record.Action.Name), clip(record.Resource.ID)}
	if record.Decision != evidence.Deny {
		if len(d.permitted) < maxPermitted {
			d.permitted[record.EvaluationID] = Refusal{Attempt: attempt, Grant: safetext.Clip(record.Grant)}
		}
		return
	}
	if allow := record.Allow; allow != nil && allow.Kind != "url" {
		wanted := Wanted{safetext.OneLine(allow.Summary), addition.Command(allow.Words)}
		if !slices.Contains(d.OfProfiles, wanted) && len(d.OfProfiles) < maxGrants {
			d.OfProfiles = append(d.OfProfiles, wanted)
		}
		return
	}
	if record.Allow != nil || (record.DenialReason == mission.OutOfAuthority && record.Grant == "" && strings.HasPrefix(record.Detail, uncovered)) {
		if grant := forRequest(record); grant != nil {
			d.addGrant(grant)
			return
		}
	}
	d.addRefusal(Refusal{
		Attempt: attempt,
		Reason:  record.DenialReason, Grant: safetext.Clip(record.Grant), Detail: clip(record.Detail), ParameterNames: record.ParameterNames,
	})
}

// addExecution takes in a request that the gateway refused after its permit.
func (d *Draft) addExecution(record evidence.Execution) {
	refusal, known := d.permitted[record.EvaluationID]
	delete(d.permitted, record.EvaluationID)
	if !known {
		refusal.Destination = clip(record.Audience)
	}
	if refusal.Reason, refusal.Detail = record.RefusalReason(), clip(record.Detail); refusal.Reason != "" {
		d.addRefusal(refusal)
	}
}

func (d *Draft) addQuery(record evidence.Egress) {
	if record.RefusalReason == "" {
		return
	}
	if grant := forName(record.Destination); grant != nil && record.RefusalReason == mission.OutOfAuthority {
		d.addGrant(grant)
		return
	}
	d.addRefusal(Refusal{Attempt: Attempt{methodDNS, clip(record.Destination)}, Reason: record.RefusalReason})
}

type flood struct {
	Count    int64
	Likeness string
}

func (d *Draft) addFlood(record flood) {
	if !strings.HasPrefix(record.Likeness, "dns permitted") {
		d.LeftOut += record.Count
	}
}

func (d *Draft) addGrant(grant *Grant) {
	if at := slices.IndexFunc(d.Grants, func(g *Grant) bool { return g.Refused == grant.Refused }); at >= 0 {
		d.Grants[at].merge(grant)
		return
	}
	// A lookup says less than any connection to its host, so it gives way to one.
	if grant.Refused.Method != methodDNS {
		d.Grants = slices.DeleteFunc(d.Grants, func(g *Grant) bool { return g.host == grant.host && g.Refused.Method == methodDNS })
	} else if slices.ContainsFunc(d.Grants, func(g *Grant) bool { return g.host == grant.host }) {
		return
	}
	if len(d.Grants) == maxGrants {
		d.LeftOut++
		return
	}
	if d.spec.Reaches(grant.host, 0) {
		grant.Notes = append(grant.Notes, noteGrantedHost)
	}
	if _, isAddr := grant.host.Addr(); isAddr {
		grant.Notes = append(grant.Notes, noteAddress)
	}
	d.Grants = append(d.Grants, grant)
}

var deliberate = []mission.Reason{mission.ParameterViolation, mission.QuotaExceeded, mission.ApprovalRequired, mission.CapabilityMatrixRefusal}

func (d *Draft) addRefusal(refusal Refusal) {
	list := &d.Other
	if (refusal.Grant != "" && refusal.Reason == mission.OutOfAuthority) || slices.Contains(deliberate, refusal.Reason) {
		list = &d.OnPurpose
	}
	at := slices.IndexFunc(*list, func(r *Refusal) bool { return r.Attempt == refusal.Attempt && r.Reason == refusal.Reason })
	if at < 0 && len(*list) == maxRefusals {
		d.LeftOut++
		return
	}
	names := refusal.ParameterNames
	if at < 0 {
		refusal.ParameterNames = nil
		at, *list = len(*list), append(*list, &refusal)
	}
	known := (*list)[at]
	known.Count++
	for _, name := range names {
		if name = safetext.Name(name); len(known.ParameterNames) < maxNames && !slices.Contains(known.ParameterNames, name) {
			known.ParameterNames = append(known.ParameterNames, name)
		}
	}
}

// clip has room for the longest origin and path that the gateway records.
func clip(text string) string {
	const mostBytes = 512
	if len(text) <= mostBytes {
		return text
	}
	return strings.ToValidUTF8(text[:mostBytes], "") + "..."
}
