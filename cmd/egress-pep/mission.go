package main

import (
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) missionCommand() *cobra.Command {
	return group("mission", "Create, inspect and end Missions",
		a.initCommand(), a.createCommand(), a.checkCommand(), a.listCommand(), a.showCommand(),
		a.suspendCommand(), a.resumeCommand(), a.revokeCommand(), a.completeCommand(), a.replaceCommand(),
		a.taintCommand(), a.trustCommand(),
		a.suggestCommand(), a.testCommand(),
	)
}

type missionFile struct {
	permits.Proposal
	spec *mission.Spec
}

type credentialPolicy int

const (
	refuseUnknownCredentials credentialPolicy = iota
	// warnWithoutConfig is for commands that are not the gateway, which may have a
	// config that they were not given.
	warnWithoutConfig
)

func (a *app) readMission(path string, policy credentialPolicy) (file missionFile, err error) {
	if _, err := a.loadConfig(); err != nil {
		return file, err
	}
	content, err := a.readFile(path)
	if err != nil {
		return file, err
	}
	return a.compileMission(permits.Proposal{FileName: path, File: content, Dir: filepath.Dir(path), Approver: actor()}, policy)
}

// compileMission needs the config to be loaded.
func (a *app) compileMission(proposal permits.Proposal, policy credentialPolicy) (missionFile, error) {
	file, loaded, path := missionFile{Proposal: proposal}, a.config, proposal.FileName
	// Whatever admits the Mission reports the matrix's warnings.
	matrix, err := loaded.Matrix(zap.NewNop())
	if err != nil {
		return file, err
	}
	if file.spec, _, err = loaded.Profiles.Compile(path, file.File, file.Dir, matrix); err != nil {
		return file, err
	}
	err = loaded.CheckCredentials(path, file.spec)
	if err != nil && policy == warnWithoutConfig && loaded.Path == "" {
		a.notef("warning: no config was given, so the Mission's credentials are not checked")
		return file, nil
	}
	return file, err
}

func (a *app) completeMissionID(command *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// A failure only means that nothing is offered.
	_ = a.withMissions(command.Context(), func(records []mission.Record) error {
		for _, r := range records {
			if !r.State.Ended() {
				ids = append(ids, cobra.CompletionWithDesc(r.ID, string(r.State)))
			}
		}
		return nil
	})
	return ids, cobra.ShellCompDirectiveNoFileComp
}
