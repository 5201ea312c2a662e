package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/logs"
)

// fleetFlags are those of `audit verify` that only a fleet has a use for.
type fleetFlags struct{ logs.FleetOptions }

func (f *fleetFlags) addTo(command *cobra.Command) {
	addLogFlag(command, &f.Logs)
	command.Flags().StringArrayVar(&f.Without, "without", nil, "pass although the log of this `name` is not given")
	command.Flags().BoolVar(&f.Partial, "partial", false, "pass although any logs are not given")
	command.Flags().StringVar(&f.Checkpoints, "checkpoints", "", "check against this `file` from \"audit checkpoints --json\", for copies of running nodes' logs")
}

func (f *fleetFlags) given() bool {
	return f.Logs != nil || f.Without != nil || f.Partial || f.Checkpoints != ""
}

func describeFleet(w io.Writer, r *logs.FleetReport, f *fleetFlags) {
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
		fmt.Fprintf(w, "missing: the log %s was not given; its checkpoint is %s\n", safetext.Short(name), describeCheckpoint(r.Checkpoints[name]))
	}
	if len(r.Missing) > 0 {
		fmt.Fprintln(w, "Give each with --log DIR, or pass over it with --without NAME or --partial.")
	}
	if behind && f.Logs != nil && f.Checkpoints == "" {
		fmt.Fprintln(w, "A copy of a running node's log looks cut once the node writes on; see `egress-pep audit checkpoints --help`.")
	}
	if r.UnrecordedCrashes > 0 && f.Logs != nil {
		fmt.Fprintln(w, "In a copy, a writer that was running looks crashed; leave the directory writers/ out of it.")
	}
	if r.OK {
		fmt.Fprintf(w, "ok: %s in %s\n", safetext.Count(int64(r.Records), "record"), safetext.Count(int64(len(r.Logs)), "log"))
	}
}
