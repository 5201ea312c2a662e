package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/scope"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/permits"
)

func scopeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "scope",
		Short: "Print the enforcement scope statement: what is mediated, and what is not",
		Long: `Print the enforcement scope statement for this config and state directory: each channel
as mediated or not, how each credential is bound, and the worst-case delay of a revocation.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return either(command.Context(), a, a.local.WithAuthority,
				func(authority *permits.Authority, ctx context.Context) (scope.Statement, error) {
					return admin.LoadScope(ctx, authority, a.local.Loaded())
				},
				(*admin.Client).Scope,
				printed(&a.output, func(w io.Writer, statement scope.Statement) { statement.Print(w) }))
		},
	}
}
