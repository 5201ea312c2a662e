package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/bundle"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) auditExportCommand() *cobra.Command {
	var missionID, output, logDir, checkpoints string
	command := &cobra.Command{
		Use:   "export --mission ID [-o FILE]",
		Short: "Write a signed bundle of the records of a Mission and its descendants",
		Long: `Write a signed bundle of the records of a Mission and its descendants, with their
Mission files. The whole log is verified on the way, and a broken one is refused.

A reviewer checks the bundle anywhere, with the output of "audit keys":

  egress-pep audit verify BUNDLE --key KEYS

A bundle is of one log. On a fleet, export one for each node, there or with --log.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if missionID == "" {
				return usagef("name the Mission to export with --mission; `egress-pep mission list` shows the ids")
			}
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				source, err := a.exportSource(command.Context(), authority, logDir, checkpoints)
				if err != nil {
					return err
				}
				if output == "" || output == "-" {
					_, err := bundle.Export(command.Context(), a.stdout, bundle.Store{Missions: authority, NotFound: permits.ErrNotFound}, source, missionID)
					return err
				}
				summary, err := exportToFile(command.Context(), output, authority, source, missionID)
				if err != nil {
					return err
				}
				return a.print(summary, func(w io.Writer) { describeBundle(w, "Exported", summary) })
			})
		},
	}
	command.Flags().StringVar(&missionID, "mission", "", "the Mission's `id`")
	command.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default standard output)")
	command.Flags().StringVar(&logDir, "log", "", "export from another node's log, in this `directory`")
	command.Flags().StringVar(&checkpoints, "checkpoints", "", "check that log against this `file` from \"audit checkpoints --json\"")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

func (a *app) exportSource(ctx context.Context, authority *permits.Authority, logDir, checkpoints string) (source audit.Options, err error) {
	if logDir+checkpoints != "" && !a.local.Loaded().Store.IsFleet() {
		return source, usagef("--log and --checkpoints are for a fleet; name its config with --config")
	}
	source = authority.AuditOptions()
	if logDir != "" {
		logs, err := logsAt(logDir)
		if err != nil {
			return source, err
		}
		if len(logs) > 1 {
			return source, usagef("%s holds %d logs, and a bundle is of one; export each by itself", logDir, len(logs))
		}
		source.Name, source.Dir = logs[0].name, logs[0].dir
	}
	if source.Name == "" {
		return source, usagef("this state directory has no log of the fleet; name one with --log")
	}
	if checkpoints != "" {
		if source.Anchor, err = readCheckpoints(checkpoints); err != nil {
			return source, err
		}
	}
	return source, authority.CheckKeys(ctx)
}

// exportToFile leaves a whole bundle at path, or what was there before.
func exportToFile(ctx context.Context, path string, authority *permits.Authority, source audit.Options, missionID string) (bundle.Summary, error) {
	// The rename would replace a device or a link, not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return bundle.Summary{}, usagef("%s is not a regular file; name one, or leave -o out to write to standard output", path)
	}
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	draft, err := os.CreateTemp(filepath.Dir(path), ".bundle-*")
	if err != nil {
		return bundle.Summary{}, usagef("cannot write %s: %w; name a file in a directory that you can write to", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	summary, err := bundle.Export(ctx, draft, bundle.Store{Missions: authority, NotFound: permits.ErrNotFound}, source, missionID)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return bundle.Summary{}, err
	}
	return summary, os.Rename(draft.Name(), path)
}
