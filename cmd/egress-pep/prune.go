package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/permits"
)

func pruneCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Delete the Missions and records that are older than the config's retention",
		Long: `Delete the ended Missions, and this node's audit records, that are older than the config's retention.
The rest of the log still verifies, and says what was pruned. Gateways may go on running.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				keep := a.local.Loaded().Retention
				if keep == (config.Retention{}) {
					return usagef("the config keeps everything; give it retention: {missions: 30d, audit: 180d}, or times of your own")
				}
				pruned, err := state.Of(authority).Prune(command.Context(), keep.Missions, keep.Audit, actor())
				if err != nil {
					return err
				}
				return a.print(pruned, func(w io.Writer) {
					fmt.Fprintf(w, "Deleted %s from the store.\n", safetext.Count(pruned.Missions, "Mission"))
					if describeCut(w, pruned.Log); pruned.Log == nil {
						fmt.Fprintln(w, "No record was pruned.")
					}
					if !pruned.HeldBack.IsZero() {
						fmt.Fprintf(w, "The records since %s are kept for a Mission that has not ended.\n", localTime(pruned.HeldBack))
					}
				})
			})
		},
	}
}

func describeCut(w io.Writer, cut *audit.Cut) {
	if cut != nil {
		fmt.Fprintf(w, "Records 1 to %d, written up to %s, were pruned by %s at %s.\n", cut.Seq, localTime(cut.Until), safetext.Short(cut.Actor), localTime(cut.At))
	}
}
