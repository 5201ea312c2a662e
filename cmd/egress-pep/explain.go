package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

type explanation struct {
	// Decision is "permit" or "deny".
	Decision string         `json:"decision"`
	Reason   mission.Reason `json:"reason"`
	Detail   string         `json:"detail"`
	Grant    string         `json:"grant,omitempty"`
	Write    bool           `json:"write"`
	Legs     mission.Legs   `json:"legs"`
	// Admitted is false if the Mission itself would be refused.
	Admitted bool `json:"admitted"`

	// Answered is set when the gateway would respond by itself.
	Answered bool `json:"answered,omitempty"`

	rules []string
}

func (a *app) explainCommand() *cobra.Command {
	var flags requestFlags
	var tainted bool
	command := &cobra.Command{
		Use:   "explain FILE URL",
		Short: "Say what a Mission file would decide for a request, and why, without sending it",
		Long: `Say what a new Mission made from FILE would decide for a request. Nothing is sent,
and the state directory is not touched. The exit status is 1 for deny.`,
		Example: `  egress-pep explain mission.yaml https://chat.example.com/api/notify -d group=all -d text=hi`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			file, matrix, err := checkMission(a, args[0])
			if err != nil {
				return err
			}
			request, err := a.buildRequest(&flags, args[1])
			if err != nil {
				return err
			}
			if err := checkOutside(request); err != nil {
				return err
			}
			var out explanation
			err = a.withRehearsal(command.Context(), file, matrix, func(r *rehearsal) (err error) {
				out, err = r.explain(command.Context(), request, tainted)
				return err
			})
			if err != nil {
				return err
			}
			if out.Reason == "" && !out.Answered && a.local.Loaded().DecisionPoint != nil {
				out.Detail += ", if the outside decision point agrees, which was not asked"
			}
			return failUnless(out.Reason == "", a.print(out, out.words))
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&tainted, "tainted", false, "answer for a Mission that has already read untrusted content")
	return command
}

func checkOutside(request *http.Request) error {
	if host, _ := mission.ParseHost(request.URL.Hostname()); host == mission.InternalHost {
		return usagef("%s is the gateway itself, and needs no grant; give a URL outside", host)
	}
	return nil
}

func newExplanation(ruling permits.Ruling, refusal *mission.Refusal) explanation {
	out := explanation{Decision: "deny", Write: ruling.Write, Legs: ruling.Legs, Answered: ruling.Answer != nil}
	if ruling.Grant != nil {
		out.Grant, out.rules = ruling.Grant.Name, ruling.Grant.Describe()
	}
	switch {
	case refusal != nil:
		out.Reason, out.Detail = refusal.Reason, refusal.Detail
	case ruling.Answer != nil:
		out.Decision, out.Detail = "permit", fmt.Sprintf("the gateway would answer it with the status %d, and send nothing, under the grant %s", ruling.Answer.Status, safetext.Quote(out.Grant))
	case ruling.Approval != "":
		out.Reason, out.Detail = mission.ApprovalRequired, "it would be held for a person, because "+ruling.Approval
	case ruling.Write:
		out.Decision, out.Detail = "permit", "it is a write within the grant "+safetext.Quote(out.Grant)
	default:
		out.Decision, out.Detail = "permit", "it is a read within the grant "+safetext.Quote(out.Grant)
	}
	return out
}

func (e explanation) words(w io.Writer) {
	if e.Reason == "" {
		fmt.Fprintf(w, "permit: %s\n", e.Detail)
	} else {
		fmt.Fprintf(w, "deny (%s): %s\n", e.Reason, e.Detail)
	}
	if e.rules != nil {
		fmt.Fprintf(w, "  %s\n", strings.Join(e.rules, "\n      "))
	}
}
