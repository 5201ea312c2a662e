package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/params"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) approvalsCommand() *cobra.Command {
	return group("approvals", "Review requests that wait for a person",
		a.approvalsListCommand(), a.approvalsShowCommand(), a.approvalsWatchCommand(),
		a.answerCommand("approve", "Let the request through, once", a.withAuthority, (*permits.Authority).Approve),
		a.answerCommand("deny", "Refuse the request", a.withKillSwitch, (*permits.Authority).Deny),
	)
}

func (a *app) approvalsListCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the requests that wait",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withAuthority(command.Context(), func(authority *permits.Authority) error {
				approvals, err := authority.Approvals(command.Context(), all)
				if err != nil {
					return err
				}
				return a.print(approvals, func(w io.Writer) {
					fmt.Fprintln(w, "ID\tSTATE\tMISSION\tREQUEST\tWHY")
					for _, p := range approvals {
						fmt.Fprintf(w, "%s\t%s\t%s\t%s %s\t%s\n", p.ID, p.State, p.MissionID, p.Method, p.Origin, oneLine(p.Why))
					}
				})
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "include those that were answered or have ended")
	return command
}

func (a *app) approvalsShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show exactly what would be sent, where, and why you are asked",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeApprovalID,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withAuthority(command.Context(), func(authority *permits.Authority) error {
				view, err := loadApprovalView(command.Context(), authority, args[0])
				if err != nil {
					return err
				}
				return a.print(view, view.words)
			})
		},
	}
}

type answer func(authority *permits.Authority, ctx context.Context, id, actor string) (permits.Approval, error)

func (a *app) answerCommand(name, short string, open opener, give answer) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeApprovalID,
		RunE: func(command *cobra.Command, args []string) error {
			return open(command.Context(), func(authority *permits.Authority) error {
				approval, err := give(authority, command.Context(), args[0], actor())
				if err != nil {
					return err
				}
				return a.print(approval, func(w io.Writer) { fmt.Fprintf(w, "%s is %s\n", approval.ID, approval.State) })
			})
		},
	}
}

func (a *app) completeApprovalID(command *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	// A failure only means that nothing is offered.
	_ = a.withAuthority(command.Context(), func(authority *permits.Authority) error {
		approvals, err := authority.Approvals(command.Context(), false)
		for _, approval := range approvals {
			ids = append(ids, cobra.CompletionWithDesc(approval.ID, approval.Method+" "+approval.Origin))
		}
		return err
	})
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// approvalView is an approval with its request, while it has one.
type approvalView struct {
	permits.Approval
	// RootID and Goal are those of the root Mission, since an agent may have written a child's.
	RootID     string              `json:"root_id"`
	Goal       string              `json:"goal"`
	URL        string              `json:"url,omitempty"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Parameters []parameterView     `json:"parameters,omitempty"`
	// Body is set for UTF-8, and BodyBase64 for anything else.
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
}

type parameterView struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func loadApprovalView(ctx context.Context, authority *permits.Authority, id string) (*approvalView, error) {
	approval, held, err := authority.Approval(ctx, id)
	if err != nil {
		return nil, err
	}
	record, err := authority.Mission(ctx, approval.MissionID)
	for err == nil && record.Parent != "" {
		record, err = authority.Mission(ctx, record.Parent)
	}
	view := &approvalView{Approval: approval, RootID: record.ID, Goal: record.Goal}
	if held == nil {
		return view, err
	}
	if view.URL, view.Headers = held.URL, held.Header; utf8.Valid(held.Body) {
		view.Body = string(held.Body)
	} else {
		view.BodyBase64 = held.Body
	}
	// The parameters only help the reader: what does not parse is still shown whole.
	_, query, _ := strings.Cut(held.URL, "?")
	parsed, parseErr := params.Parse(query, held.Header, held.Body)
	if parseErr != nil {
		parsed, _ = params.Parse(query, nil, nil)
	}
	for _, param := range parsed {
		view.addParameter(param.Name, param.Value)
	}
	return view, err
}

func (v *approvalView) addParameter(name string, value mission.Value) {
	if value.Kind == mission.File {
		value.Text = fmt.Sprintf("(a file of %s)", visible.Count(int64(value.Size), "byte"))
	}
	if value.Kind != mission.List && value.Kind != mission.Object {
		v.Parameters = append(v.Parameters, parameterView{name, value.Text})
	}
	for i, item := range value.Items {
		v.addParameter(fmt.Sprintf("%s[%d]", name, i), item)
	}
	for _, member := range value.Members {
		v.addParameter(name+"."+member.Name, member.Value)
	}
}

// words puts the agent's text behind a bar, and repeats the destination after it,
// so that a long body can neither imitate this page nor push the facts off screen.
func (v *approvalView) words(w io.Writer) {
	fmt.Fprintf(w, "Approval %s is %s.\nMission %s: %s\n", v.ID, v.State, v.RootID, visible.Short(v.Goal))
	if v.MissionID != v.RootID {
		fmt.Fprintf(w, "The request is from its sub-agent %s.\n", v.MissionID)
	}
	if v.URL == "" {
		fmt.Fprintf(w, "It was for %s %s. The request's content has been deleted.\n", v.Method, v.Origin)
		return
	}
	fmt.Fprintf(w, "\nRequest:\n  | %s %s\n", v.Method, visible.Line(v.URL))
	for _, name := range slices.Sorted(maps.Keys(v.Headers)) {
		for _, value := range v.Headers[name] {
			fmt.Fprintf(w, "  | %s: %s\n", visible.Line(name), visible.Line(value))
		}
	}
	if body := v.Body + string(v.BodyBase64); body != "" {
		fmt.Fprintf(w, "\nBody, %s, with hidden characters and backslashes escaped:\n", visible.Count(int64(len(body)), "byte"))
		for line := range strings.Lines(body) {
			fmt.Fprintf(w, "  | %s\n", visible.Line(line))
		}
	}
	if len(v.Parameters) > 0 {
		fmt.Fprintln(w, "\nParameters:")
	}
	for _, p := range v.Parameters {
		fmt.Fprintf(w, "  | %s = %s\n", visible.Line(p.Name), visible.Line(p.Value))
	}
	target, _, _ := strings.Cut(v.URL, "?")
	fmt.Fprintf(w, "\nTo:\t%s %s\nWith:\t%s and %s, all shown above\n", v.Method, visible.Short(target),
		visible.Count(int64(len(v.Parameters)), "parameter"), visible.Count(int64(len(v.Body)+len(v.BodyBase64)), "body byte"))
	fmt.Fprintf(w, "Grant:\t%s\nWhy:\t%s\n", v.Grant, oneLine(v.Why))
	if v.NamesHost != "" {
		fmt.Fprintf(w, "Note:\tapproving also lets the Mission's later reads of %s pass without asking\n", v.NamesHost)
	}
	fmt.Fprintf(w, "Open:\tfor %s more\n", visible.Duration(time.Until(v.ExpiresAt).Round(time.Second)))
}
