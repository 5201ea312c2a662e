package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
)

func initCommand(a *app) *cobra.Command {
	var (
		options scaffold.Options
		output  string
	)
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a Mission for the repository at hand",
		Long: `Write a commented Mission for a coding agent: one model, the origin repository, and downloads for its lockfiles.
Registries come from your own npm, pip, go, cargo and Maven settings, never from the repository's. No file is overwritten.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if err := options.Check(); err != nil {
				return usage.Wrap(err)
			}
			if options.Dir, err = os.Getwd(); err != nil {
				return err
			}
			if options.MissionDir, err = filepath.Abs(filepath.Dir(output)); err != nil {
				return err
			}
			draft, err := scaffold.Compose(command.Context(), options)
			if err != nil {
				return err
			}
			return deliverDraft(&a.output, draft, output)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&output, "output", "o", "mission.yaml", "the `file` to create, or - to print")
	flags.UintVar(&options.Issue, "issue", 0, "the `number` of the issue to fix and comment on")
	flags.StringVar(&options.Branch, "branch", "", "the `name` of the branch to push (default agent/fix-ISSUE, or agent/work)")
	flags.StringVar(&options.Model.Profile, "model", "", "the `provider`, anthropic, openai or gemini (default: the one whose key is set)")
	flags.StringArrayVar(&options.Channels, "slack", nil, "a Slack `channel` to post to; may be repeated")
	return command
}

func deliverDraft(out *output, draft scaffold.Draft, path string) error {
	text := draft.Text
	if path != "-" {
		if err := createDraftFile(path, text); err != nil {
			return err
		}
		text = fmt.Sprintf("Wrote %s. Review it, and see what it allows with: egress-pep mission check %[1]s\n", safetext.Line(path))
	}
	for _, line := range draft.Skipped {
		out.notef("skipped %s", line)
	}
	if len(draft.Incomplete) > 0 {
		out.notef("commented out until you fill them in: %s", strings.Join(draft.Incomplete, ", "))
	}
	return out.print(draft, func(w io.Writer) { fmt.Fprint(w, text) })
}

func createDraftFile(path, text string) error {
	// O_EXCL also refuses a link, which the repository may have put there.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s exists already; name another file with -o, or print with -o -", safetext.Quote(path))
	}
	if err != nil {
		return usagef("%w; name another file with -o", err)
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
