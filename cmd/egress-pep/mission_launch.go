package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// launchFlags are what `mission create` takes beside a file.
type launchFlags struct {
	admin.Launch
	with, labels, credentials []string
	heartbeat                 time.Duration
	forContainer              bool
}

func (f *launchFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.Template, "template", "", "make it from the config's template of this `name`")
	flags.StringArrayVar(&f.with, "with", nil, "give the template an input, as `KEY=VALUE`")
	flags.StringArrayVar(&f.labels, "label", nil, "label it, as `KEY=VALUE`")
	flags.StringArrayVar(&f.credentials, "credential", nil, "supply a credential's secret from a variable, as `NAME=VARIABLE`")
	flags.DurationVar(&f.heartbeat, "heartbeat", 0, "revoke it when this `time` passes without a heartbeat")
	flags.BoolVar(&f.forContainer, "container-args", false, "print the arguments for docker run, one a line, in place of a shell script")
}

func (f *launchFlags) read() (err error) {
	if f.HeartbeatSeconds = uint32(min(max(f.heartbeat/time.Second, 0), math.MaxUint32)); f.heartbeat != 0 && f.HeartbeatSeconds == 0 {
		return usagef("--heartbeat is less than a second; give a time such as 30s")
	}
	var withErr, labelErr error
	f.With, withErr = pairsOf("--with", f.with)
	f.Labels, labelErr = pairsOf("--label", f.labels)
	f.Credentials, err = pairsOf("--credential", f.credentials)
	for name, variable := range f.Credentials {
		// The secret itself may have been written there, so it is not repeated.
		if f.Credentials[name] = os.Getenv(variable); f.Credentials[name] == "" {
			err = usagef("--credential %s names no variable that is set; give the variable's name, since other users can read a command line", safetext.Quote(name))
		}
	}
	return cmp.Or(withErr, labelErr, err)
}

// pairsOf returns nil for none.
func pairsOf(flag string, given []string) (pairs map[string]string, err error) {
	for _, pair := range given {
		key, value, found := strings.Cut(pair, "=")
		if _, repeated := pairs[key]; !found || repeated {
			return nil, usagef("a %s is not KEY=VALUE, or repeats a key; write each once, with its =", flag)
		}
		if pairs == nil {
			pairs = map[string]string{}
		}
		pairs[key] = value
	}
	return pairs, nil
}

// printContainerArgs mounts the CA bundle at the path that the variables name.
func printContainerArgs(w io.Writer, out admin.Attachment) {
	fmt.Fprintf(w, "--volume=%[1]s:%[1]s:ro\n", out.Env["SSL_CERT_FILE"])
	for _, name := range slices.Sorted(maps.Keys(out.Env)) {
		fmt.Fprintf(w, "--env=%s\n", safetext.Line(name+"="+out.Env[name]))
	}
}

func heartbeatCommand(a *app) *cobra.Command {
	return transitionCommand(a, "heartbeat", "Say that a Mission's sandbox is still there", transition{
		a.local.WithKillSwitch,
		func(authority *permits.Authority, ctx context.Context, id, _ string) (mission.Record, error) {
			return authority.Heartbeat(ctx, id)
		},
		(*admin.Client).Heartbeat,
	})
}
