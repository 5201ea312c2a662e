package logs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/record/bundle"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/permits"
)

// Export is the bundles of one Mission: one for each log. It must be closed.
type Export struct {
	store     bundle.Store
	sources   []audit.Options
	missionID string
	// fetched holds the store's copies of other nodes' logs, or is "".
	fetched string
}

// NewExport takes the logs in logDirs. Without any it takes this node's, and on a fleet all others that the store has. checkpoints is as in FleetOptions.
func NewExport(ctx context.Context, loaded *config.Config, authority *permits.Authority, missionID string, logDirs []string, checkpoints string) (e Export, err error) {
	e = Export{store: bundle.Store{Missions: authority, NotFound: permits.ErrNotFound}, missionID: missionID}
	own := authority.AuditOptions()
	if (logDirs != nil || checkpoints != "") && !loaded.Store.IsFleet() {
		return e, usage.Errorf("--log and --checkpoints are for a fleet; name its config with --config")
	}
	if checkpoints != "" {
		if own.Anchor, err = readCheckpoints(checkpoints); err != nil {
			return e, err
		}
	}
	logs, err := logsIn(logDirs)
	if logDirs == nil && own.Name != "" {
		logs = Set{{own.Name, own.Dir}}
	}
	for _, log := range logs {
		own.Name, own.Dir = log.Name, log.Dir
		e.sources = append(e.sources, own)
	}
	if err = cmp.Or(err, authority.CheckKeys(ctx)); err == nil && logDirs == nil && checkpoints == "" && loaded.Store.IsFleet() {
		err = e.fetchOthers(ctx, state.Of(authority))
	}
	if err == nil && e.sources == nil {
		err = usage.Errorf("this state directory has no log of the fleet; name one with --log")
	}
	if err != nil {
		e.Close()
	}
	return e, err
}

// fetchOthers leaves out a log of which the store has no whole copy. The other bundles name it.
func (e *Export) fetchOthers(ctx context.Context, db *state.DB) error {
	own := db.AuditOptions()
	// These come before the copies, which grow meanwhile.
	signed, err := db.Store.Checkpoints()
	if err == nil {
		e.fetched, err = os.MkdirTemp("", "egress-pep-logs-")
	}
	if signed[own.Name] == "" {
		e.sources = nil
	}
	for i, name := range slices.Sorted(maps.Keys(signed)) {
		if err = cmp.Or(err, ctx.Err()); err != nil || name == own.Name || signed[name] == "" {
			continue
		}
		source, whole := own, false
		source.Name, source.Dir, source.Anchor = name, filepath.Join(e.fetched, strconv.Itoa(i)), SavedCheckpoints{Signed: signed}
		var seq int64
		if seq, err = db.Store.CheckpointSeq(name); err == nil {
			whole, err = db.FetchLog(name, source.Dir, seq)
		}
		if whole {
			e.sources = append(e.sources, source)
		}
	}
	return err
}

// Close deletes the copies.
func (e Export) Close() { _ = os.RemoveAll(e.fetched) } // they are in the temporary directory

// Write writes the bundles. After an error, the last that it has begun does not verify.
func (e Export) Write(ctx context.Context, to io.Writer) (whole bundle.Summary, err error) {
	for i, source := range e.sources {
		summary, err := bundle.Export(ctx, to, e.store, source, e.missionID)
		if err != nil {
			return whole, err
		}
		if i == 0 {
			whole = summary
		} else {
			whole.Add(summary)
		}
	}
	return whole, nil
}

// WriteFile leaves a whole bundle at path, or what was there before.
func (e Export) WriteFile(ctx context.Context, path string) (bundle.Summary, error) {
	// The rename would replace a device or a link, not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return bundle.Summary{}, usage.Errorf("%s is not a regular file; name one, or leave -o out to write to standard output", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".bundle-*")
	if err != nil {
		return bundle.Summary{}, usage.Errorf("cannot write %s: %w; name a file in a directory that you can write to", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	summary, err := e.Write(ctx, draft)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return bundle.Summary{}, err
	}
	return summary, os.Rename(draft.Name(), path)
}
