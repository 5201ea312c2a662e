package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/logs"
	"github.com/egress-pep/egress-pep/permits"
)

func auditCheckpointsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoints",
		Short: "List the logs that the store knows, each with its signed head",
		Long: `List the logs that the store knows, each with its signed head. A copy of a running node's
log is soon behind the store, so save the heads first, and verify the copies against them:

  egress-pep audit checkpoints --json > heads.json
  (copy each node's audit directory into logs/, without its writers/)
  egress-pep audit verify --log logs --checkpoints heads.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				signed, err := authority.Checkpoints(command.Context())
				if err != nil {
					return err
				}
				return a.print(logs.SavedCheckpoints{Version: 1, Signed: signed}, func(w io.Writer) {
					fmt.Fprintln(w, "LOG\tCHECKPOINT")
					for _, name := range slices.Sorted(maps.Keys(signed)) {
						fmt.Fprintf(w, "%s\t%s\n", safetext.Short(name), describeCheckpoint(signed[name]))
					}
				})
			})
		},
	}
}

// describeCheckpoint checks no signature.
func describeCheckpoint(signed string) string {
	if signed == "" {
		return "not saved yet"
	}
	var claims struct {
		Seq uint64 `json:"seq"`
		jwt.RegisteredClaims
	}
	if _, _, err := jwt.NewParser().ParseUnverified(signed, &claims); err != nil || claims.IssuedAt == nil {
		return "damaged"
	}
	return fmt.Sprintf("record %d, at %s", claims.Seq, claims.IssuedAt.Local().Format("2006-01-02 15:04:05"))
}
