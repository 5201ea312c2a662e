package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/run/runner"
	"github.com/egress-pep/egress-pep/mission"
)

func printSummary(out *output, s runner.Summary, drafted bool) {
	if out.json {
		_ = writeJSON(out.stderr, s, "") // there is nowhere left to report a failure
		return
	}
	ending := string(s.Mission.State)
	if s.Mission.State != mission.Completed || s.Killed {
		ending += " (" + safetext.Line(s.Mission.Cause) + ")"
	}
	if s.Killed {
		ending += ", so the command was killed"
	}
	out.notef("%d permitted, %d refused; Mission %s %s", s.Permitted, s.Refused, s.Mission.ID, ending)
	found := cmp.Or(s.Receipt, &receipt.Receipt{})
	for _, line := range found.Lines(maxPrintedRows) {
		fmt.Fprintln(out.stderr, "  "+line)
	}
	for _, row := range s.Requests[:min(len(s.Requests), maxPrintedRows)] {
		line := fmt.Sprintf("  %-9s %3d  %s %s", row.Outcome, row.Count, safetext.Line(row.Method), safetext.Line(row.Destination))
		if row.Reason != "" {
			line += fmt.Sprintf("  %s: %s", row.Reason, safetext.OneLine(row.Detail))
		}
		fmt.Fprintln(out.stderr, line)
		printCommands(out, row, found.Refused, s.Mission.ID)
	}
	if len(s.Requests) > maxPrintedRows {
		fmt.Fprintf(out.stderr, "  and more: egress-pep mission show %s\n", s.Mission.ID)
	}
	if drafted && slices.ContainsFunc(s.Requests, func(row runner.Row) bool { return strings.Contains(row.Detail, "allow_members") }) {
		fmt.Fprintln(out.stderr, "  to add that line to the drafted Mission, start again with --allow-member NAME")
	}
	if len(s.RemovedEnv) > 0 {
		fmt.Fprintf(out.stderr, "  variables kept from the command (--env NAME passes one): %s\n", safetext.Short(strings.Join(s.RemovedEnv, " ")))
	}
}

// printCommands says what would allow a row's requests in a later run.
func printCommands(out *output, row runner.Row, refused []receipt.Refusal, missionID string) {
	const most = 3
	refused = slices.DeleteFunc(slices.Clone(refused), func(r receipt.Refusal) bool {
		return r.Command == "" || r.Method != row.Method || r.Reason != row.Reason || r.Origin != strings.ToLower(strings.TrimSuffix(row.Destination, "."))
	})
	for _, r := range refused[:min(len(refused), most)] {
		fmt.Fprintln(out.stderr, "                 to allow it: "+r.Remedy())
	}
	if len(refused) > most {
		fmt.Fprintf(out.stderr, "                 and %d more: egress-pep mission show %s\n", len(refused)-most, missionID)
	}
}
