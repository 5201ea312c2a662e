package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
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
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			// The store is left alone, so that the log can be read while that is down.
			loaded, err := a.local.Config()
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
			width := len(slices.MaxFunc(logs, func(a, b nodeLog) int { return len(a.name) - len(b.name) }).name)
			out := a.newRecordPrinter(query.Follow)
			return out.finish("--state-dir", logs.read(ctx, query, func(log nodeLog, entry audit.Entry) error {
				if given != nil {
					entry = out.label(entry, cmp.Or(log.name, "local"), width)
				}
				return out.print(entry)
			}))
		},
	}
	command.Flags().StringVar(&query.MissionID, "mission", "", "only the records of the Mission with this `id`")
	addLogFlag(command, &given)
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "wait for more")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

// recordPrinter writes the output of audit show, from a log here or a server's.
type recordPrinter struct {
	app           *app
	out           *bufio.Writer
	follow, found bool
}

func (a *app) newRecordPrinter(follow bool) *recordPrinter {
	return &recordPrinter{app: a, out: bufio.NewWriter(a.stdout), follow: follow}
}

// label says which log a record is from: in a first member, or in a first column.
func (p *recordPrinter) label(entry audit.Entry, name string, width int) audit.Entry {
	if p.app.json {
		// A name needs no escapes.
		entry.Line = append([]byte(`{"node":"`+name+`",`), entry.Line[1:]...)
	} else {
		fmt.Fprintf(p.out, "%-*s  ", width, name)
	}
	return entry
}

func (p *recordPrinter) print(entry audit.Entry) error {
	p.found = true
	if p.app.json {
		fmt.Fprintf(p.out, "%s\n", safetext.JSON(entry.Line))
	} else {
		fmt.Fprintf(p.out, "%5d  %s  %-30s  %s\n", entry.Seq, entry.Time.Local().Format(time.DateTime),
			safetext.Short(cmp.Or(entry.MissionID, "-")), safetext.OneLine(evidence.Summarize(entry.Type, entry.Line)))
	}
	if p.follow {
		return p.out.Flush()
	}
	return nil
}

// finish takes the flag that chose the log, and how reading it ended.
func (p *recordPrinter) finish(flag string, err error) error {
	if p.follow && errors.Is(err, context.Canceled) {
		err = nil
	} else if err == nil && !p.found {
		p.app.notef("there are no such records; check --mission and %s", flag)
	}
	return errors.Join(err, p.out.Flush())
}
