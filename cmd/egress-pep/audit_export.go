package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/control/logs"
	"github.com/egress-pep/egress-pep/permits"
)

func auditExportCommand(a *app) *cobra.Command {
	var missionID, output, checkpoints string
	var logDirs []string
	command := &cobra.Command{
		Use:   "export --mission ID [-o FILE]",
		Short: "Write a signed bundle of the records of a Mission and its descendants",
		Long: `Write a signed bundle of the records of a Mission and its descendants, with their
Mission files. The whole log is verified on the way, and a broken one is refused.

A reviewer checks the bundle anywhere, with the output of "audit keys":

  egress-pep audit verify BUNDLE --key KEYS

A bundle is of one log. On a fleet, the file has one for each node, or for each --log.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if missionID == "" {
				return usagef("name the Mission to export with --mission; `egress-pep mission list` shows the ids")
			}
			return a.local.WithExistingAuthority(command.Context(), func(authority *permits.Authority) error {
				export, err := logs.NewExport(command.Context(), a.local.Loaded(), authority, missionID, logDirs, checkpoints)
				if err != nil {
					return err
				}
				defer export.Close()
				if output == "" || output == "-" {
					_, err := export.Write(command.Context(), a.stdout)
					return err
				}
				// An interrupt must still remove the temporary file.
				ctx, stop := untilInterrupted(command.Context())
				defer stop()
				summary, err := export.WriteFile(ctx, output)
				if err != nil {
					return err
				}
				return a.print(summary, func(w io.Writer) { describeBundle(w, "Exported", summary) })
			})
		},
	}
	command.Flags().StringVar(&missionID, "mission", "", "the Mission's `id`")
	command.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default standard output)")
	command.Flags().StringArrayVar(&logDirs, "log", nil, "export only from the logs in this `directory`")
	command.Flags().StringVar(&checkpoints, "checkpoints", "", "check that log against this `file` from \"audit checkpoints --json\"")
	_ = command.RegisterFlagCompletionFunc("mission", completeMissionID(a)) // the flag exists
	return command
}
