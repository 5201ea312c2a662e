package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// shownMission has no receipt if the log cannot be read, or the server is of an earlier release.
type shownMission struct {
	admin.MissionView
	Receipt *receipt.Receipt `json:"receipt,omitempty"`
}

func showCommand(a *app) *cobra.Command {
	with := func(view admin.MissionView, err error, read func(id string) (receipt.Receipt, error)) (shownMission, error) {
		if err != nil {
			return shownMission{}, err
		}
		found, err := read(view.ID)
		if err != nil {
			a.notef("warning: there is no receipt: %s", safetext.Message(err.Error()))
			return shownMission{MissionView: view}, nil
		}
		return shownMission{view, &found}, nil
	}
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show a Mission's state, what it has done, and what it allows",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return either(command.Context(), a, a.local.WithAuthority,
				func(authority *permits.Authority, ctx context.Context) (shownMission, error) {
					view, err := admin.LoadMission(ctx, authority, args[0])
					return with(view, err, func(id string) (receipt.Receipt, error) { return admin.ReadReceipt(ctx, authority, id) })
				},
				func(client *admin.Client, ctx context.Context) (shownMission, error) {
					view, err := client.Mission(ctx, args[0])
					return with(view, err, func(id string) (receipt.Receipt, error) { return client.Receipt(ctx, id) })
				},
				printed(&a.output, printMission))
		},
	}
}

func printMission(w io.Writer, m shownMission) {
	describeRecord(w, m.Record)
	for _, u := range m.Usage {
		fmt.Fprintf(w, "Used:\t%d of %d under %s\n", u.Used, u.Limit, u.Name)
	}
	for _, u := range m.Inherited {
		fmt.Fprintf(w, "Used:\t%d of %d under %s of its ancestor %s\n", u.Used, u.Limit, u.Name, u.MissionID)
	}
	for _, r := range m.Revisions {
		fmt.Fprintf(w, "Revision %d:\t%s, allowed by %s\n", r.Revision, safetext.Line(r.Summary), safetext.Line(r.Actor))
	}
	printDescription(w, m.Description)
	if m.Receipt == nil {
		return
	}
	if lines := m.Receipt.Lines(math.MaxInt); lines != nil {
		fmt.Fprintf(w, "\nIt has:\n  %s\n", strings.Join(lines, "\n  "))
	}
	for i, refusal := range m.Receipt.Refused {
		if i == 0 {
			fmt.Fprintln(w, "\nIt was refused these, which the agent chose:")
		}
		if fmt.Fprintf(w, "  %s\n", refusal.Line()); refusal.Command != "" {
			fmt.Fprintf(w, "      to allow it: %s\n", refusal.Remedy())
		}
	}
	if m.Receipt.Partial {
		fmt.Fprintf(w, "\nThere is more: egress-pep audit show --mission %s\n", m.ID)
	}
}

func describeRecord(w io.Writer, r mission.Record) {
	source, taint := "", "no"
	if r.Source.IsValid() {
		source = r.Source.String()
	}
	if r.Tainted {
		taint = "by " + r.TaintedBy
	}
	end := [2]string{"Expires", localTime(r.ExpiresAt)}
	if !r.EndedAt.IsZero() {
		end = [2]string{"Ended", localTime(r.EndedAt)}
	}
	for _, row := range [][2]string{
		{"Mission", r.ID}, {"State", fmt.Sprintf("%s (%s)", r.State, r.Cause)}, {"Goal", r.Goal},
		{"Subject", r.Subject}, {"Approver", r.Approver}, {"Project", r.Project}, end,
		{"Parent", r.Parent}, {"Successor", r.Successor}, {"Source", source}, {"Legs", r.Legs.String()}, {"Tainted", taint},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", row[0], safetext.Line(row[1]))
		}
	}
}
