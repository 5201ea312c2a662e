package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Say in plain words what a Mission file allows, and whether it would be admitted",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := a.readMission(args[0], warnWithoutConfig)
			if err != nil {
				return err
			}
			loaded, matrix, err := a.loadMatrix()
			if err != nil {
				return err
			}
			manifest := matrix.Admit(permits.Candidate(file.spec), loaded.Enforcement)
			out := struct {
				*mission.Spec
				ExpiresIn string            `json:"expires_in"`
				Admission registry.Manifest `json:"admission"`
				Advice    string            `json:"advice,omitempty"`
			}{file.spec, visible.Duration(file.spec.Lifetime()), manifest, matrix.Advice(manifest)}
			err = a.print(out, func(w io.Writer) {
				fmt.Fprintf(w, "Goal:\t%s\nLasts:\t%s\n", visible.Line(cmp.Or(file.spec.Goal, "(none)")), out.ExpiresIn)
				fmt.Fprintf(w, "Tools:\t%s\nLegs:\t%s\n", visible.Line(cmp.Or(strings.Join(manifest.Tools, ", "), "none")), manifest.Legs)
				describeSpec(w, file.spec, manifest.Legs)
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

var (
	violationWords = map[mission.Reaction]string{
		mission.Deny:    "the request is refused",
		mission.Suspend: "the request is refused and the Mission suspended",
		mission.Revoke:  "the request is refused and the Mission revoked",
	}
	taintWords = map[mission.Reaction]string{
		mission.Ask:  "a write to a destination that is not named here needs a person's approval",
		mission.Deny: "a write to a destination that is not named here is refused",
	}
)

func describeSpec(w io.Writer, spec *mission.Spec, legs mission.Legs) {
	if spec.Phase != "" {
		fmt.Fprintf(w, "Phase:\t%s\n", spec.Phase)
	}
	afterTaint := taintWords[spec.OnTaint]
	if legs.Has(mission.PrivateData) {
		afterTaint = strings.Replace(afterTaint, "a write to", "a read or write to", 1)
	}
	fmt.Fprintf(w, "On a wrong parameter:\t%s\nAfter untrusted input:\t%s\n", violationWords[spec.OnViolation], afterTaint)
	if limit := spec.Budget.Writes; limit != mission.Unlimited {
		fmt.Fprintf(w, "Writes:\tat most %d\n", limit)
	}
	if limit := spec.Budget.EgressBytes; limit != mission.Unlimited {
		fmt.Fprintf(w, "Sends:\tat most %s\n", visible.Count(int64(limit), "byte"))
	}
	if d := spec.Delegation; d.MaxDepth > 0 {
		fmt.Fprintf(w, "Children:\tat most %d at a time, %s deep\n", d.MaxChildren, visible.Count(d.MaxDepth, "level"))
	}
	if len(spec.Grants) == 0 {
		fmt.Fprintln(w, "\nIt has no grants, so it allows nothing.")
		return
	}
	fmt.Fprintln(w, "\nIt allows this, and nothing else:")
	for _, lines := range spec.Describe() {
		fmt.Fprintf(w, "  %s\n", strings.Join(lines, "\n      "))
	}
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List Missions, oldest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withAuthority(command.Context(), func(authority *permits.Authority) error {
				records, err := authority.Missions(command.Context())
				if err != nil {
					return err
				}
				return a.print(records, func(w io.Writer) {
					fmt.Fprintln(w, "ID\tSTATE\tTAINTED\tTIME LEFT\tPARENT\tGOAL")
					for _, r := range records {
						left := "-"
						if !r.State.Ended() {
							left = visible.Duration(time.Until(r.ExpiresAt).Round(time.Second))
						}
						fmt.Fprintf(w, "%s\t%s\t%t\t%s\t%s\t%s\n", r.ID, r.State, r.Tainted, left, cmp.Or(r.Parent, "-"), visible.Short(r.Goal))
					}
				})
			})
		},
	}
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show a Mission's state, what it allows, and what it has used",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeMissionID,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.withAuthority(ctx, func(authority *permits.Authority) error {
				record, err := authority.Mission(ctx, args[0])
				if err != nil {
					return err
				}
				spec, specErr := authority.Spec(ctx, record.ID)
				usage, usageErr := authority.Usage(ctx, record.ID)
				if err := errors.Join(specErr, usageErr); err != nil {
					return err
				}
				out := struct {
					mission.Record
					Spec  *mission.Spec   `json:"spec"`
					Usage []permits.Usage `json:"usage"`
				}{record, spec, usage}
				return a.print(out, func(w io.Writer) {
					describeRecord(w, record)
					for _, u := range usage {
						fmt.Fprintf(w, "Used:\t%d of %d under %s\n", u.Used, u.Limit, u.Name)
					}
					describeSpec(w, spec, record.Legs)
				})
			})
		},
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
	for _, row := range [][2]string{
		{"Mission", r.ID}, {"State", fmt.Sprintf("%s (%s)", r.State, r.Cause)}, {"Goal", r.Goal},
		{"Subject", r.Subject}, {"Approver", r.Approver}, {"Expires", clock(r.ExpiresAt)},
		{"Parent", r.Parent}, {"Successor", r.Successor}, {"Source", source}, {"Legs", r.Legs.String()}, {"Tainted", taint},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", row[0], visible.Line(row[1]))
		}
	}
}

func (a *app) completeMissionID(command *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// A failure only means that nothing is offered.
	_ = a.withAuthority(command.Context(), func(authority *permits.Authority) error {
		records, err := authority.Missions(command.Context())
		for _, r := range records {
			if !r.State.Ended() {
				ids = append(ids, cobra.CompletionWithDesc(r.ID, string(r.State)))
			}
		}
		return err
	})
	return ids, cobra.ShellCompDirectiveNoFileComp
}
