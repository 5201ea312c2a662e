package main

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/permits"
)

// maxLogs bounds a merge, which holds an open file and 1 MiB for each log.
const maxLogs = 1000

// nodeLog is one state directory's audit log, or a copy. Only those of a fleet have a name.
type nodeLog struct{ name, dir string }

type nodeLogs []nodeLog

func addLogFlag(command *cobra.Command, given *[]string) {
	command.Flags().StringArrayVar(given, "log", nil, "also read another node's log from this `directory`: its audit or state directory, or one that holds several")
}

// findLogs returns this node's log and the given ones. A given copy takes the place of
// this node's own.
func (a *app) findLogs(given []string) (nodeLogs, error) {
	stateDir, err := a.local.StateDir()
	if err != nil {
		return nil, err
	}
	var logs nodeLogs
	for _, dir := range given {
		found, err := logsAt(dir)
		if err != nil {
			return nil, err
		}
		for _, log := range found {
			if logs, err = logs.with(log); err != nil {
				return nil, err
			}
		}
	}
	own := nodeLog{dir: filepath.Join(stateDir, "audit")}
	if own.name, err = audit.Name(own.dir); err != nil {
		return nil, err
	}
	if logs.has(own.name) {
		return logs, nil
	}
	return append(nodeLogs{own}, logs...), nil
}

func (l nodeLogs) has(name string) bool {
	return slices.ContainsFunc(l, func(log nodeLog) bool { return log.name == name })
}

func (l nodeLogs) with(log nodeLog) (nodeLogs, error) {
	at := slices.IndexFunc(l, func(other nodeLog) bool { return other.name == log.name })
	switch {
	case at < 0 && len(l) >= maxLogs:
		return nil, usagef("--log names over %d logs; give them in parts", maxLogs)
	case at < 0:
		return append(l, log), nil
	case l[at].dir != log.dir:
		return nil, usagef("%s and %s are both the log %s; give one of them", l[at].dir, log.dir, log.name)
	}
	return l, nil
}

// logsAt returns the log at dir, or else those one level down.
func logsAt(dir string) (logs nodeLogs, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, usagef("--log: %w; name a directory that this user can read", err)
	}
	if logs, err = appendLog(nil, dir); err != nil || logs != nil {
		return logs, err
	}
	for _, entry := range entries {
		if entry.Name() == "lost+found" {
			continue
		}
		if logs, err = appendLog(logs, filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	if logs == nil {
		return nil, usagef("%s holds no log of a fleet's node; name a node's audit directory, or a copy of it with its file \"name\"", dir)
	}
	return logs, nil
}

// appendLog takes an audit directory or a state directory, and passes over anything else.
func appendLog(logs nodeLogs, dir string) (nodeLogs, error) {
	for _, candidate := range []string{dir, filepath.Join(dir, "audit")} {
		if name, err := audit.Name(candidate); err != nil {
			return nil, usage.Wrap(err)
		} else if name != "" {
			return append(logs, nodeLog{name, candidate}), nil
		}
	}
	return logs, nil
}

func (l nodeLogs) read(ctx context.Context, query audit.Query, each func(nodeLog, audit.Entry) error) error {
	dirs := make([]string, len(l))
	for i, log := range l {
		dirs[i] = log.dir
	}
	return audit.ReadAll(ctx, dirs, query, func(i int, entry audit.Entry) error { return each(l[i], entry) })
}

// missing lists the logs that the store knows, and are not among l.
func (l nodeLogs) missing(checkpoints map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(checkpoints)), l.has)
}

// readLogs keeps a part of a fleet's records from passing for all of them.
func (a *app) readLogs(ctx context.Context, authority *permits.Authority, given []string, query audit.Query, each func(nodeLog, audit.Entry) error) error {
	logs, err := a.findLogs(given)
	if err != nil {
		return err
	}
	if a.local.Loaded().Store.IsFleet() {
		checkpoints, err := authority.Checkpoints(ctx)
		if err != nil {
			return err
		}
		if missing := logs.missing(checkpoints); len(missing) > 0 {
			a.notef("warning: this leaves out the records of %s; add each log with --log", listNames(missing))
		}
	}
	return logs.read(ctx, query, each)
}
