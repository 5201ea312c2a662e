// Command egress-pep is a gateway that confines an AI agent's network traffic to
// what a person approved in a Mission.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	exitRefused = 1
	exitUsage   = 2
	// exitRunFailed keeps run's own failures apart from its command's statuses.
	exitRunFailed = 125
)

// errReported fails a command that has already printed why.
var errReported = errors.New("refused")

// failUnless fails a check whose findings have been printed.
func failUnless(passed bool, printErr error) error {
	if printErr == nil && !passed {
		return errReported
	}
	return printErr
}

func usagef(format string, args ...any) error { return usage.Errorf(format, args...) }

func main() {
	sandbox.Init()
	// net/http logs an upstream's stray bytes here, which may echo a credential.
	log.SetOutput(io.Discard)
	a := &app{output: output{stdout: os.Stdout, stderr: os.Stderr}, stdin: os.Stdin}
	a.local = &local.Setup{Notef: a.notef}
	var global globalFlags
	if command, err := rootCommand(a, &global).ExecuteContextC(context.Background()); err != nil {
		os.Exit(fail(&a.output, command, global.accepted, err))
	}
}

// globalFlags are those that only the root command reads.
type globalFlags struct {
	logLevel string
	// accepted is set once the command line has been parsed.
	accepted bool
}

func rootCommand(a *app, global *globalFlags) *cobra.Command {
	root := &cobra.Command{
		Use:   "egress-pep",
		Short: "Confine an AI agent's network traffic to an approved Mission",
		Long: `Confine an AI agent's network traffic to an approved Mission.

See it work:     egress-pep demo
Fix an issue:    egress-pep agent claude --issue 42
Confine a tool:  egress-pep run --allow https://example.com -- curl https://example.com`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, args []string) (err error) {
			// run and agent pass Ctrl-Z on to their command, and stop when it does.
			if !runsSandbox(command) {
				nostop.Trap()
			}
			global.accepted = true
			if err := a.server.check(command); err != nil {
				return err
			}
			if a.local.Logger, err = newLogger(&a.output, command.Name() == "serve", global.logLevel); err != nil {
				return err
			}
			return resolveIDs(a, command, args)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.local.ConfigPath, "config", os.Getenv("EGRESS_PEP_CONFIG"), "the gateway's config `file` (or EGRESS_PEP_CONFIG)")
	flags.StringVar(&a.local.StatePath, "state-dir", os.Getenv("EGRESS_PEP_STATE_DIR"),
		"the `directory` of keys, store and audit log (or EGRESS_PEP_STATE_DIR; default $XDG_STATE_HOME/egress-pep)")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&global.logLevel, "log-level", "", "debug, info, warn or error (default info for serve, else warn)")
	a.server.register(root)
	root.AddCommand(
		demoCommand(a), agentCommand(a), runCommand(a), attachCommand(a), relayCommand(a), allowCommand(a), rememberedCommand(a), changesCommand(a), serveCommand(a), missionCommand(a), approvalsCommand(a),
		permitCommand(a), a.explainCommand(), registryCommand(a), profileCommand(a), auditCommand(a), pruneCommand(a), scopeCommand(a), caCommand(a),
		doctorCommand(a), schemaCommand(a), readyCommand(a), adminCommand(a), consoleCommand(a), wakeCommand(a),
	)
	addRemoteAudit(a, root)
	return root
}

func runsSandbox(command *cobra.Command) bool {
	return slices.Contains([]string{"run", "agent", "attach", "relay"}, command.Name())
}

// group returns a command that only groups others, and refuses an unknown one.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, RunE: func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		var names []string
		for _, member := range members {
			names = append(names, member.Name())
		}
		return usagef("unknown command %s; %s", safetext.Quote(name+" "+args[0]), yamlfile.Suggest(args[0], names))
	}}
	command.AddCommand(members...)
	return command
}

// fail prints an error, and returns the exit status for it.
func fail(out *output, command *cobra.Command, accepted bool, err error) int {
	if errors.Is(err, errReported) {
		return exitRefused
	}
	out.notef("%s", safetext.Message(err.Error()))
	_, badFile := errors.AsType[*yamlfile.Error](err)
	_, badUsage := errors.AsType[usage.Error](err)
	if problem, ok := errors.AsType[*admin.Problem](err); ok {
		badUsage = problem.BadInput()
	}
	if !accepted {
		fmt.Fprintf(out.stderr, "Usage: %s\nSee %s --help.\n", command.UseLine(), command.CommandPath())
	}
	switch refusal, refused := errors.AsType[*mission.Refusal](err); {
	case runsSandbox(command):
		return exitRunFailed
	case badFile || badUsage || !accepted:
		return exitUsage
	case refused && out.json:
		_ = out.printJSON(map[string]string{"decision": "deny", "reason": string(refusal.Reason), "detail": refusal.Detail})
	}
	return exitRefused
}

// release is set by the linker for a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return release
}

func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}
