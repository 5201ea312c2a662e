package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/evidence"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read, verify and export the audit log",
		a.auditShowCommand(), a.auditVerifyCommand(), a.auditExportCommand(),
		a.auditKeysCommand(), a.auditRotateKeysCommand(), a.auditCapabilitiesCommand())
}

func (a *app) auditShowCommand() *cobra.Command {
	var query audit.Query
	command := &cobra.Command{
		Use:   "show",
		Short: "Print the records, oldest first; with --json, one object a line",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			out, found := bufio.NewWriter(a.stdout), false
			err := a.withAuthority(ctx, func(authority *permits.Authority) error {
				return audit.Read(ctx, authority.AuditOptions().Dir, query, func(entry audit.Entry) error {
					found = true
					if a.printEntry(out, entry); query.Follow {
						return out.Flush()
					}
					return nil
				})
			})
			if query.Follow && errors.Is(err, context.Canceled) {
				err = nil
			} else if err == nil && !found {
				a.notef("there are no such records; check --mission and --state-dir")
			}
			return errors.Join(err, out.Flush())
		},
	}
	command.Flags().StringVar(&query.MissionID, "mission", "", "only the records of the Mission with this `id`")
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "wait for more")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

func (a *app) printEntry(w io.Writer, entry audit.Entry) {
	if a.json {
		fmt.Fprintf(w, "%s\n", visible.JSON(entry.Line))
		return
	}
	fmt.Fprintf(w, "%5d  %s  %-30s  %s\n", entry.Seq, entry.Time.Local().Format("2006-01-02 15:04:05"),
		visible.Short(cmp.Or(entry.MissionID, "-")), oneLine(evidence.Summarize(entry.Type, entry.Line)))
}
