package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/runner"
	"github.com/egress-pep/egress-pep/permits"
)

type runFlags struct {
	runner.Options
	quiet bool
}

func (f *runFlags) registerForAnySandbox(flags *pflag.FlagSet) {
	flags.StringVarP(&f.MissionFile, "mission", "m", "", "the Mission `file`")
	flags.StringArrayVar(&f.Allow, "allow", nil, "grant reads of a `URL`, and accept the lethal trifecta")
	flags.StringVar(&f.ExpiresIn, "expires-in", "", "replace the Mission's expires_in with this `time`, such as 8h")
	flags.StringArrayVar(&f.Env, "env", nil, "keep a variable that looks like a secret (`NAME`), or set one (NAME=VALUE)")
	flags.BoolVar(&f.AcceptLockfiles, "accept-lockfiles", false, "allow packages that the Mission's lockfiles gained during an earlier run")
	flags.StringArrayVar(&f.Publish, "publish", nil, "let this machine's browser reach a `port` inside (PORT or HOSTPORT:PORT), unmediated")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no summary")
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	f.registerForAnySandbox(flags)
	flags.StringVar(&f.Image, "image", "", "run the command in a container of this `image`, as macOS needs")
	flags.StringVar(&f.Engine, "engine", "", "the `program` for --image: docker or podman (default: the first that is installed)")
	flags.StringArrayVar(&f.Hide, "hide", nil, "hide a `path` from the command; it may be a glob, such as '**/.env'")
	flags.Func("workspace", "confine files, with the project in this `mode`: live, copy or read_only; shared confines none", func(mode string) error {
		// A script's unset variable must not leave files shared.
		if f.Workspace = mode; mode == "" {
			return errors.New("use live, copy or read_only, or shared to confine no file")
		}
		return nil
	})
	flags.StringArrayVar(&f.Read, "read", nil, "confine files, and let the command read this `path` too")
	flags.StringArrayVar(&f.Write, "write", nil, "confine files, and let the command change this `path` too")
	flags.BoolVar(&f.Fresh, "fresh", false, "start without the home directory and the copy that earlier runs left, and so without their taint")
	flags.StringArrayVar(&f.Show, "show", nil, "show a `path` that is hidden by default")
	flags.StringArrayVar(&f.HostPorts, "host-port", nil, "grant connections to this `port` of this machine's localhost, and accept the lethal trifecta")
}

func (f *runFlags) runner(a *app) *runner.Runner {
	return &runner.Runner{Options: f.Options, Setup: a.local, Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr, Terse: a.json}
}

// conclude prints the summary, and ends this process as the command ended.
func (f *runFlags) conclude(ctx context.Context, a *app, result runner.Result, drafted bool) {
	if !f.quiet {
		printSummary(&a.output, result.Summary, drafted)
	}
	if !a.json {
		printFiles(&a.output, result, f.quiet)
		if result.Summary.Changes != nil {
			offerChanges(ctx, a, result.Summary.Changes, result.Slot, f.quiet)
		}
	}
	result.Exit.Mirror()
}

// start takes the first words of a default Mission's goal.
func (f *runFlags) start(ctx context.Context, a *app, verb string, args []string, run func(*runner.Runner, context.Context, permits.Proposal, []string) (runner.Result, error)) (err error) {
	proposal := permits.Proposal{Approver: actor(), File: fmt.Appendf(nil, "goal: %q\n", verb+" "+safetext.Short(filepath.Base(args[0])))}
	if f.MissionFile != "" {
		if proposal, err = readProposal(a, f.MissionFile); err != nil {
			return err
		}
	}
	result, err := run(f.runner(a), ctx, proposal, args)
	if err == nil {
		f.conclude(ctx, a, result, false)
	}
	return err
}

func runCommand(a *app) *cobra.Command {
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
			return f.start(command.Context(), a, "Run", args, (*runner.Runner).Run)
		},
	}
	command.Flags().SetInterspersed(false)
	f.register(command.Flags())
	return command
}

func wakeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: runner.WakeCommand + " ID", Short: "Continue the calling run once its Mission has ended", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			parent := os.Getppid()
			return a.local.WithKillSwitch(command.Context(), func(authority *permits.Authority) error {
				runner.Wake(command.Context(), authority, parent, args[0])
				return nil
			})
		},
	}
}

// printFiles names what the user should look at before they go on, even under --quiet.
func printFiles(out *output, result runner.Result, quiet bool) {
	if !quiet && result.Exit.Code != 0 && !result.Summary.Killed && result.About != "" {
		out.notef("in case a file was missing or read-only:\n  %s", strings.ReplaceAll(strings.TrimSpace(result.About), "\n", "\n  "))
	}
	if len(result.Summary.Autorun) > 0 {
		out.notef("warning: these appeared or changed during the run, and other tools act on them by themselves; look at them before you use git, an editor or an agent here:")
	}
	for _, found := range result.Summary.Autorun {
		fmt.Fprintf(out.stderr, "  %s: %s\n", safetext.Line(found.Path), found.Kind)
	}
}

const maxPrintedRows = 12

// printSummary writes to standard error, since standard output is the command's.
