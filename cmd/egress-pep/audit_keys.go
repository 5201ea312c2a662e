package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/bundle"
	"github.com/egress-pep/egress-pep/permits"
)

func auditKeysCommand(a *app) *cobra.Command {
	var asPEM bool
	command := &cobra.Command{
		Use:   "keys",
		Short: "Print the public keys that verify bundles, as a JWK Set, the current one first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if asPEM && a.json {
				return usagef("--pem and --json ask for different forms; give one")
			}
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				if err := authority.CheckKeys(command.Context()); err != nil {
					return err
				}
				keys, err := audit.SigningKeys(authority.AuditOptions().KeysDir)
				if err != nil {
					return err
				}
				return printPublicKeys(&a.output, keys, asPEM)
			})
		},
	}
	command.Flags().BoolVar(&asPEM, "pem", false, "print PEM instead")
	return command
}

func printPublicKeys(out *output, keys bundle.Keys, asPEM bool) error {
	if asPEM {
		text, err := keys.PEM()
		if err == nil {
			_, err = out.stdout.Write(text)
		}
		return err
	}
	set, err := keys.JWKSet()
	if err != nil {
		return err
	}
	return out.printJSON(set)
}

func auditRotateKeysCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rotate-keys",
		Short: "Replace the log's MAC and signing keys",
		Long: `Replace the log's MAC and signing keys. Running gateways use the new ones from their
next record. Old records and bundles still verify; the old private signing key is deleted.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				id, err := authority.RotateAuditKeys(command.Context())
				if err != nil {
					return err
				}
				return a.print(map[string]string{"key_id": id}, func(w io.Writer) {
					fmt.Fprintf(w, "The signing key is now %s. Back up the key file, and give reviewers the new output of `egress-pep audit keys`.\n", id)
				})
			})
		},
	}
}
