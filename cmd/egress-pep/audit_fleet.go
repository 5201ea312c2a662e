package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/permits"
)

// fleetFlags are those of `audit verify` that only a fleet has a use for.
type fleetFlags struct {
	logs, without []string
	partial       bool
	checkpoints   string
}

func (f *fleetFlags) addTo(command *cobra.Command) {
	addLogFlag(command, &f.logs)
	command.Flags().StringArrayVar(&f.without, "without", nil, "pass although the log of this `name` is not given")
	command.Flags().BoolVar(&f.partial, "partial", false, "pass although any logs are not given")
	command.Flags().StringVar(&f.checkpoints, "checkpoints", "", "check against this `file` from \"audit checkpoints --json\", for copies of running nodes' logs")
}

func (f *fleetFlags) given() bool {
	return f.logs != nil || f.without != nil || f.partial || f.checkpoints != ""
}

// fleetReport has the members of one log's report, as totals, so that a script for one serves both.
type fleetReport struct {
	OK bool `json:"ok"`
	audit.Report
	Logs []logReport `json:"logs"`
	// Missing fails the verification, and Excused does not.
	Missing []string `json:"missing"`
	Excused []string `json:"excused"`

	checkpoints map[string]string
}

type logReport struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	OK   bool   `json:"ok"`
	audit.Report
}

func (a *app) verifyFleet(ctx context.Context, authority *permits.Authority, f *fleetFlags) error {
	if err := authority.CheckKeys(ctx); err != nil {
		return err
	}
	logs, err := a.findLogs(f.logs)
	if err != nil {
		return err
	}
	options := authority.AuditOptions()
	out := fleetReport{Logs: []logReport{}, Missing: []string{}, Excused: []string{}}
	if out.checkpoints, err = authority.Checkpoints(ctx); err != nil {
		return err
	}
	if f.checkpoints != "" {
		saved, err := readCheckpoints(f.checkpoints)
		if err != nil {
			return err
		}
		// A log that only one of the two knows is missed all the same.
		maps.Copy(out.checkpoints, saved.Signed)
		options.Anchor = savedCheckpoints{Signed: out.checkpoints}
	}
	for _, name := range f.without {
		if _, known := out.checkpoints[name]; !known {
			return usagef("--without: the store knows no log %s; `egress-pep audit checkpoints` lists the names", safetext.Quote(name))
		}
	}
	for _, log := range logs {
		if log.name == "" {
			continue // this state directory is not the fleet's
		}
		options.Name, options.Dir = log.name, log.dir
		report, err := audit.Verify(ctx, options)
		if _, broken := errors.AsType[*audit.BrokenError](err); err != nil && !broken {
			return err
		}
		out.add(log, report, log.name == authority.AuditOptions().Name)
	}
	for _, name := range logs.missing(out.checkpoints) {
		if f.partial || slices.Contains(f.without, name) {
			out.Excused = append(out.Excused, name)
		} else {
			out.Missing = append(out.Missing, name)
		}
	}
	out.OK = len(out.Breaks)+len(out.Missing) == 0
	return failUnless(out.OK, a.print(out, func(w io.Writer) { out.words(w, f) }))
}

func (r *fleetReport) add(log nodeLog, report audit.Report, own bool) {
	if own && report.Files+len(report.Breaks) == 0 {
		return // a machine that only looks on
	}
	if own {
		r.Checkpoint, r.SignedCheckpoint = report.Checkpoint, report.SignedCheckpoint
	}
	r.Logs = append(r.Logs, logReport{log.name, log.dir, len(report.Breaks) == 0, report})
	r.Records += report.Records
	r.Crashes += report.Crashes
	r.UnrecordedCrashes += report.UnrecordedCrashes
	r.TornBytes += report.TornBytes
	r.Files += report.Files
	r.Breaks = append(r.Breaks, report.Breaks...)
}

func (r *fleetReport) words(w io.Writer, f *fleetFlags) {
	behind := false
	for _, log := range r.Logs {
		fmt.Fprintf(w, "%s, in %s\n", log.Name, safetext.Line(log.Dir))
		describeLog(w, log.Report)
		behind = behind || log.Records < log.Checkpoint
	}
	for _, name := range r.Excused {
		fmt.Fprintf(w, "not checked: %s\n", safetext.Short(name))
	}
	for _, name := range r.Missing {
		fmt.Fprintf(w, "missing: the log %s was not given; its checkpoint is %s\n", safetext.Short(name), describeCheckpoint(r.checkpoints[name]))
	}
	if len(r.Missing) > 0 {
		fmt.Fprintln(w, "Give each with --log DIR, or pass over it with --without NAME or --partial.")
	}
	if behind && f.logs != nil && f.checkpoints == "" {
		fmt.Fprintln(w, "A copy of a running node's log looks cut once the node writes on; see `egress-pep audit checkpoints --help`.")
	}
	if r.UnrecordedCrashes > 0 && f.logs != nil {
		fmt.Fprintln(w, "In a copy, a writer that was running looks crashed; leave the directory writers/ out of it.")
	}
	if r.OK {
		fmt.Fprintf(w, "ok: %s in %s\n", safetext.Count(int64(r.Records), "record"), safetext.Count(int64(len(r.Logs)), "log"))
	}
}
