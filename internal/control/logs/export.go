package logs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/record/bundle"
	"github.com/egress-pep/egress-pep/permits"
)

// Export is the bundle of one Mission, from one log.
type Export struct {
	store     bundle.Store
	source    audit.Options
	missionID string
}

// NewExport takes this node's log, or on a fleet the one in logDir. checkpoints is as in FleetOptions.
func NewExport(ctx context.Context, loaded *config.Config, authority *permits.Authority, missionID, logDir, checkpoints string) (Export, error) {
	source, err := exportSource(ctx, loaded, authority, logDir, checkpoints)
	return Export{bundle.Store{Missions: authority, NotFound: permits.ErrNotFound}, source, missionID}, err
}

// Write writes the bundle. After an error, what it has written does not verify.
func (e Export) Write(ctx context.Context, to io.Writer) (bundle.Summary, error) {
	return bundle.Export(ctx, to, e.store, e.source, e.missionID)
}

func exportSource(ctx context.Context, loaded *config.Config, authority *permits.Authority, logDir, checkpoints string) (source audit.Options, err error) {
	if logDir+checkpoints != "" && !loaded.Store.IsFleet() {
		return source, usage.Errorf("--log and --checkpoints are for a fleet; name its config with --config")
	}
	source = authority.AuditOptions()
	if logDir != "" {
		logs, err := logsAt(logDir)
		if err != nil {
			return source, err
		}
		if len(logs) > 1 {
			return source, usage.Errorf("%s holds %d logs, and a bundle is of one; export each by itself", logDir, len(logs))
		}
		source.Name, source.Dir = logs[0].Name, logs[0].Dir
	}
	if source.Name == "" {
		return source, usage.Errorf("this state directory has no log of the fleet; name one with --log")
	}
	if checkpoints != "" {
		if source.Anchor, err = readCheckpoints(checkpoints); err != nil {
			return source, err
		}
	}
	return source, authority.CheckKeys(ctx)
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
