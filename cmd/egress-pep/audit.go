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
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/logs"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/permits"
)

func auditCommand(a *app) *cobra.Command {
	return group("audit", "Read, verify and export the audit log",
		auditShowCommand(a), auditVerifyCommand(a), auditExportCommand(a),
		auditCheckpointsCommand(a), auditKeysCommand(a), auditRotateKeysCommand(a), auditCapabilitiesCommand(a))
}

func auditShowCommand(a *app) *cobra.Command {
	var query audit.Query
	var given []string
	var refused, ofFleet bool
	command := &cobra.Command{
		Use:   "show",
		Short: "Print the records, oldest first; with --json, one object a line",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			if ofFleet {
				return showFleet(ctx, a, query, given, newRecordPrinter(&a.output, query.Follow, refused))
			}
			// The store is left alone, so that the log can be read while that is down.
			loaded, err := a.local.Config()
			if err != nil {
				return err
			}
			found, err := logs.Find(a.local, given)
			if err != nil {
				return err
			}
			if loaded.Store.IsFleet() && given == nil {
				a.notef("this is one node's log; add the others with --log, or read them all from the store with --fleet")
			}
			width := len(slices.MaxFunc(found, func(a, b logs.Log) int { return len(a.Name) - len(b.Name) }).Name)
			out := newRecordPrinter(&a.output, query.Follow, refused)
			return out.finish("--state-dir", found.Read(ctx, query, func(log logs.Log, entry audit.Entry) error {
				if given != nil && out.wants(entry) {
					entry = out.label(entry, cmp.Or(log.Name, "local"), width)
				}
				return out.print(entry)
			}))
		},
	}
	command.Flags().StringVar(&query.MissionID, "mission", "", "only the records of the Mission with this `id`")
	command.Flags().BoolVar(&refused, "refused", false, "only refusals")
	command.Flags().BoolVar(&ofFleet, "fleet", false, "read every node's records from the store")
	addLogFlag(command, &given)
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "wait for more")
	_ = command.RegisterFlagCompletionFunc("mission", completeMissionID(a)) // the flag exists
	return command
}

func showFleet(ctx context.Context, a *app, query audit.Query, given []string, out *recordPrinter) error {
	return a.local.WithExistingAuthority(ctx, func(authority *permits.Authority) error {
		all := state.Of(authority).AllRecords()
		if given != nil || all.Name() != state.FleetLog {
			return usagef("--fleet reads a fleet's store; name its config with --config, and leave out --log")
		}
		show := func(r state.Record) error {
			entry, err := audit.ParseEntry(r.Line)
			if err != nil || !out.wants(entry) || entry.MissionID != cmp.Or(query.MissionID, entry.MissionID) {
				return err
			}
			return out.print(out.label(entry, safetext.Name(r.Log), 0))
		}
		if query.MissionID != "" && !query.Follow {
			return out.finish("--config", all.OfMissions(ctx, []string{query.MissionID}, time.Time{}, show))
		}
		return out.finish("--config", all.After(ctx, 0, query.Follow, show))
	})
}

// recordPrinter writes the output of audit show, from a log here or a server's.
type recordPrinter struct {
	output                 *output
	out                    *bufio.Writer
	follow, refused, found bool
}

func newRecordPrinter(to *output, follow, refused bool) *recordPrinter {
	return &recordPrinter{output: to, out: bufio.NewWriter(to.stdout), follow: follow, refused: refused}
}

func (p *recordPrinter) wants(entry audit.Entry) bool { return !p.refused || admin.IsRefusal(entry) }

// label says which log a record is from: in a first member, or in a first column.
func (p *recordPrinter) label(entry audit.Entry, name string, width int) audit.Entry {
	if p.output.json {
		// A name needs no escapes.
		entry.Line = append([]byte(`{"node":"`+name+`",`), entry.Line[1:]...)
	} else {
		fmt.Fprintf(p.out, "%-*s  ", width, name)
	}
	return entry
}

func (p *recordPrinter) print(entry audit.Entry) error {
	if !p.wants(entry) {
		return nil
	}
	p.found = true
	if p.output.json {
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
		p.output.notef("there are no such records; check --mission and %s", flag)
	}
	return errors.Join(err, p.out.Flush())
}

func addLogFlag(command *cobra.Command, given *[]string) {
	command.Flags().StringArrayVar(given, "log", nil, "also read another node's log from this `directory`: its audit or state directory, or one that holds several")
}
