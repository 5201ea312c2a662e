package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/run/files/system"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func withMissions(ctx context.Context, a *app, use func([]mission.Record) error) error {
	return either(ctx, a, a.local.WithAuthority, (*permits.Authority).Missions, (*admin.Client).Missions, use)
}

var missionStates = []string{"active", "suspended", "revoked", "expired", "completed", "superseded", "cascaded"}

// missionFilter selects Missions. A zero field selects all.
type missionFilter struct {
	states           []string
	subject, project string
	labels           mission.Labels
	since            time.Duration
}

func (f missionFilter) leavesOut(r mission.Record) bool {
	return !r.Labels.Include(f.labels) || (f.states != nil && !slices.Contains(f.states, string(r.State))) || (f.subject != "" && f.subject != r.Subject) ||
		(f.project != "" && f.project != r.Project) || (f.since != 0 && time.Since(r.CreatedAt) > f.since)
}

func listCommand(a *app) *cobra.Command {
	var filter missionFilter
	var labels []string
	command := &cobra.Command{
		Use:   "list",
		Short: "List Missions, oldest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if filter.labels, err = mission.ParseLabels(labels); err != nil {
				return usage.Wrap(err)
			}
			for _, state := range filter.states {
				if !slices.Contains(missionStates, state) {
					return usagef("--state %s is not a state; %s", safetext.Quote(state), yamlfile.Suggest(state, missionStates))
				}
			}
			if dir, err := filepath.Abs(filter.project); filter.project != "" && err == nil {
				filter.project = project.Root(system.Resolved(dir))
			}
			return withMissions(command.Context(), a, func(all []mission.Record) error {
				return printed(&a.output, printMissions)(slices.DeleteFunc(all, filter.leavesOut))
			})
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&filter.states, "state", nil, "only those in this `state`, such as active")
	flags.StringArrayVar(&labels, "label", nil, "only those with this label, as `KEY=VALUE`")
	flags.StringVar(&filter.subject, "subject", "", "only those that act for this `user`")
	flags.StringVar(&filter.project, "project", "", "only those of the project in this `directory`, such as .")
	flags.DurationVar(&filter.since, "since", 0, "only those made within this `time`, such as 24h")
	return command
}

func printMissions(w io.Writer, records []mission.Record) {
	fmt.Fprintln(w, "ID\tSTATE\tTAINTED\tTIME LEFT\tPARENT\tAGE\tPROJECT\tGOAL")
	for _, r := range records {
		left := "-"
		if !r.State.Ended() {
			left = safetext.Duration(time.Until(r.ExpiresAt).Round(time.Second))
		}
		fmt.Fprintf(w, "%s\t%s\t%t\t%s\t%s\t%s\t%s\t%s\n", r.ID, r.State, r.Tainted, left, cmp.Or(r.Parent, "-"), age(r.CreatedAt),
			safetext.Line(cmp.Or(r.Project, "-")), safetext.Short(r.Goal))
	}
}

// age keeps only the largest unit.
func age(since time.Time) string {
	passed := max(time.Since(since), time.Second)
	for _, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute} {
		if passed >= unit {
			return safetext.Duration(passed.Truncate(unit))
		}
	}
	return safetext.Duration(passed.Truncate(time.Second))
}
