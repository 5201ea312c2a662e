package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/permits"
)

func approvalsCommand(a *app) *cobra.Command {
	return group("approvals", "Review requests that wait for a person",
		approvalsListCommand(a), approvalsShowCommand(a), approvalsWatchCommand(a),
		answerCommand(a, "approve", "Let the request through, once", a.local.WithAuthority, inbox.Approve),
		answerCommand(a, "deny", "Refuse the request", a.local.WithKillSwitch, inbox.Deny),
	)
}

// inbox is the approvals of the state directory, or of a server.
type inbox interface {
	Approvals(ctx context.Context, all bool) ([]permits.Approval, error)
	Approval(ctx context.Context, id string) (admin.ApprovalView, error)
	Approve(ctx context.Context, id string) (permits.Approval, error)
	Deny(ctx context.Context, id string) (permits.Approval, error)
}

type localInbox struct{ *permits.Authority }

func (l localInbox) Approval(ctx context.Context, id string) (admin.ApprovalView, error) {
	return admin.LoadApproval(ctx, l.Authority, id)
}

func (l localInbox) Approve(ctx context.Context, id string) (permits.Approval, error) {
	return l.Authority.Approve(ctx, id, actor())
}

func (l localInbox) Deny(ctx context.Context, id string) (permits.Approval, error) {
	return l.Authority.Deny(ctx, id, actor())
}

func withInbox(ctx context.Context, a *app, open opener, use func(inbox) error) error {
	if !a.server.given() {
		return open(ctx, func(authority *permits.Authority) error { return use(localInbox{authority}) })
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
					fmt.Fprintln(w, "ID\tSTATE\tMISSION\tREQUEST\tWHY")
					for _, p := range approvals {
						fmt.Fprintf(w, "%s\t%s\t%s\t%s %s\t%s\n", p.ID, p.State, p.MissionID, p.Method, p.Origin, safetext.OneLine(p.Why))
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
				return printed(&a.output, printApproval)(view)
			})
		},
	}
}

type answer func(box inbox, ctx context.Context, id string) (permits.Approval, error)

func answerCommand(a *app, name, short string, open opener, give answer) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeApprovalID(a),
		RunE: func(command *cobra.Command, args []string) error {
			return withInbox(command.Context(), a, open, func(box inbox) error {
				approval, err := give(box, command.Context(), args[0])
				if err != nil {
					return err
				}
				return a.print(approval, func(w io.Writer) { fmt.Fprintf(w, "%s is %s\n", approval.ID, approval.State) })
			})
		},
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

// printApproval puts the agent's text behind a bar, and repeats the destination after it,
// so that a long body can neither imitate this page nor push the facts off screen.
func printApproval(w io.Writer, v admin.ApprovalView) {
	fmt.Fprintf(w, "Approval %s is %s.\nMission %s: %s\n", v.ID, v.State, v.RootID, safetext.Short(v.Goal))
	if v.MissionID != v.RootID {
		fmt.Fprintf(w, "The request is from its sub-agent %s.\n", v.MissionID)
	}
	if v.URL == "" {
		fmt.Fprintf(w, "It was for %s %s. The request's content has been deleted.\n", v.Method, v.Origin)
		return
	}
	fmt.Fprintf(w, "\nRequest:\n  | %s %s\n", v.Method, safetext.Line(v.URL))
	for _, name := range slices.Sorted(maps.Keys(v.Headers)) {
		for _, value := range v.Headers[name] {
			fmt.Fprintf(w, "  | %s: %s\n", safetext.Line(name), safetext.Line(value))
		}
	}
	if body := v.Body + string(v.BodyBase64); body != "" {
		fmt.Fprintf(w, "\nBody, %s, with hidden characters and backslashes escaped:\n", safetext.Count(int64(len(body)), "byte"))
		for line := range strings.Lines(body) {
			fmt.Fprintf(w, "  | %s\n", safetext.Line(line))
		}
	}
	if len(v.Parameters) > 0 {
		fmt.Fprintln(w, "\nParameters:")
	}
	for _, p := range v.Parameters {
		fmt.Fprintf(w, "  | %s = %s\n", safetext.Line(p.Name), safetext.Line(p.Value))
	}
	target, _, _ := strings.Cut(v.URL, "?")
	fmt.Fprintf(w, "\nTo:\t%s %s\nWith:\t%s and %s, all shown above\n", v.Method, safetext.Short(target),
		safetext.Count(int64(len(v.Parameters)), "parameter"), safetext.Count(int64(len(v.Body)+len(v.BodyBase64)), "body byte"))
	fmt.Fprintf(w, "Grant:\t%s\nWhy:\t%s\n", v.Grant, safetext.OneLine(v.Why))
	if v.NamesHost != "" {
		fmt.Fprintf(w, "Note:\tapproving also lets the Mission's later reads of %s pass without asking\n", v.NamesHost)
	}
	fmt.Fprintf(w, "Open:\tfor %s more\n", safetext.Duration(time.Until(v.ExpiresAt).Round(time.Second)))
}
