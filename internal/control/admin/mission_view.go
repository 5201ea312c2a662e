package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/run/runner"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// MissionView is a Mission with what it allows, and what it has used.
type MissionView struct {
	mission.Record
	// Spec is a mission.Spec, which can be written as JSON but not read back.
	Spec        json.RawMessage    `json:"spec"`
	Usage       []permits.Usage    `json:"usage"`
	Description Description        `json:"description"`
	Revisions   []permits.Revision `json:"revisions"`
	// Inherited has the limits of its ancestors, which bind it too.
	Inherited []InheritedUsage `json:"inherited_usage"`
}

// InheritedUsage is what an ancestor, with all its descendants, has used of one limit.
type InheritedUsage struct {
	permits.Usage
	MissionID string `json:"mission_id"`
}

// LoadMission reads a Mission's view.
func LoadMission(ctx context.Context, authority *permits.Authority, id string) (MissionView, error) {
	record, err := authority.Mission(ctx, id)
	if err != nil {
		return MissionView{}, err
	}
	spec, specErr := authority.Spec(ctx, record.ID)
	usage, usageErr := authority.Usage(ctx, record.ID)
	revisions, revisionsErr := authority.Revisions(ctx, record.ID)
	if err := errors.Join(specErr, usageErr, revisionsErr); err != nil {
		return MissionView{}, err
	}
	view := MissionView{Record: record, Usage: usage, Revisions: revisions, Inherited: []InheritedUsage{}}
	binding := *spec
	for ancestor := record; ancestor.Parent != ""; {
		id := ancestor.Parent
		theirs, specErr := authority.Spec(ctx, id)
		usage, usageErr := authority.Usage(ctx, id)
		if ancestor, err = authority.Mission(ctx, id); errors.Join(err, specErr, usageErr) != nil {
			return view, errors.Join(err, specErr, usageErr)
		}
		for _, limit := range usage {
			view.Inherited = append(view.Inherited, InheritedUsage{limit, id})
		}
		binding.OnUngranted = cmp.Or(binding.OnUngranted, theirs.OnUngranted)
		if theirs.OnTaint == mission.Deny {
			binding.OnTaint = mission.Deny
		}
		if verb := map[mission.Reaction]string{mission.Suspend: "suspended", mission.Revoke: "revoked"}[theirs.OnViolation]; verb != "" {
			view.Description.Terms = append(view.Description.Terms, Term{"On breaking an ancestor's rule", fmt.Sprintf("%s is %s, and this Mission with it", id, verb)})
		}
	}
	if record.Parent != "" && binding.OnUngranted == mission.Ask {
		binding.OnUngranted = mission.Explain
	}
	own := Describe(&binding, record.Legs)
	view.Description = Description{append(own.Terms, view.Description.Terms...), own.Allows}
	view.Spec, err = encode(spec)
	return view, err
}

// ReadReceipt is for a Mission and its descendants.
func ReadReceipt(ctx context.Context, authority *permits.Authority, id string) (receipt.Receipt, error) {
	subject, err := runner.ReceiptSubject(ctx, authority, id, false)
	if err != nil {
		return receipt.Receipt{}, err
	}
	return runner.ReadReceipt(ctx, state.Of(authority).AllRecords(), subject)
}

// Description says in plain words what a Mission allows.
type Description struct {
	// Terms apply to the whole Mission.
	Terms  []Term    `json:"terms"`
	Allows []Allowed `json:"allows"`
}

// Term is a labelled sentence.
type Term struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Allowed is a grant, or a profile's operation, with the rules that narrow it.
type Allowed struct {
	Summary string   `json:"summary"`
	Rules   []string `json:"rules"`
}

// Describe puts a Mission's file into words. legs are those of its whole family.
func Describe(spec *mission.Spec, legs mission.Legs) Description {
	d := Description{Allows: []Allowed{}}
	term := func(name, format string, args ...any) {
		d.Terms = append(d.Terms, Term{name, fmt.Sprintf(format, args...)})
	}
	if spec.Phase != "" {
		term("Phase", "%s", spec.Phase)
	}
	if spec.Files != nil || spec.Version == 2 {
		term("Files", "under run, it may %s", spec.FilesUnderRun().Describe())
	}
	if spec.OnUngranted != "" {
		term("On an ungranted host", "%s", map[mission.Reaction]string{
			mission.RefuseEarly: "its name does not resolve, and a tunnel to it is refused",
			mission.Ask:         "the gateway takes the connection itself, and holds each request for a person to answer",
			mission.Explain:     "the gateway takes the connection itself, and refuses each request with the reason",
		}[spec.OnUngranted])
	}
	term("On a wrong parameter", "%s", map[mission.Reaction]string{
		mission.Deny:    "the request is refused",
		mission.Suspend: "the request is refused and the Mission suspended",
		mission.Revoke:  "the request is refused and the Mission revoked",
	}[spec.OnViolation])
	afterTaint := map[mission.Reaction]string{
		mission.Ask:  "a write to a destination that is not named here needs a person's approval",
		mission.Deny: "a write to a destination that is not named here is refused",
	}[spec.OnTaint]
	if legs.Has(mission.PrivateData) {
		afterTaint = strings.Replace(afterTaint, "a write to", "a read or write to", 1)
	}
	term("After untrusted input", "%s", afterTaint)
	if limit := spec.Budget.Writes; limit != mission.Unlimited {
		term("Writes", "at most %d", limit)
	}
	if limit := spec.Budget.EgressBytes; limit != mission.Unlimited {
		term("Sends", "at most %s", safetext.Count(int64(limit), "byte"))
	}
	if children := spec.Delegation; children.MaxDepth > 0 {
		term("Children", "at most %d at a time, %s deep", children.MaxChildren, safetext.Count(children.MaxDepth, "level"))
	}
	for _, lines := range spec.Describe() {
		d.Allows = append(d.Allows, Allowed{lines[0], lines[1:]})
	}
	return d
}
