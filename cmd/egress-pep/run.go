package main

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// placeholder stands in a variable that custody reads, for clients that will not
// start without one.
const placeholder = "egress-pep-holds-this-secret"

type runFlags struct {
	missionFile, expiresIn string
	allow, env, hide, show []string
	publish, hostPorts     []string
	quiet                  bool
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.missionFile, "mission", "m", "", "the Mission `file`")
	flags.StringArrayVar(&f.allow, "allow", nil, "grant reads of a `URL`, and accept the lethal trifecta")
	flags.StringVar(&f.expiresIn, "expires-in", "", "replace the Mission's expires_in with this `time`, such as 8h")
	flags.StringArrayVar(&f.env, "env", nil, "keep a variable that looks like a secret (`NAME`), or set one (NAME=VALUE)")
	flags.StringArrayVar(&f.hide, "hide", nil, "hide a `path` from the command")
	flags.StringArrayVar(&f.show, "show", nil, "show a `path` that is hidden by default")
	flags.StringArrayVar(&f.publish, "publish", nil, "let this machine's browser reach a `port` inside (PORT or HOSTPORT:PORT), unmediated")
	flags.StringArrayVar(&f.hostPorts, "host-port", nil, "grant connections to this `port` of this machine's localhost, and accept the lethal trifecta")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no summary")
}

// job is what one sandbox runs, and the Mission that it runs under.
type job struct {
	proposal admission.Checked
	argv     []string

	// The rest is set for an agent only.
	layout agent.Layout
	login  *login.Pins
	// placeholders names variables that get one, beside those that custody reads.
	placeholders []string
	// approved is the Mission as it compiled when the person saw it.
	approved *mission.Spec
	// quiet picks the refusals that the summary leaves out.
	quiet func(permits.Verdict) bool
	// namesAddr is what names resolve to, if not sandbox.GatewayAddr.
	namesAddr netip.Addr
	// drafted is set when there is no Mission file for the user to edit.
	drafted bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [--mission FILE] [--allow URL]... -- COMMAND [ARG]...",
		Short: "Run one command in a sandbox, under a Mission",
		Long: `Run one command in a sandbox whose only way out is a gateway under a Mission.
The Mission ends with the command, and the command with the Mission.
The exit status is the command's, or 125 if egress-pep itself fails.`,
		Example: `  egress-pep run --allow https://example.com -- curl https://example.com
  egress-pep run --config gateway.yaml --mission mission.yaml -- claude`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("there is no command to run; put it after --, as in: egress-pep run --mission mission.yaml -- curl URL")
			}
			proposal, err := a.runProposal(&f, args[0])
			if err != nil {
				return err
			}
			exit, err := a.run(command.Context(), &f, job{proposal: proposal, argv: args})
			if err == nil {
				exit.Mirror()
			}
			return err
		},
	}
	command.Flags().SetInterspersed(false)
	f.register(command.Flags())
	return command
}

func (a *app) run(ctx context.Context, f *runFlags, j job) (exit sandbox.Exit, err error) {
	tally := newTally(j.quiet)
	c := confinement{app: a, namesAddr: cmp.Or(j.namesAddr, sandbox.GatewayAddr), served: map[uint16]bool{sandbox.ProxyPort: true, dnsPort: true}}
	if c.published, err = a.openPublications(f.publish); err != nil {
		return exit, err
	}
	defer c.published.close()
	err = a.local.WithGateway(ctx, pep.Options{SharedFiles: true, HostPorts: true, Login: j.login, OnVerdict: tally.add}, func(gateway *pep.Gateway) error {
		created, err := j.proposal.Create(ctx, gateway.Authority())
		if err != nil {
			return err
		}
		a.warnOf(created)
		c.gateway, c.missionID = gateway, created.ID
		endWatch, err := a.watchProject(ctx, j)
		if err != nil {
			return errors.Join(err, c.finish(ctx))
		}
		exit, err = c.run(ctx, f, j)
		return errors.Join(err, c.finish(ctx), endWatch())
	})
	for _, path := range c.secretFiles.replaced() {
		a.notef("warning: %s was replaced during the run, so the command could read it; keep it in a directory of its own, which is hidden whole", path)
	}
	if err == nil && !f.quiet {
		a.printSummary(tally.summary(c.ending, c.killed, c.removedEnv), j.drafted)
	}
	return exit, err
}
