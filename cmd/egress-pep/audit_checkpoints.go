package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/permits"
)

const maxCheckpointFileBytes = 64 << 20

// savedCheckpoints is the JSON of `audit checkpoints`. As an anchor, it is read-only.
type savedCheckpoints struct {
	Version int               `json:"v"`
	Signed  map[string]string `json:"checkpoints"`
}

func (s savedCheckpoints) LoadCheckpoint(_ context.Context, log string) (string, error) {
	return s.Signed[log], nil
}

func (savedCheckpoints) SaveCheckpoint(context.Context, string, uint64, string) error {
	return errors.ErrUnsupported
}

func (a *app) auditCheckpointsCommand() *cobra.Command {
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
				return a.print(savedCheckpoints{1, signed}, func(w io.Writer) {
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

func readCheckpoints(path string) (saved savedCheckpoints, err error) {
	file, err := os.Open(path)
	if err != nil {
		return saved, usagef("cannot read --checkpoints: %w", err)
	}
	defer file.Close()
	if json.NewDecoder(io.LimitReader(file, maxCheckpointFileBytes)).Decode(&saved) != nil || saved.Version != 1 || saved.Signed == nil {
		return saved, usagef("%s is not the output of `egress-pep audit checkpoints --json`; save that again", path)
	}
	return saved, nil
}
