package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/authoring/suggest"
	"github.com/egress-pep/egress-pep/internal/control/logs"
	"github.com/egress-pep/egress-pep/permits"
)

func suggestCommand(a *app) *cobra.Command {
	var given []string
	command := &cobra.Command{
		Use:   "suggest ID",
		Short: "Draft the narrowest grants for what a Mission refused, for you to review",
		Long: `Draft grants for what a Mission refused, from the audit log. Nothing is changed, and no
name is looked up. The agent chose these destinations, perhaps at an attacker's bidding:
copy only those that the job needs into the Mission file.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				draft, err := draftGrants(command.Context(), a, authority, args[0], given)
				if err != nil {
					return err
				}
				return a.print(draft, draft.WriteYAML)
			})
		},
	}
	addLogFlag(command, &given)
	return command
}

func draftGrants(ctx context.Context, a *app, authority *permits.Authority, id string, given []string) (*suggest.Draft, error) {
	spec, err := authority.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	draft := suggest.New(id, spec)
	return draft, logs.ReadAll(ctx, a.local, authority, given, audit.Query{MissionID: id}, func(_ logs.Log, entry audit.Entry) error { return draft.Add(entry) })
}
