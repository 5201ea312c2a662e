package main

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
)

// addRemoteAudit gives audit show and audit verify their forms for a server's own log.
func addRemoteAudit(a *app, root *cobra.Command) {
	addRemote(a, root, "show", showRemoteLog, "mission", "follow", "refused")
	addRemote(a, root, "verify", verifyRemoteLog)
}

// addRemote refuses arguments, and any of the command's own flags that is not known.
func addRemote(a *app, root *cobra.Command, name string, remote func(*app, *cobra.Command, *admin.Client) error, known ...string) {
	command, _, _ := root.Find([]string{"audit", name}) // it exists
	local := command.RunE
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if !a.server.given() {
			return local(command, args)
		}
		if len(args) > 0 {
			return localOnly(command, "audit "+name+" of a file")
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && !slices.Contains(known, flag.Name) {
				err = localOnly(command, "audit "+name+" --"+flag.Name)
			}
		})
		if err != nil {
			return err
		}
		client, err := a.connect()
		if err != nil {
			return err
		}
		return remote(a, command, client)
	}
}

func showRemoteLog(a *app, command *cobra.Command, client *admin.Client) error {
	ctx, stop := untilInterrupted(command.Context())
	defer stop()
	missionID, missionErr := command.Flags().GetString("mission")
	follow, followErr := command.Flags().GetBool("follow")
	refused, refusedErr := command.Flags().GetBool("refused")
	if err := errors.Join(missionErr, followErr, refusedErr); err != nil {
		return err
	}
	out := newRecordPrinter(&a.output, follow, refused)
	return out.finish("--server", client.ReadLog(ctx, audit.Query{MissionID: missionID, Follow: follow}, func(node string) { noteNode(a, node) }, out.print))
}

func verifyRemoteLog(a *app, command *cobra.Command, client *admin.Client) error {
	chain, err := client.Chain(command.Context())
	if err != nil {
		return err
	}
	if chain.Node != "" {
		noteNode(a, chain.Node)
	}
	return failUnless(chain.OK, a.print(chain, func(w io.Writer) { describeLog(w, chain.Report) }))
}

func noteNode(a *app, node string) {
	a.notef("this is only the log of the node %s; ask each of the fleet's others for its own", safetext.Short(node))
}
