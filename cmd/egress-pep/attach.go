package main

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/run/relay"
	"github.com/egress-pep/egress-pep/internal/run/runner"
)

func attachCommand(a *app) *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "attach --mission FILE -- COMMAND [ARG]...",
		Short: "Serve a sandbox elsewhere, through a command that leads to its relay",
		Long: `Run a command that starts "egress-pep relay" in a sandbox with no network, and serve that sandbox under a Mission.
The secrets stay here. The Mission ends with the stream.
The exit status is that of the relay's command, or 125 if egress-pep itself fails.`,
		Example: `  egress-pep attach --mission mission.yaml -- docker exec -i box egress-pep relay -- python3 agent.py
  egress-pep attach --mission mission.yaml -- ssh -T sandbox egress-pep relay -- claude`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("there is no command that leads to a relay; put it after --, as in: egress-pep attach --mission mission.yaml -- ssh -T HOST egress-pep relay -- CMD")
			}
			return f.start(command.Context(), a, "Attach through", args, (*runner.Runner).Attach)
		},
	}
	command.Flags().SetInterspersed(false)
	f.registerForAnySandbox(command.Flags())
	return command
}

func relayCommand(a *app) *cobra.Command {
	options, inBase64 := relay.Options{Notef: a.notef}, false
	command := &cobra.Command{
		Use:   "relay [-- COMMAND [ARG]...]",
		Short: "Carry a sandbox's traffic over standard input and output, to attach",
		Long: `Open the proxy, DNS and transparent listeners in this sandbox, and carry them over standard input and output.
"egress-pep attach" runs this, through ssh or the like. It holds no secret and decides nothing.
Without a command, it serves the sandbox's other processes until the stream ends.`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, args []string) error {
			if isTerminal(a.stdin) {
				return usagef("the relay needs a plain stream, and not a terminal; start it with `egress-pep attach`, through `ssh -T` or `docker exec -i`")
			}
			if err := relay.Protect(); err != nil {
				return err
			}
			// It only copies bytes, and would spend more on waking other threads than on that.
			runtime.GOMAXPROCS(1)
			// A read that blocked would hold that one thread.
			if err := errors.Join(syscall.SetNonblock(syscall.Stdin, true), syscall.SetNonblock(syscall.Stdout, true)); err != nil {
				return err
			}
			input, output := os.NewFile(uintptr(syscall.Stdin), "input"), os.NewFile(uintptr(syscall.Stdout), "output")
			// A broken stream must leave time to kill the command.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
			if options.Command = args; inBase64 {
				from, to := relay.InBase64(input, output)
				return relay.Serve(from, to, options)
			}
			return relay.Serve(input, output, options)
		},
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&options.Dir, "dir", "", "write ca.pem, and the variables in env, to this `directory` (default: a temporary one)")
	command.Flags().BoolVar(&inBase64, "base64", false, "read and write the stream as lines of base64, for a carrier that takes only text")
	return command
}
