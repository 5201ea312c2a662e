package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/console"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/permits"
)

type consoleFlags struct {
	port   uint16
	role   string
	noOpen bool
}

func (a *app) consoleCommand() *cobra.Command {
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
			open := a.local.WithAuthority
			_, configErr := a.local.Config()
			if configErr != nil {
				open = a.local.WithKillSwitch
			}
			return open(ctx, func(authority *permits.Authority) error { return a.serveConsole(ctx, authority, configErr, flags) })
		},
	}
	command.Flags().Uint16Var(&flags.port, "port", 0, "listen on this `port` of 127.0.0.1 (default: a free one)")
	command.Flags().StringVar(&flags.role, "role", string(permits.Admin), "what the link may do: viewer, approver or admin")
	command.Flags().BoolVar(&flags.noOpen, "no-open", false, "print the link, and start no browser")
	return command
}

func (a *app) serveConsole(ctx context.Context, authority *permits.Authority, configErr error, flags consoleFlags) error {
	const requestWait, maxHeaderBytes = 30 * time.Second, 64 << 10
	links := console.NewLinks(admin.Caller{Name: actor(), Role: permits.Role(flags.role)})
	gate := &consoleGate{app: a, authority: authority, identify: links.Authenticate, configErr: configErr}
	api, err := admin.New(admin.Options{Authority: authority, Config: func() *config.Config { return a.local.Loaded() }, Authenticate: gate.authenticate, Logger: a.local.Logger})
	if err != nil {
		return err
	}
	listener, err := a.local.Listen("127.0.0.1:" + strconv.Itoa(int(flags.port)))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or leave it out", err)
	}
	if listener, err = admin.Guard(listener, nil); err != nil {
		return err
	}
	server := &http.Server{Handler: console.New(console.Options{API: api, Links: links}), ReadTimeout: requestWait, WriteTimeout: requestWait, MaxHeaderBytes: maxHeaderBytes}
	go func() { _ = server.Serve(listener) }() // ends only at Shutdown

	origin := "http://" + listener.Addr().String()
	link := origin + links.Next()
	a.printLink(link)
	// A mistyped state directory would look like one with nothing to stop.
	a.notef("this is the console of %s", safetext.Line(authority.StateDir()))
	a.notef("the link works once, within %s. Press Enter for another, or Ctrl-C to close the console.", safetext.Duration(console.LinkLifetime))
	if !flags.noOpen {
		defer a.openBrowser(authority.StateDir(), link)()
	}
	// In the background of a shell, a read of the terminal would otherwise stop the process.
	signal.Ignore(syscall.SIGTTIN)
	go func() {
		for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
			a.printLink(origin + links.Next())
		}
	}()
	<-ctx.Done()
	// A revocation under way is owed its answer.
	grace, cut := context.WithTimeout(context.WithoutCancel(ctx), a.local.Loaded().Limits.Shutdown)
	defer cut()
	_ = server.Shutdown(grace) // what is left ends with the process
	return nil
}

func (a *app) printLink(link string) {
	if a.json {
		_ = writeJSON(a.stdout, map[string]string{"url": link}, "") // nobody is there to be told
		return
	}
	_, _ = io.WriteString(a.stdout, link+"\n")
}
