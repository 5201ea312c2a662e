package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// finding is a recorded admission whose chain holds the trifecta today.
type finding struct {
	// Node names the log on a fleet.
	Node      string `json:"node,omitempty"`
	Seq       uint64 `json:"seq"`
	MissionID string `json:"mission_id"`
	// Admitted is the decision at the time.
	Admitted       bool     `json:"admitted"`
	Reason         string   `json:"reason"`
	OffendingTools []string `json:"offending_tools"`
}

type replay struct {
	Matrix     []registry.Tool `json:"matrix"`
	Manifests  int64           `json:"manifests"`
	Violations []finding       `json:"violations"`
	// HeldOut are the chains that only adapters or undeclared tools complete.
	HeldOut []finding `json:"held_out"`
}

func (a *app) auditCapabilitiesCommand() *cobra.Command {
	var strict, admittedOnly bool
	var given []string
	command := &cobra.Command{
		Use:   "capabilities",
		Short: "Print the capability matrix, and replay every recorded admission against it",
		Long: `Print the capability matrix, and replay every recorded admission against it under
"enforce". The exit status is 1 if any is a violation, whatever was decided at the time.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			out, err := a.replayAdmissions(command.Context(), given, admittedOnly)
			if err == nil {
				err = a.print(out, out.words)
			}
			if err == nil && (len(out.Violations) > 0 || (strict && len(out.HeldOut) > 0)) {
				return errReported
			}
			return err
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "also fail on chains that only held-out tools complete")
	command.Flags().BoolVar(&admittedOnly, "admitted", false, "pass over the admissions that were refused")
	addLogFlag(command, &given)
	return command
}

func (a *app) replayAdmissions(ctx context.Context, given []string, admittedOnly bool) (*replay, error) {
	_, matrix, err := a.local.Matrix()
	if err != nil {
		return nil, err
	}
	out := &replay{Matrix: matrix.Tools(), Violations: []finding{}, HeldOut: []finding{}}
	return out, a.local.WithAuthority(ctx, func(authority *permits.Authority) error {
		return a.readLogs(ctx, authority, given, audit.Query{}, func(log nodeLog, entry audit.Entry) error {
			if entry.Type != evidence.TypeAdmission && (entry.Type != evidence.TypeMatrixRefusal || admittedOnly) {
				return nil
			}
			var record evidence.Admission
			if err := json.Unmarshal(entry.Line, &record); err != nil {
				return fmt.Errorf("the manifest in record %d cannot be read: %w; run `egress-pep audit verify`", entry.Seq, err)
			}
			out.Manifests++
			verdict, heldOutOnly := matrix.Replay(record.Candidate)
			found := finding{log.name, entry.Seq, entry.MissionID, record.Allowed, verdict.Reason, verdict.OffendingTools}
			if heldOutOnly {
				out.HeldOut = append(out.HeldOut, found)
			} else if !verdict.Allowed {
				out.Violations = append(out.Violations, found)
			}
			return nil
		})
	})
}

func (r *replay) words(w io.Writer) {
	printMatrix(w, r.Matrix)
	fmt.Fprintf(w, "\n%s; %s replayed; %s.\n", safetext.Count(int64(len(r.Matrix)), "tool"),
		safetext.Count(r.Manifests, "manifest"), safetext.Count(int64(len(r.Violations)), "violation"))
	printFindings(w, "Violations:", r.Violations)
	printFindings(w, "Completed only by held-out tools (these fail under --strict):", r.HeldOut)
}

func printFindings(w io.Writer, heading string, findings []finding) {
	if len(findings) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, f := range findings {
		fmt.Fprintf(w, "  %s %d\t%s\t%s at the time\t%s: %s\n", strings.TrimSpace(f.Node+" record"), f.Seq, safetext.Short(f.MissionID),
			map[bool]string{true: "admitted", false: "refused"}[f.Admitted], f.Reason, safetext.Line(strings.Join(f.OffendingTools, ", ")))
	}
}
