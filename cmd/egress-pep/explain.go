package main

import (
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/explain"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/mission"
)

func (a *app) explainCommand() *cobra.Command {
	var flags requestFlags
	var history explain.History
	var captured []string
	command := &cobra.Command{
		Use:   "explain FILE URL",
		Short: "Say what a Mission file would decide for a request, and why, without sending it",
		Long: `Say what a new Mission made from FILE would decide for a request, and the plan that the
gateway would then follow. Nothing is sent, and no secret or state directory is needed.
The exit status is 1 for deny.`,
		Example: `  egress-pep explain mission.yaml https://chat.example.com/api/notify -d group=all -d text=hi`,
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			explainer, _, err := newExplainer(a, args[0])
			if err != nil {
				return err
			}
			request, err := a.buildRequest(&flags, args[1])
			if err != nil {
				return err
			}
			if err := checkNotInternal(request); err != nil {
				return err
			}
			for _, pair := range captured {
				name, value, found := strings.Cut(pair, "=")
				if !found {
					return usagef("--captured takes NAME=VALUE, as in --captured contacts=bob@example.com")
				}
				history.Captured = append(history.Captured, explain.Captured{Name: name, Values: []string{value}})
			}
			out, err := explainer.Explain(request, history)
			if err != nil {
				return err
			}
			return failUnless(out.Reason == "", a.print(out, out.Print))
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&history.Tainted, "tainted", false, "answer for a Mission that has already read untrusted content")
	command.Flags().StringArrayVar(&captured, "captured", nil, "answer for a Mission that has captured `NAME=VALUE` (repeatable)")
	return command
}

func checkNotInternal(request *http.Request) error {
	if host, _ := mission.ParseHost(request.URL.Hostname()); host == mission.InternalHost {
		return usagef("%s is the gateway itself, and needs no grant; give a URL outside", host)
	}
	return nil
}

// newExplainer warns of a Mission that admission would refuse.
func newExplainer(a *app, path string) (*explain.Explainer, admission.Checked, error) {
	file, matrix, err := checkMission(a, path)
	if err != nil {
		return nil, file, err
	}
	if !file.Manifest.Allowed {
		a.notef("warning: the Mission itself would be refused: %s", file.Advice)
	}
	explainer, err := explain.New(a.local.Loaded(), matrix, file.Spec)
	return explainer, file, err
}
