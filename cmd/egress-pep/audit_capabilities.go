package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/logs"
)

func auditCapabilitiesCommand(a *app) *cobra.Command {
	var strict, admittedOnly bool
	var given []string
	command := &cobra.Command{
		Use:   "capabilities",
		Short: "Print the capability matrix, and replay every recorded admission against it",
		Long: `Print the capability matrix, and replay every recorded admission against it under
"enforce". The exit status is 1 if any is a violation, whatever was decided at the time.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			out, err := logs.ReplayAdmissions(command.Context(), a.local, given, admittedOnly)
			if err == nil {
				err = printed(&a.output, printReplay)(out)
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

func printReplay(w io.Writer, r *logs.Replay) {
	printMatrix(w, r.Matrix)
	fmt.Fprintf(w, "\n%s; %s replayed; %s.\n", safetext.Count(int64(len(r.Matrix)), "tool"),
		safetext.Count(r.Manifests, "manifest"), safetext.Count(int64(len(r.Violations)), "violation"))
	printFindings(w, "Violations:", r.Violations)
	printFindings(w, "Completed only by held-out tools (these fail under --strict):", r.HeldOut)
}

func printFindings(w io.Writer, heading string, findings []logs.Finding) {
	if len(findings) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, f := range findings {
		fmt.Fprintf(w, "  %s %d\t%s\t%s at the time\t%s: %s\n", strings.TrimSpace(f.Node+" record"), f.Seq, safetext.Short(f.MissionID),
			map[bool]string{true: "admitted", false: "refused"}[f.Admitted], f.Reason, safetext.Line(strings.Join(f.OffendingTools, ", ")))
	}
}
