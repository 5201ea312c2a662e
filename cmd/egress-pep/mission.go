package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

func missionCommand(a *app) *cobra.Command {
	return group("mission", "Create, inspect and end Missions",
		initCommand(a), createCommand(a), checkCommand(a), listCommand(a), showCommand(a),
		suspendCommand(a), resumeCommand(a), revokeCommand(a), completeCommand(a), heartbeatCommand(a), replaceCommand(a),
		taintCommand(a), trustCommand(a),
		suggestCommand(a), a.testCommand(),
	)
}

// readProposal reads a Mission file that the person at the keyboard approves.
func readProposal(a *app, path string) (permits.Proposal, error) {
	content, err := a.readFile(path)
	return permits.Proposal{FileName: path, File: content, Dir: filepath.Dir(path), Approver: actor()}, err
}

// besideGateway is the policy of a command that may lack the config which the gateway has.
func besideGateway(out *output, loaded *config.Config) admission.Policy {
	return admission.Policy{Config: loaded, OnUnknownCredentials: func() {
		out.notef("warning: no config was given, so the Mission's credentials are not checked")
	}}
}

// checkMission checks a file for a command that creates nothing. It also returns the matrix that it went by.
func checkMission(a *app, path string) (admission.Checked, *registry.Matrix, error) {
	loaded, matrix, err := a.local.Matrix()
	if err != nil {
		return admission.Checked{}, nil, err
	}
	proposal, err := readProposal(a, path)
	if err != nil {
		return admission.Checked{}, nil, err
	}
	checked, err := besideGateway(&a.output, loaded).Check(proposal, matrix)
	return checked, matrix, err
}

func completeMissionID(a *app) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		// A failure only means that nothing is offered.
		_ = withMissions(command.Context(), a, func(records []mission.Record) error {
			for _, r := range records {
				if !r.State.Ended() {
					ids = append(ids, cobra.CompletionWithDesc(r.ID, string(r.State)))
				}
			}
			return nil
		})
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
