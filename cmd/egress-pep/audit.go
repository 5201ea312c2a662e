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
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/evidence"
	"github.com/egress-pep/egress-pep/internal/visible"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read, verify and export the audit log",
		a.auditShowCommand(), a.auditVerifyCommand(), a.auditExportCommand(),
		a.auditCheckpointsCommand(), a.auditKeysCommand(), a.auditRotateKeysCommand(), a.auditCapabilitiesCommand())
}

func (a *app) auditShowCommand() *cobra.Command {
	var query audit.Query
	var given []string
	command := &cobra.Command{
		Use:   "show",
		Short: "Print the records, oldest first; with --json, one object a line",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			// The store is left alone, so that the log can be read while that is down.
			loaded, err := a.loadConfig()
			if err != nil {
				return err
			}
			logs, err := a.findLogs(given)
			if err != nil {
				return err
			}
			if loaded.Store.IsFleet() && given == nil {
				a.notef("this is one node's log; add the others with --log")
			}
			out, found := bufio.NewWriter(a.stdout), false
			width := len(slices.MaxFunc(logs, func(a, b nodeLog) int { return len(a.name) - len(b.name) }).name)
			err = logs.read(ctx, query, func(log nodeLog, entry audit.Entry) error {
				found = true
				if given != nil {
					entry = a.label(out, entry, cmp.Or(log.name, "local"), width)
				}
				if a.printEntry(out, entry); query.Follow {
					return out.Flush()
				}
				return nil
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
	addLogFlag(command, &given)
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "wait for more")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

// label says which log a record is from: in a first member, or in a first column.
func (a *app) label(w io.Writer, entry audit.Entry, name string, width int) audit.Entry {
	if a.json {
		// A name needs no escapes.
		entry.Line = append([]byte(`{"node":"`+name+`",`), entry.Line[1:]...)
	} else {
		fmt.Fprintf(w, "%-*s  ", width, name)
	}
	return entry
}

func (a *app) printEntry(w io.Writer, entry audit.Entry) {
	if a.json {
		fmt.Fprintf(w, "%s\n", visible.JSON(entry.Line))
		return
	}
	fmt.Fprintf(w, "%5d  %s  %-30s  %s\n", entry.Seq, entry.Time.Local().Format("2006-01-02 15:04:05"),
		visible.Short(cmp.Or(entry.MissionID, "-")), oneLine(evidence.Summarize(entry.Type, entry.Line)))
}
