package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

func checkCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Say in plain words what a Mission file allows, and whether it would be admitted",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			file, _, err := checkMission(a, args[0])
			if err != nil {
				return err
			}
			manifest := file.Manifest
			out := struct {
				*mission.Spec
				ExpiresIn string            `json:"expires_in"`
				Admission registry.Manifest `json:"admission"`
				Advice    string            `json:"advice,omitempty"`
			}{file.Spec, safetext.Duration(file.Spec.Lifetime()), manifest, file.Advice}
			err = a.print(out, func(w io.Writer) {
				fmt.Fprintf(w, "Goal:\t%s\nLasts:\t%s\n", safetext.Line(cmp.Or(file.Spec.Goal, "(none)")), out.ExpiresIn)
				fmt.Fprintf(w, "Tools:\t%s\nLegs:\t%s\n", safetext.Line(cmp.Or(strings.Join(manifest.Tools, ", "), "none")), manifest.Legs)
				printDescription(w, admin.Describe(file.Spec, manifest.Legs))
				printCautions(w, file.Spec, manifest.Legs)
				printVersion1(w, file.Spec)
				if manifest.Allowed && out.Advice != "" {
					fmt.Fprintf(w, "\nIt is admitted only because lethal_trifecta_enforcement is %s: %s\n", manifest.Mode, out.Advice)
				}
			})
			if err == nil && !manifest.Allowed {
				a.notef("%s would be refused, with %s: %s", args[0], mission.CapabilityMatrixRefusal, out.Advice)
				return errReported
			}
			return err
		},
	}
}

func printDescription(w io.Writer, d admin.Description) {
	for _, term := range d.Terms {
		fmt.Fprintf(w, "%s:\t%s\n", term.Name, term.Text)
	}
	if len(d.Allows) == 0 {
		fmt.Fprintln(w, "\nIt has no grants, so it allows nothing.")
		return
	}
	fmt.Fprintln(w, "\nIt allows this, and nothing else:")
	for _, allowed := range d.Allows {
		fmt.Fprintf(w, "  %s\n", strings.Join(append([]string{allowed.Summary}, allowed.Rules...), "\n      "))
	}
}

func withMissions(ctx context.Context, a *app, use func([]mission.Record) error) error {
	return either(ctx, a, a.local.WithAuthority, (*permits.Authority).Missions, (*admin.Client).Missions, use)
}

func listCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List Missions, oldest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withMissions(command.Context(), a, printed(&a.output, printMissions))
		},
	}
}

func printMissions(w io.Writer, records []mission.Record) {
	fmt.Fprintln(w, "ID\tSTATE\tTAINTED\tTIME LEFT\tPARENT\tGOAL")
	for _, r := range records {
		left := "-"
		if !r.State.Ended() {
			left = safetext.Duration(time.Until(r.ExpiresAt).Round(time.Second))
		}
		fmt.Fprintf(w, "%s\t%s\t%t\t%s\t%s\t%s\n", r.ID, r.State, r.Tainted, left, cmp.Or(r.Parent, "-"), safetext.Short(r.Goal))
	}
}

func showCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show a Mission's state, what it allows, and what it has used",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return either(command.Context(), a, a.local.WithAuthority,
				func(authority *permits.Authority, ctx context.Context) (admin.MissionView, error) {
					return admin.LoadMission(ctx, authority, args[0])
				},
				func(client *admin.Client, ctx context.Context) (admin.MissionView, error) {
					return client.Mission(ctx, args[0])
				},
				printed(&a.output, printMission))
		},
	}
}

func printMission(w io.Writer, view admin.MissionView) {
	describeRecord(w, view.Record)
	for _, u := range view.Usage {
		fmt.Fprintf(w, "Used:\t%d of %d under %s\n", u.Used, u.Limit, u.Name)
	}
	printDescription(w, view.Description)
}

func describeRecord(w io.Writer, r mission.Record) {
	source, taint := "", "no"
	if r.Source.IsValid() {
		source = r.Source.String()
	}
	if r.Tainted {
		taint = "by " + r.TaintedBy
	}
	for _, row := range [][2]string{
		{"Mission", r.ID}, {"State", fmt.Sprintf("%s (%s)", r.State, r.Cause)}, {"Goal", r.Goal},
		{"Subject", r.Subject}, {"Approver", r.Approver}, {"Expires", localTime(r.ExpiresAt)},
		{"Parent", r.Parent}, {"Successor", r.Successor}, {"Source", source}, {"Legs", r.Legs.String()}, {"Tainted", taint},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", row[0], safetext.Line(row[1]))
		}
	}
}
