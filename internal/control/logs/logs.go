// Package logs finds this node's audit log and the copies of other nodes', and reads, verifies,
// replays and exports them.
package logs

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
)

// maxLogs bounds a merge, which needs an open file and 1 MiB for each log.
const maxLogs = 1000

// Log is one state directory's audit log, or a copy. Only those of a fleet have a name.
type Log struct{ Name, Dir string }

// Set is logs of different names.
type Set []Log

// Find returns this node's log and the given ones. A given copy takes the place of
// this node's own.
func Find(setup *local.Setup, given []string) (Set, error) {
	stateDir, err := setup.StateDir()
	if err != nil {
		return nil, err
	}
	logs, err := logsIn(given)
	if err != nil {
		return nil, err
	}
	own := Log{Dir: filepath.Join(stateDir, "audit")}
	if own.Name, err = audit.Name(own.Dir); err != nil {
		return nil, err
	}
	if logs.has(own.Name) {
		return logs, nil
	}
	return append(Set{own}, logs...), nil
}

func logsIn(dirs []string) (logs Set, err error) {
	for _, dir := range dirs {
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
	return logs, nil
}

func (l Set) has(name string) bool {
	return slices.ContainsFunc(l, func(log Log) bool { return log.Name == name })
}

func (l Set) with(log Log) (Set, error) {
	at := slices.IndexFunc(l, func(other Log) bool { return other.Name == log.Name })
	switch {
	case at < 0 && len(l) >= maxLogs:
		return nil, usage.Errorf("--log names over %d logs; give them in parts", maxLogs)
	case at < 0:
		return append(l, log), nil
	case l[at].Dir != log.Dir:
		return nil, usage.Errorf("%s and %s are both the log %s; give one of them", l[at].Dir, log.Dir, log.Name)
	}
	return l, nil
}

// logsAt returns the log at dir, or else those one level down.
func logsAt(dir string) (logs Set, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, usage.Errorf("--log: %w; name a directory that this user can read", err)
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
		return nil, usage.Errorf("%s holds no log of a fleet's node; name a node's audit directory, or a copy of it with its file \"name\"", dir)
	}
	return logs, nil
}

// appendLog takes an audit directory or a state directory, and passes over anything else.
func appendLog(logs Set, dir string) (Set, error) {
	for _, candidate := range []string{dir, filepath.Join(dir, "audit")} {
		if name, err := audit.Name(candidate); err != nil {
			return nil, usage.Wrap(err)
		} else if name != "" {
			return append(logs, Log{name, candidate}), nil
		}
	}
	return logs, nil
}

// Read merges the records by time.
func (l Set) Read(ctx context.Context, query audit.Query, each func(Log, audit.Entry) error) error {
	dirs := make([]string, len(l))
	for i, log := range l {
		dirs[i] = log.Dir
	}
	return audit.ReadAll(ctx, dirs, query, func(i int, entry audit.Entry) error { return each(l[i], entry) })
}

// missing lists the logs that the store knows, and are not among l.
func (l Set) missing(checkpoints map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(checkpoints)), l.has)
}

// ReadAll reads what Find finds, and warns if that is only a part of a fleet's logs.
func ReadAll(ctx context.Context, setup *local.Setup, authority *permits.Authority, given []string, query audit.Query, each func(Log, audit.Entry) error) error {
	logs, err := Find(setup, given)
	if err != nil {
		return err
	}
	if setup.Loaded().Store.IsFleet() {
		checkpoints, err := authority.Checkpoints(ctx)
		if err != nil {
			return err
		}
		if missing := logs.missing(checkpoints); len(missing) > 0 {
			setup.Notef("warning: this leaves out the records of %s; add each log with --log", ListNames(missing))
		}
	}
	return logs.Read(ctx, query, each)
}

// ListNames puts the names of logs into one short line.
func ListNames(names []string) string {
	const listed = 10
	text := safetext.Line(strings.Join(names[:min(len(names), listed)], ", "))
	if len(names) > listed {
		text += " and " + safetext.Count(int64(len(names)-listed), "other")
	}
	return text
}
