package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/permits"
)

func replaceCommand(a *app) *cobra.Command {
	var flags proposalFlags
	var acceptLockfiles bool
	replace := &cobra.Command{
		Use:   "replace ID FILE",
		Short: "Widen or extend a running Mission with a successor",
		Long: `Approve a successor that takes over a Mission's token, sandbox and taint.
Its time and budgets start afresh. The old Mission's streams, held approvals and children end.`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			if acceptLockfiles && a.server.given() {
				return localOnly(command, "mission replace --accept-lockfiles")
			}
			proposal, err := flags.read(a, command, args[1])
			if err != nil {
				return err
			}
			proposal.AcceptLockfiles = acceptLockfiles
			return either(command.Context(), a, a.local.WithAdmission,
				func(authority *permits.Authority, ctx context.Context) (replacement, error) {
					created, err := besideGateway(&a.output, a.local.Loaded()).Replace(ctx, authority, args[0], proposal)
					return compared(created, err, args[0], func(id string) (admin.MissionView, error) { return admin.LoadMission(ctx, authority, id) })
				},
				func(client *admin.Client, ctx context.Context) (replacement, error) {
					created, err := client.Replace(ctx, args[0], proposal, flags.key)
					return compared(created, err, args[0], func(id string) (admin.MissionView, error) { return client.Mission(ctx, id) })
				},
				func(r replacement) error {
					a.local.WarnOf(r.Created)
					return a.print(r, func(w io.Writer) {
						fmt.Fprintf(w, "%s is superseded by %s, which is %s until %s\n", args[0], r.ID, r.State, localTime(r.ExpiresAt))
						printDifference(w, "It adds, or now has in this form:", r.Added)
						printDifference(w, "It no longer has:", r.Removed)
						if len(r.Added)+len(r.Removed) == 0 {
							fmt.Fprintln(w, "It allows the same as before.")
						}
					})
				})
		},
	}
	flags.register(replace)
	replace.Flags().BoolVar(&acceptLockfiles, "accept-lockfiles", false, "allow packages that the lockfiles have gained since the Mission began")
	return replace
}

// replacement is a successor, with the terms and grants in which it differs. An agent may have been able to edit its file.
type replacement struct {
	permits.Created
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
}

func compared(created permits.Created, err error, oldID string, load func(id string) (admin.MissionView, error)) (replacement, error) {
	if err != nil {
		return replacement{}, err
	}
	old, oldErr := load(oldID)
	successor, err := load(created.ID)
	if err := errors.Join(oldErr, err); err != nil {
		return replacement{}, fmt.Errorf("%s is in force, but cannot be shown: %w", created.ID, err)
	}
	return replacement{created, missingFrom(old.Description, successor.Description), missingFrom(successor.Description, old.Description)}, nil
}

// missingFrom returns the entries of other that d lacks.
func missingFrom(d, other admin.Description) []string {
	entries := func(d admin.Description) []string {
		all := []string{}
		for _, term := range d.Terms {
			all = append(all, term.Name+": "+term.Text)
		}
		for _, allowed := range d.Allows {
			all = append(all, strings.Join(append([]string{allowed.Summary}, allowed.Rules...), "\n"))
		}
		return all
	}
	known := entries(d)
	return slices.DeleteFunc(entries(other), func(entry string) bool { return slices.Contains(known, entry) })
}

func printDifference(w io.Writer, heading string, entries []string) {
	if len(entries) > 0 {
		fmt.Fprintln(w, heading)
	}
	for _, entry := range entries {
		fmt.Fprintln(w, "  "+strings.ReplaceAll(entry, "\n", "\n      "))
	}
}
