package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
)

func caCommand(a *app) *cobra.Command {
	var bundle bool
	var output string
	command := &cobra.Command{
		Use:   "ca",
		Short: "Print the CA certificate that sandboxes must trust",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			certificate, err := fetchCA(command.Context(), a)
			if err != nil {
				return err
			}
			if bundle {
				certificate = clientenv.TrustBundle(certificate)
			}
			if output != "" {
				if err := writeCertificates(output, certificate); err != nil {
					return fmt.Errorf("cannot write the certificate: %w; name another file, or leave out --output to print it", err)
				}
				return nil
			}
			return a.print(admin.CA{Certificate: string(certificate)}, func(w io.Writer) { _, _ = w.Write(certificate) })
		},
	}
	command.Flags().BoolVar(&bundle, "bundle", false, "put the system's roots first, for variables such as SSL_CERT_FILE")
	command.Flags().StringVarP(&output, "output", "o", "", "write it to this `file`, readable by all")
	return command
}

// writeCertificates renames a new file into place, which as root would also replace
// /dev/null, or the link /dev/stdout.
func writeCertificates(path string, pem []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return usagef("%s is not a plain file, so it is not replaced", path)
	}
	return keyfile.ReplacePublic(path, pem)
}

func fetchCA(ctx context.Context, a *app) ([]byte, error) {
	if !a.server.given() {
		return readCA(a)
	}
	client, err := a.connect()
	if err != nil {
		return nil, err
	}
	return client.CA(ctx)
}

func readCA(a *app) ([]byte, error) {
	loaded, stateDir, err := a.local.Locate()
	if err != nil {
		return nil, err
	}
	ca, err := loaded.OpenCA(stateDir, a.local.Logger)
	if err != nil {
		return nil, err
	}
	return ca.PEM(), nil
}
