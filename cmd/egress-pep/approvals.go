package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/permits"
)

func approvalsCommand(a *app) *cobra.Command {
	return group("approvals", "Review requests that wait for a person",
		approvalsListCommand(a), approvalsShowCommand(a), approvalsWatchCommand(a),
		approveCommand(a), denyCommand(a),
	)
}

// inbox is the approvals of the state directory, or of a server.
type inbox interface {
	question.Inbox
	Approvals(ctx context.Context, all bool) ([]permits.Approval, error)
	Approval(ctx context.Context, id string) (question.View, error)
}

type localInbox struct{ question.Local }

func (l localInbox) Approvals(ctx context.Context, all bool) ([]permits.Approval, error) {
	return l.Authority.Approvals(ctx, all)
}

func (l localInbox) Approval(ctx context.Context, id string) (question.View, error) {
	return question.Load(ctx, l.Authority, id)
}

func withInbox(ctx context.Context, a *app, open opener, use func(inbox) error) error {
	if !a.server.given() {
		return open(ctx, func(authority *permits.Authority) error {
			return use(localInbox{question.Local{Authority: authority, Actor: actor()}})
		})
	}
	client, err := a.connect()
	if err != nil {
		return err
	}
	return use(client)
}

func approvalsListCommand(a *app) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the requests that wait",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withInbox(command.Context(), a, a.local.WithAuthority, func(box inbox) error {
				approvals, err := box.Approvals(command.Context(), all)
				if err != nil {
					return err
				}
				return a.print(approvals, func(w io.Writer) {
					fmt.Fprintln(w, "ID\tSTATE\tMISSION\tREQUEST\tNOW\tWHY")
					for _, p := range approvals {
						fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", p.ID, p.State, p.MissionID,
							strings.TrimSpace(p.Method+" "+p.Origin+safetext.Line(p.Path)+" "+p.Bound), question.Standing(p), safetext.OneLine(p.Why))
					}
				})
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "include those that were answered or have ended")
	return command
}

func approvalsShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show exactly what would be sent, where, and why you are asked",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApprovalID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return withInbox(command.Context(), a, a.local.WithAuthority, func(box inbox) error {
				view, err := box.Approval(command.Context(), args[0])
				if err != nil {
					return err
				}
				return printed(&a.output, question.Print)(view)
			})
		},
	}
}

func approveCommand(a *app) *cobra.Command {
	choice := question.Choice{Approves: true}
	command := answerCommand(a, "approve", "Let the request through, once or from now on", &choice, func(ctx context.Context, use func(*permits.Authority) error) error {
		switch {
		case !slices.Contains([]string{"once", "mission", "project"}, choice.Scope.For):
			return usagef("--for %s is no answer; use once, mission or project", safetext.Quote(choice.Scope.For))
		case choice.Scope.For == "once":
			return a.local.WithAuthority(ctx, use)
		}
		return a.local.WithAdmission(ctx, use)
	})
	command.Flags().StringVar(&choice.Scope.For, "for", "once", "for an ungranted request, also add its grant to the `mission`, or to every run in the project")
	command.Flags().BoolVar(&choice.Scope.WholeHost, "whole-host", false, "with --for, allow any read of the request's host")
	return command
}

func denyCommand(a *app) *cobra.Command {
	var choice question.Choice
	command := answerCommand(a, "deny", "Refuse the request", &choice, a.local.WithKillSwitch)
	command.Flags().BoolVar(&choice.Suspends, "suspend", false, "also suspend its root Mission")
	return command
}

func answerCommand(a *app, name, short string, choice *question.Choice, open opener) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApprovalID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return withInbox(command.Context(), a, open, func(box inbox) (err error) {
				view := question.View{Approval: permits.Approval{ID: args[0]}}
				if choice.Suspends {
					if view, err = box.Approval(command.Context(), args[0]); err != nil {
						return err
					}
				}
				approval, err := choice.Give(command.Context(), box, view)
				if err != nil {
					return err
				}
				return a.print(approval, func(w io.Writer) { printAnswer(w, approval, *choice) })
			})
		},
	}
}

func printAnswer(w io.Writer, approval permits.Approval, choice question.Choice) {
	fmt.Fprintf(w, "%s is %s\n", approval.ID, approval.State)
	switch {
	case approval.For != "":
		fmt.Fprintf(w, "Allowed for the %s: %s\n", approval.For, safetext.Line(approval.Granted))
	case choice.Approves && approval.NamesHost != "":
		fmt.Fprintf(w, "The Mission may now read %s without asking.\n", approval.NamesHost)
	case choice.Suspends:
		fmt.Fprintln(w, "Its Mission is suspended.")
	}
}

func completeApprovalID(a *app) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		// A failure only means that nothing is offered.
		_ = withInbox(command.Context(), a, a.local.WithAuthority, func(box inbox) error {
			approvals, err := box.Approvals(command.Context(), false)
			for _, approval := range approvals {
				ids = append(ids, cobra.CompletionWithDesc(approval.ID, approval.Method+" "+approval.Origin))
			}
			return err
		})
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
