package logs

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
)

// Verify checks one log. A broken chain is a finding in the report, and no error.
func Verify(ctx context.Context, options audit.Options) (report audit.Report, ok bool, err error) {
	report, err = audit.Verify(ctx, options)
	if _, broken := errors.AsType[*audit.BrokenError](err); broken {
		return report, false, nil
	}
	return report, err == nil, err
}

// FleetOptions say which of a fleet's logs to verify.
type FleetOptions struct {
	// Logs are directories, and Without the names of logs that may be missing.
	Logs, Without []string
	// Partial lets any log be missing.
	Partial bool
	// Checkpoints is a file of SavedCheckpoints, or "" for the store's.
	Checkpoints string
}

// FleetReport has the members of one log's report, as totals, so that a script for one serves both.
type FleetReport struct {
	OK bool `json:"ok"`
	audit.Report
	Logs []Report `json:"logs"`
	// Missing fails the verification, and Excused does not.
	Missing []string `json:"missing"`
	Excused []string `json:"excused"`

	// Checkpoints has the signed head of each log that is known.
	Checkpoints map[string]string `json:"-"`
}

// Report is that of one log of a fleet.
type Report struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	OK   bool   `json:"ok"`
	audit.Report
}

// VerifyFleet checks each log that it finds, and fails if the store knows of one that is not excused.
func VerifyFleet(ctx context.Context, setup *local.Setup, authority *permits.Authority, f FleetOptions) (*FleetReport, error) {
	if err := authority.CheckKeys(ctx); err != nil {
		return nil, err
	}
	logs, err := Find(setup, f.Logs)
	if err != nil {
		return nil, err
	}
	options := authority.AuditOptions()
	out := &FleetReport{Logs: []Report{}, Missing: []string{}, Excused: []string{}}
	if out.Checkpoints, err = authority.Checkpoints(ctx); err != nil {
		return nil, err
	}
	if f.Checkpoints != "" {
		saved, err := readCheckpoints(f.Checkpoints)
		if err != nil {
			return nil, err
		}
		// A log that only one of the two knows still counts as missing.
		maps.Copy(out.Checkpoints, saved.Signed)
		options.Anchor = SavedCheckpoints{Signed: out.Checkpoints}
	}
	for _, name := range f.Without {
		if _, known := out.Checkpoints[name]; !known {
			return nil, usage.Errorf("--without: the store knows no log %s; `egress-pep audit checkpoints` lists the names", safetext.Quote(name))
		}
	}
	for _, log := range logs {
		if log.Name == "" {
			continue // this state directory is not the fleet's
		}
		options.Name, options.Dir = log.Name, log.Dir
		report, _, err := Verify(ctx, options)
		if err != nil {
			return nil, err
		}
		out.add(log, report, log.Name == authority.AuditOptions().Name)
	}
	for _, name := range logs.missing(out.Checkpoints) {
		if f.Partial || slices.Contains(f.Without, name) {
			out.Excused = append(out.Excused, name)
		} else {
			out.Missing = append(out.Missing, name)
		}
	}
	out.OK = len(out.Breaks)+len(out.Missing) == 0
	return out, nil
}

func (r *FleetReport) add(log Log, report audit.Report, own bool) {
	if own && report.Files+len(report.Breaks) == 0 {
		return // this machine has never written a record
	}
	if own {
		r.Checkpoint, r.SignedCheckpoint = report.Checkpoint, report.SignedCheckpoint
	}
	r.Logs = append(r.Logs, Report{log.Name, log.Dir, len(report.Breaks) == 0, report})
	r.Records += report.Records
	r.Crashes += report.Crashes
	r.UnrecordedCrashes += report.UnrecordedCrashes
	r.TornBytes += report.TornBytes
	r.Files += report.Files
	r.Breaks = append(r.Breaks, report.Breaks...)
}
