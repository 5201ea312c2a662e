package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/pep"
)

func (a *app) permitCommand() *cobra.Command {
	var flags requestFlags
	issue := &cobra.Command{
		Use:   "issue ID URL",
		Short: "Print a permit for the agent to present in the Mission-Permit header",
		Long: `Print a permit that is good for this very request, once, for 30 seconds.
The request goes out with only the headers that are given here.`,
		Example:           `  egress-pep permit issue msn_... https://pay.example.com/transfers -d to=acme -d amount=120`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeMissionID,
		RunE: func(command *cobra.Command, args []string) error {
			request, err := a.buildRequest(&flags, args[1])
			if err != nil {
				return err
			}
			return a.withGateway(command.Context(), pep.Options{}, func(gateway *pep.Gateway) error {
				record, err := gateway.Authority().Mission(command.Context(), args[0])
				if err != nil {
					return err
				}
				permit, err := gateway.IssuePermit(command.Context(), record.ID, request)
				if err != nil {
					return err
				}
				return a.print(map[string]string{"permit": permit}, func(w io.Writer) { fmt.Fprintln(w, permit) })
			})
		},
	}
	flags.register(issue)
	return group("permit", "Issue permits for grants that have permit: presented", issue)
}
