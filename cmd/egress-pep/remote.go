package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	serverVariable = "EGRESS_PEP_SERVER"
	tokenVariable  = "EGRESS_PEP_ADMIN_TOKEN"
)

// remoteCommands work with --server. Every command that is not listed refuses it.
var remoteCommands = []string{
	"mission create", "mission list", "mission show", "mission suspend", "mission resume", "mission revoke", "mission complete",
	"allow", "mission replace", "mission taint", "mission trust", "mission heartbeat",
	"approvals list", "approvals show", "approvals watch", "approvals approve", "approvals deny",
	"permit issue", "audit show", "audit verify", "scope", "ca", "ready", "admin whoami",
}

// commandsWithoutState give the same answer anywhere, so the variable does not stop them.
var commandsWithoutState = []string{"help", "completion", "schema", "mission init", cobra.ShellCompRequestCmd}

// serverFlags name a gateway's admin API, to be used in place of the state directory.
type serverFlags struct{ url, tokenFile, caFile string }

func (f *serverFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.url, "server", os.Getenv(serverVariable), "act on the gateway whose admin API is at this `URL` (or "+serverVariable+")")
	flags.StringVar(&f.tokenFile, "token-file", os.Getenv(config.AdminTokenFileVariable),
		"the `file` of the admin token for --server (or "+config.AdminTokenFileVariable+"; or the token in "+tokenVariable+")")
	flags.StringVar(&f.caFile, "server-ca", os.Getenv("EGRESS_PEP_SERVER_CA"), "trust only the certificates in this PEM `file` for --server (or EGRESS_PEP_SERVER_CA)")
}

func (f *serverFlags) given() bool { return f.url != "" }

// check refuses a command line that leaves a doubt about where it acts.
func (f *serverFlags) check(command *cobra.Command) error {
	changed := command.Flags().Changed
	if !f.given() {
		if changed("server") || changed("token-file") || changed("server-ca") {
			return usagef("no server is named; give its URL with --server, or leave out --server, --token-file and --server-ca to act on this machine")
		}
		return nil
	}
	name := strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
	placeless := slices.ContainsFunc(commandsWithoutState, func(p string) bool { return strings.HasPrefix(name+" ", p+" ") })
	switch {
	case command.HasSubCommands(), placeless && !changed("server"):
		return nil
	case name == "console":
		return usagef("a server has its own console: open its URL in a browser, and sign in with an admin token; for this machine's, %s", withoutServer(command))
	case !slices.Contains(remoteCommands, name):
		return localOnly(command, name)
	case changed("state-dir") || changed("config"):
		return usagef("--state-dir and --config are for this machine, but a server is named; leave them out, or %s", withoutServer(command))
	}
	return nil
}

func localOnly(command *cobra.Command, what string) error {
	return usagef("%s works only on this machine, and a server is named; run it on the gateway's, or %s", what, withoutServer(command))
}

func withoutServer(command *cobra.Command) string {
	if command.Flags().Changed("server") {
		return "leave out --server"
	}
	return "unset " + serverVariable
}

// connect makes no request yet.
func (a *app) connect() (*admin.Client, error) {
	token, err := a.server.token()
	if err != nil {
		return nil, err
	}
	return a.server.client(token, a.notef)
}

func (f *serverFlags) client(token string, notef func(string, ...any)) (_ *admin.Client, err error) {
	options := admin.ClientOptions{URL: f.url, Token: token, OnRetry: func(err error) { notef("trying again: %s", safetext.OneLine(err.Error())) }}
	if f.caFile != "" {
		if options.Roots, err = readSmallFile(f.caFile); err != nil {
			return nil, usagef("cannot read --server-ca: %w", err)
		}
	}
	client, err := admin.NewClient(options)
	if err != nil {
		return nil, usage.Wrap(err)
	}
	return client, nil
}

// token is never a flag's value, which other users and a shell's history would see.
func (f *serverFlags) token() (string, error) {
	token := os.Getenv(tokenVariable)
	if f.tokenFile != "" {
		content, err := readSmallFile(f.tokenFile)
		if cause, ok := errors.AsType[*os.PathError](err); ok {
			// Not the path: it may be a token in the wrong place.
			err = cause.Err
		}
		if err != nil {
			return "", usagef("cannot read the token's file: %w; check --token-file and %s", err, config.AdminTokenFileVariable)
		}
		token = string(content)
	}
	if token = strings.TrimSpace(token); token == "" {
		return "", usagef("--server needs an admin token; put one from `egress-pep admin token create` in %s, or in a file named with --token-file", tokenVariable)
	}
	return token, nil
}

// either gets a result from the server if one is named, and else from the Authority
// that open gives. Both go to one use, so a command's output is the same both ways.
func either[T any](ctx context.Context, a *app, open opener,
	local func(*permits.Authority, context.Context) (T, error), remote func(*admin.Client, context.Context) (T, error), use func(T) error,
) error {
	finish := func(result T, err error) error {
		if err != nil {
			return err
		}
		return use(result)
	}
	if !a.server.given() {
		return open(ctx, func(authority *permits.Authority) error { return finish(local(authority, ctx)) })
	}
	client, err := a.connect()
	if err != nil {
		return err
	}
	return finish(remote(client, ctx))
}
