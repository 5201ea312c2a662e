package main

import (
	"bufio"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/console"
	"github.com/egress-pep/egress-pep/permits"
)

type consoleFlags struct {
	port   uint16
	role   string
	noOpen bool
}

func consoleCommand(a *app) *cobra.Command {
	var flags consoleFlags
	command := &cobra.Command{
		Use:   "console",
		Short: "Open the web console on this state directory",
		Long: `Serve the web console on loopback until Ctrl-C, and open it by a link that works once.
It shows and stops the Missions of every "run" and "serve" on this state directory.
A gateway's admin listener has the same console, for those with an admin token.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !permits.Role(flags.role).Includes(permits.Viewer) {
				return usagef("unknown --role %s; use viewer, approver or admin", safetext.Quote(flags.role))
			}
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			return console.Local{
				Setup: a.local, Port: flags.port, Caller: admin.Caller{Name: actor(), Role: permits.Role(flags.role)}, OpenBrowser: !flags.noOpen,
				OnReady: func(stateDir, link string, nextLink func() string) { offerLinks(a, stateDir, link, nextLink) },
			}.Serve(ctx)
		},
	}
	command.Flags().Uint16Var(&flags.port, "port", 0, "listen on this `port` of 127.0.0.1 (default: a free one)")
	command.Flags().StringVar(&flags.role, "role", string(permits.Admin), "what the link may do: viewer, approver or admin")
	command.Flags().BoolVar(&flags.noOpen, "no-open", false, "print the link, and start no browser")
	return command
}

// offerLinks prints the first link, and another for each line that is typed.
func offerLinks(a *app, stateDir, link string, nextLink func() string) {
	printLink(&a.output, link)
	// A mistyped state directory would look like one with nothing to stop.
	a.notef("this is the console of %s", safetext.Line(stateDir))
	a.notef("the link works once, within %s. Press Enter for another, or Ctrl-C to close the console.", safetext.Duration(console.LinkLifetime))
	// In the background of a shell, a read of the terminal would otherwise stop the process.
	signal.Ignore(syscall.SIGTTIN)
	go func() {
		for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
			printLink(&a.output, nextLink())
		}
	}()
}

func printLink(out *output, link string) {
	if out.json {
		_ = writeJSON(out.stdout, map[string]string{"url": link}, "") // there is nowhere to report a failure
		return
	}
	_, _ = io.WriteString(out.stdout, link+"\n")
}
