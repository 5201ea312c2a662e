package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/doctor"
	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

type diagnosis struct {
	OK     bool             `json:"ok"`
	Checks []doctor.Finding `json:"checks"`
}

func (a *app) doctorCommand() *cobra.Command {
	var missionPath string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the state directory, the sandbox, the CA and the secrets",
		Long: `Check what the gateway needs on this machine, and say how to mend what is wrong.
It mints no token, prints no secret, and connects to nothing but a fleet's store.
The exit status is 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			out := diagnosis{Checks: append(a.examineSetUp(command.Context(), missionPath), doctor.Sandbox())}
			out.OK = !slices.ContainsFunc(out.Checks, func(f doctor.Finding) bool { return f.Status == doctor.Failed })
			return failUnless(out.OK, a.print(out, out.words))
		},
	}
	command.Flags().StringVarP(&missionPath, "mission", "m", "", "also check this Mission `file`, and the secrets that its profiles need")
	return command
}

func (a *app) examineSetUp(ctx context.Context, missionPath string) (findings []doctor.Finding) {
	loaded, _, configErr := a.local.Matrix()
	if configErr != nil {
		findings = append(findings, doctor.Failure("config", configErr, "correct the file"))
	} else {
		findings = append(findings, doctor.Passed("config", "%s", cmp.Or(loaded.Path, "none was named, so the defaults apply")))
	}
	stateDir, err := a.local.StateDir()
	if err != nil {
		findings = append(findings, doctor.Failure("state", err, "name a directory with --state-dir"))
	} else {
		findings = append(findings, doctor.State(ctx, stateDir))
	}
	if configErr != nil || err != nil {
		return append(findings, doctor.Finding{Check: "others", Status: doctor.Skipped,
			Detail: "the keys, the CA, the Mission and the secrets were not checked", Remedy: "mend the above, and run this again"})
	}
	findings = append(findings, doctor.Keys(loaded.KeysDir(stateDir)), doctor.CA(loaded, stateDir))
	findings = append(findings, doctor.Fleet(ctx, loaded, stateDir)...)
	var spec *mission.Spec
	var grants []*mission.Grant
	if missionPath != "" {
		var finding doctor.Finding
		if spec, finding = a.examineMission(missionPath); spec != nil {
			grants = spec.Grants
		}
		findings = append(findings, finding)
	}
	if workDir, err := os.Getwd(); err == nil {
		findings = append(findings, doctor.Origin(scaffold.OriginURLs(ctx, workDir), spec)...)
	}
	return append(findings, doctor.Secrets(ctx, loaded, grants)...)
}

func (a *app) examineMission(path string) (*mission.Spec, doctor.Finding) {
	const check = "mission"
	proposal, err := readProposal(a, path)
	if err != nil {
		return nil, doctor.Failure(check, err, "correct the file")
	}
	file, err := checkToRun(a, proposal)
	if err != nil {
		return nil, doctor.Failure(check, err, "correct the file")
	}
	if !file.Manifest.Allowed {
		return file.Spec, doctor.Finding{Check: check, Status: doctor.Failed, Detail: path + " would be refused", Remedy: file.Advice}
	}
	return file.Spec, doctor.Passed(check, "%s loads, and would be admitted", path)
}

func (d diagnosis) words(w io.Writer) {
	for _, f := range d.Checks {
		fmt.Fprintf(w, "%s\t%s\t%s\n", f.Status, safetext.Message(f.Check), safetext.OneLine(f.Detail))
		if f.Remedy != "" {
			fmt.Fprintf(w, "\t\tremedy: %s\n", safetext.OneLine(f.Remedy))
		}
	}
}
