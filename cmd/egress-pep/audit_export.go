package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/bundle"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) auditExportCommand() *cobra.Command {
	var missionID, output string
	command := &cobra.Command{
		Use:   "export --mission ID [-o FILE]",
		Short: "Write a signed bundle of the records of a Mission and its descendants",
		Long: `Write a signed bundle of the records of a Mission and its descendants, with their
Mission files. The whole log is verified on the way, and a broken one is refused.

A reviewer checks the bundle anywhere, with the output of "audit keys":

  egress-pep audit verify BUNDLE --key KEYS`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if missionID == "" {
				return usagef("name the Mission to export with --mission; `egress-pep mission list` shows the ids")
			}
			return a.withExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				if output == "" || output == "-" {
					_, err := bundle.Export(command.Context(), a.stdout, authority, missionID)
					return err
				}
				summary, err := exportToFile(command.Context(), output, authority, missionID)
				if err != nil {
					return err
				}
				return a.print(summary, func(w io.Writer) { describeBundle(w, "Exported", summary) })
			})
		},
	}
	command.Flags().StringVar(&missionID, "mission", "", "the Mission's `id`")
	command.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default standard output)")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

// exportToFile leaves a whole bundle at path, or what was there before.
func exportToFile(ctx context.Context, path string, authority *permits.Authority, missionID string) (bundle.Summary, error) {
	// The rename would replace a device or a link, not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return bundle.Summary{}, usagef("%s is not a regular file; name one, or leave -o out to write to standard output", path)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	draft, err := os.CreateTemp(filepath.Dir(path), ".bundle-*")
	if err != nil {
		return bundle.Summary{}, usagef("cannot write %s: %w; name a file in a directory that you can write to", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	summary, err := bundle.Export(ctx, draft, authority, missionID)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return bundle.Summary{}, err
	}
	return summary, os.Rename(draft.Name(), path)
}
