package logs

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// Finding is a recorded admission whose chain holds the trifecta today.
type Finding struct {
	// Node names the log on a fleet.
	Node      string `json:"node,omitempty"`
	Seq       uint64 `json:"seq"`
	MissionID string `json:"mission_id"`
	// Admitted is the decision at the time.
	Admitted       bool     `json:"admitted"`
	Reason         string   `json:"reason"`
	OffendingTools []string `json:"offending_tools"`
}

// Replay is the recorded admissions, judged by today's capability matrix.
type Replay struct {
	Matrix     []registry.Tool `json:"matrix"`
	Manifests  int64           `json:"manifests"`
	Violations []Finding       `json:"violations"`
	// HeldOut are the chains that only adapters or undeclared tools complete.
	HeldOut []Finding `json:"held_out"`
}

// ReplayAdmissions also judges the refused ones, unless admittedOnly is set.
func ReplayAdmissions(ctx context.Context, setup *local.Setup, given []string, admittedOnly bool) (*Replay, error) {
	_, matrix, err := setup.Matrix()
	if err != nil {
		return nil, err
	}
	out := &Replay{Matrix: matrix.Tools(), Violations: []Finding{}, HeldOut: []Finding{}}
	return out, setup.WithAuthority(ctx, func(authority *permits.Authority) error {
		return ReadAll(ctx, setup, authority, given, audit.Query{}, func(log Log, entry audit.Entry) error {
			if entry.Type != evidence.TypeAdmission && (entry.Type != evidence.TypeMatrixRefusal || admittedOnly) {
				return nil
			}
			var record evidence.Admission
			if err := json.Unmarshal(entry.Line, &record); err != nil {
				return fmt.Errorf("the manifest in record %d cannot be read: %w; run `egress-pep audit verify`", entry.Seq, err)
			}
			out.Manifests++
			verdict, heldOutOnly := matrix.Replay(record.Candidate)
			found := Finding{log.Name, entry.Seq, entry.MissionID, record.Allowed, verdict.Reason, verdict.OffendingTools}
			if heldOutOnly {
				out.HeldOut = append(out.HeldOut, found)
			} else if !verdict.Allowed {
				out.Violations = append(out.Violations, found)
			}
			return nil
		})
	})
}
