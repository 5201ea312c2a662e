package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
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
			file, err := a.readMission(args[0], warnWithoutConfig)
			if err != nil {
				return err
			}
			request, err := a.buildRequest(&flags, args[1])
			if err != nil {
				return err
			}
			if host, _ := mission.ParseHost(request.URL.Hostname()); host == mission.InternalHost {
				return usagef("%s is the gateway itself, and needs no grant; give a URL outside", host)
			}
			out, err := a.explain(command.Context(), file, request, tainted)
			if err != nil {
				return err
			}
			if err := a.print(out, out.words); err != nil || out.Reason == "" {
				return err
			}
			return errReported
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&tainted, "tainted", false, "answer for a Mission that has already read untrusted content")
	return command
}

// explain puts the request to a real gateway on a scratch state directory, so its
// answer cannot drift from the request path's.
func (a *app) explain(ctx context.Context, file missionFile, request *http.Request, tainted bool) (out explanation, err error) {
	loaded, matrix, err := a.loadMatrix()
	if err != nil {
		return out, err
	}
	scratch, err := os.MkdirTemp("", "egress-pep-explain-")
	if err != nil {
		return out, err
	}
	defer os.RemoveAll(scratch)

	// A Mission that admission would refuse is still worth explaining while it is written.
	manifest := matrix.Admit(permits.Candidate(file.spec), loaded.Enforcement)
	if !manifest.Allowed {
		a.notef("warning: the Mission itself would be refused: %s", matrix.Advice(manifest))
	}
	options := loaded.AuthorityOptions(scratch, matrix, a.logger)
	options.Enforcement = registry.Off
	authority, err := permits.Open(ctx, options)
	if err != nil {
		return out, err
	}
	created, err := authority.Create(ctx, file.Proposal)
	if err == nil && tainted {
		_, err = authority.Taint(ctx, created.ID, "--tainted")
	}
	if err := errors.Join(err, authority.Close()); err != nil {
		return out, err
	}
	err = a.withGateway(ctx, pep.Options{StateDir: scratch}, func(gateway *pep.Gateway) error {
		ruling, err := gateway.Explain(ctx, created.ID, request)
		refusal, refused := errors.AsType[*mission.Refusal](err)
		if err != nil && !refused {
			return err
		}
		out = newExplanation(ruling, refusal)
		return nil
	})
	out.Admitted = manifest.Allowed
	return out, err
}

func newExplanation(ruling permits.Ruling, refusal *mission.Refusal) explanation {
	out := explanation{Decision: "deny", Write: ruling.Write, Legs: ruling.Legs}
	if ruling.Grant != nil {
		out.Grant, out.rules = ruling.Grant.Name, ruling.Grant.Describe()
	}
	switch {
	case refusal != nil:
		out.Reason, out.Detail = refusal.Reason, refusal.Detail
	case ruling.Approval != "":
		out.Reason, out.Detail = mission.ApprovalRequired, "it would be held for a person, because "+ruling.Approval
	case ruling.Write:
		out.Decision, out.Detail = "permit", "it is a write within the grant "+visible.Quote(out.Grant)
	default:
		out.Decision, out.Detail = "permit", "it is a read within the grant "+visible.Quote(out.Grant)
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
