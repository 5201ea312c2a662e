package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/scope"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) scopeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scope",
		Short: "Print the enforcement scope statement: what is mediated, and what is not",
		Long: `Print the enforcement scope statement for this config and state directory: each channel
as mediated or not, how each credential is bound, and the worst-case delay of a revocation.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			loaded, stateDir, err := a.locate()
			if err != nil {
				return err
			}
			return a.withAuthority(command.Context(), func(authority *permits.Authority) error {
				leases, err := authority.Leases(command.Context())
				if err != nil {
					return err
				}
				statement := scope.New(loaded, stateDir, leases)
				return a.print(statement, func(w io.Writer) { statement.Print(w) })
			})
		},
	}
}
