package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// transition is a change to a Mission, as the Authority makes it and as a server is asked to.
type transition struct {
	open   opener
	local  func(authority *permits.Authority, ctx context.Context, id, actor string) (mission.Record, error)
	remote func(client *admin.Client, ctx context.Context, id string) (mission.Record, error)
}

func transitionCommand(a *app, name, short string, move transition) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeMissionID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return either(command.Context(), a, move.open,
				func(authority *permits.Authority, ctx context.Context) (mission.Record, error) {
					return move.local(authority, ctx, args[0], actor())
				},
				func(client *admin.Client, ctx context.Context) (mission.Record, error) {
					return move.remote(client, ctx, args[0])
				},
				printed(&a.output, printState))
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

func suspendCommand(a *app) *cobra.Command {
	return transitionCommand(a, "suspend", "Cut a Mission's traffic until it is resumed",
		transition{a.local.WithKillSwitch, (*permits.Authority).Suspend, (*admin.Client).Suspend})
}

func resumeCommand(a *app) *cobra.Command {
	return transitionCommand(a, "resume", "Admit a suspended Mission again",
		transition{a.local.WithAdmission, (*permits.Authority).Resume, (*admin.Client).Resume})
}

func completeCommand(a *app) *cobra.Command {
	return transitionCommand(a, "complete", "End a Mission whose work is done",
		transition{a.local.WithKillSwitch, (*permits.Authority).Complete, (*admin.Client).Complete})
}

func revokeCommand(a *app) *cobra.Command {
	var all bool
	command := transitionCommand(a, "revoke", "End a Mission and its descendants; returns once every gateway has stopped",
		transition{a.local.WithKillSwitch, (*permits.Authority).Revoke, (*admin.Client).Revoke})
	command.Use, command.Args = "revoke {ID | --all | --label KEY=VALUE | --subject USER | --state STATE}", cobra.MaximumNArgs(1)
	command.Flags().BoolVar(&all, "all", false, "revoke every Mission")
	var labels []string
	var selection permits.Selection
	command.Flags().StringArrayVar(&labels, "label", nil, "revoke the root Missions that have this label, as `KEY=VALUE`")
	command.Flags().StringVar(&selection.Subject, "subject", "", "revoke those that act for this `user`")
	command.Flags().StringVar((*string)(&selection.State), "state", "", "revoke those in this `state`: active or suspended")
	revokeOne := command.RunE
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if selection.Labels, err = mission.ParseLabels(labels); err != nil {
			return usage.Wrap(err)
		}
		selects := selection != permits.Selection{}
		switch flags := command.Flags(); {
		case flags.Changed("subject") != (selection.Subject != ""), flags.Changed("state") != (selection.State != ""):
			return usagef("--subject or --state is empty; give it a value, or leave it out")
		case (all || selects) == (len(args) == 1):
			return usagef("give one Mission's id, or --all, or select by --label, --subject or --state")
		case len(args) == 1:
			return revokeOne(command, args)
		}
		return either(command.Context(), a, a.local.WithKillSwitch,
			func(authority *permits.Authority, ctx context.Context) ([]mission.Record, error) {
				return authority.RevokeSelected(ctx, selection, actor())
			},
			func(client *admin.Client, ctx context.Context) ([]mission.Record, error) {
				if selects {
					return client.RevokeSelected(ctx, selection)
				}
				return client.RevokeAll(ctx)
			},
			printed(&a.output, func(w io.Writer, records []mission.Record) {
				for _, record := range records {
					printState(w, record)
				}
				fmt.Fprintln(w, map[bool]string{false: "No Mission is active.", true: "No such Mission is active."}[selects])
			}))
	}
	return command
}

func taintCommand(a *app) *cobra.Command {
	var reason string
	command := transitionCommand(a, "taint", "Tell the gateway that untrusted content has reached the agent", transition{
		a.local.WithKillSwitch,
		func(authority *permits.Authority, ctx context.Context, id, actor string) (mission.Record, error) {
			return authority.ReportTaint(ctx, id, reason, actor)
		},
		func(client *admin.Client, ctx context.Context, id string) (mission.Record, error) {
			return client.Taint(ctx, id, reason)
		},
	})
	command.Flags().StringVar(&reason, "reason", "", "what came in, for the approver and the log")
	return command
}

func trustCommand(a *app) *cobra.Command {
	var pairs []string
	eachPair := func(trust func(name, value string) (mission.Record, error)) (record mission.Record, err error) {
		for i := 0; err == nil && i < len(pairs); i++ {
			name, value, _ := strings.Cut(pairs[i], "=")
			record, err = trust(name, value)
		}
		return record, err
	}
	command := transitionCommand(a, "trust", "Vouch that a parameter's value is the user's own, so that it needs no approval", transition{
		a.local.WithAuthority,
		func(authority *permits.Authority, ctx context.Context, id, actor string) (mission.Record, error) {
			return eachPair(func(name, value string) (mission.Record, error) { return authority.Trust(ctx, id, name, value, actor) })
		},
		func(client *admin.Client, ctx context.Context, id string) (mission.Record, error) {
			return eachPair(func(name, value string) (mission.Record, error) { return client.Trust(ctx, id, name, value) })
		},
	})
	command.Use, command.Args = "trust ID NAME=VALUE...", cobra.MinimumNArgs(2)
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		pairs = args[1:]
		for _, pair := range pairs {
			if name, _, found := strings.Cut(pair, "="); !found || name == "" {
				return usagef("%s is not NAME=VALUE; write it as to=bob@example.com", safetext.Quote(pair))
			}
		}
		return nil
	}
	return command
}
