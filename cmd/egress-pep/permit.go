package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/pep"
)

func permitCommand(a *app) *cobra.Command {
	var flags requestFlags
	issue := &cobra.Command{
		Use:   "issue ID URL",
		Short: "Print a permit for the agent to present in the Mission-Permit header",
		Long: `Print a permit that is good for this very request, once, for 30 seconds.
The request goes out with only the headers that are given here.`,
		Example:           `  egress-pep permit issue msn_... https://pay.example.com/transfers -d to=acme -d amount=120`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			request, err := a.buildRequest(&flags, args[1])
			if err != nil {
				return err
			}
			return issuePermit(command.Context(), a, args[0], request)
		},
	}
	flags.register(issue)
	return group("permit", "Issue permits for grants that have permit: presented", issue)
}

func issuePermit(ctx context.Context, a *app, id string, request *http.Request) error {
	show := func(permit string, err error) error {
		if err != nil {
			return err
		}
		return a.print(admin.Permit{Permit: permit}, func(w io.Writer) { fmt.Fprintln(w, permit) })
	}
	if a.server.given() {
		client, err := a.connect()
		if err != nil {
			return err
		}
		return show(client.IssuePermit(ctx, id, request))
	}
	return a.local.WithGateway(ctx, pep.Options{}, func(gateway *pep.Gateway) error {
		record, err := gateway.Authority().Mission(ctx, id)
		if err != nil {
			return err
		}
		return show(gateway.IssuePermit(ctx, record.ID, request))
	})
}
