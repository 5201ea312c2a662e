package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

type (
	opener     func(context.Context, func(*permits.Authority) error) error
	transition func(authority *permits.Authority, ctx context.Context, id, actor string) (mission.Record, error)
)

func (a *app) transitionCommand(name, short string, open opener, move transition) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeMissionID,
		RunE: func(command *cobra.Command, args []string) error {
			return open(command.Context(), func(authority *permits.Authority) error {
				record, err := move(authority, command.Context(), args[0], actor())
				if err != nil {
					return err
				}
				return a.print(record, func(w io.Writer) { printState(w, record) })
			})
		},
	}
}

func printState(w io.Writer, r mission.Record) {
	if r.Tainted && !r.State.Ended() {
		fmt.Fprintf(w, "%s is %s, and tainted\n", r.ID, r.State)
	} else {
		fmt.Fprintf(w, "%s is %s\n", r.ID, r.State)
	}
}

func (a *app) suspendCommand() *cobra.Command {
	return a.transitionCommand("suspend", "Cut a Mission's traffic until it is resumed", a.withKillSwitch, (*permits.Authority).Suspend)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.transitionCommand("resume", "Admit a suspended Mission again", a.withAdmission, (*permits.Authority).Resume)
}

func (a *app) completeCommand() *cobra.Command {
	return a.transitionCommand("complete", "End a Mission whose work is done", a.withKillSwitch, (*permits.Authority).Complete)
}

func (a *app) revokeCommand() *cobra.Command {
	var all bool
	command := a.transitionCommand("revoke", "End a Mission and its descendants; returns once every gateway has stopped", a.withKillSwitch, (*permits.Authority).Revoke)
	command.Use, command.Args = "revoke {ID | --all}", cobra.MaximumNArgs(1)
	command.Flags().BoolVar(&all, "all", false, "revoke every Mission")
	revokeOne := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if all == (len(args) == 1) {
			return usagef("give one Mission's id, or --all")
		}
		if !all {
			return revokeOne(command, args)
		}
		return a.withKillSwitch(command.Context(), func(authority *permits.Authority) error {
			records, err := authority.RevokeAll(command.Context(), actor())
			if err != nil {
				return err
			}
			return a.print(records, func(w io.Writer) {
				for _, record := range records {
					printState(w, record)
				}
				fmt.Fprintln(w, "No Mission is active.")
			})
		})
	}
	return command
}

func (a *app) taintCommand() *cobra.Command {
	var reason string
	command := a.transitionCommand("taint", "Tell the gateway that untrusted content has reached the agent", a.withKillSwitch,
		func(authority *permits.Authority, ctx context.Context, id, actor string) (mission.Record, error) {
			if reason == "" {
				reason = "the harness, as " + actor + " reported"
			}
			return authority.Taint(ctx, id, visible.Line(reason))
		})
	command.Flags().StringVar(&reason, "reason", "", "what came in, for the approver and the log")
	return command
}

func (a *app) trustCommand() *cobra.Command {
	var pairs []string
	command := a.transitionCommand("trust", "Vouch that a parameter's value is the user's own, so that it needs no approval", a.withAuthority,
		func(authority *permits.Authority, ctx context.Context, id, actor string) (record mission.Record, err error) {
			for i := 0; err == nil && i < len(pairs); i++ {
				name, value, _ := strings.Cut(pairs[i], "=")
				record, err = authority.Trust(ctx, id, name, value, actor)
			}
			return record, err
		})
	command.Use, command.Args = "trust ID NAME=VALUE...", cobra.MinimumNArgs(2)
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		pairs = args[1:]
		for _, pair := range pairs {
			if name, _, found := strings.Cut(pair, "="); !found || name == "" {
				return usagef("%s is not NAME=VALUE; write it as to=bob@example.com", visible.Quote(pair))
			}
		}
		return nil
	}
	return command
}
