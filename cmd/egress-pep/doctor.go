package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/doctor"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/permits"
)

type diagnosis struct {
	OK     bool             `json:"ok"`
	Checks []doctor.Finding `json:"checks"`
}

func doctorCommand(a *app) *cobra.Command {
	var missionPath string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the state directory, the sandbox, the CA and the secrets",
		Long: `Check what the gateway needs on this machine, and say how to mend what is wrong.
It mints no token, prints no secret, and connects to nothing but a fleet's store.
The exit status is 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var readMission func() (permits.Proposal, error)
			if missionPath != "" {
				readMission = func() (permits.Proposal, error) { return readProposal(a, missionPath) }
			}
			out := diagnosis{Checks: doctor.Examine(command.Context(), a.local, readMission)}
			out.OK = !slices.ContainsFunc(out.Checks, func(f doctor.Finding) bool { return f.Status == doctor.Failed })
			return failUnless(out.OK, a.print(out, out.words))
		},
	}
	command.Flags().StringVarP(&missionPath, "mission", "m", "", "also check this Mission `file`, and the secrets that its profiles need")
	return command
}

func (d diagnosis) words(w io.Writer) {
	for _, f := range d.Checks {
		fmt.Fprintf(w, "%s\t%s\t%s\n", f.Status, safetext.Message(f.Check), safetext.OneLine(f.Detail))
		if f.Remedy != "" {
			fmt.Fprintf(w, "\t\tremedy: %s\n", safetext.OneLine(f.Remedy))
		}
	}
}
