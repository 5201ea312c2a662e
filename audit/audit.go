// Package audit keeps a log in which an edit, a gap or a cut shows.
//
// Records are JSON Lines, each with a sequence number and an HMAC that covers
// the one before. All processes that [Open] a directory extend the same chain,
// and give its signed head to an [Anchor]. [Read] streams the records and
// [Verify] checks them. The formats are in docs/reference/audit-log.md.
package audit

import (
	"context"
	"encoding/json"
	"errors"

	"go.uber.org/zap"
)

// Anchor keeps signed checkpoints away from the log, so that cutting the log
// does not also remove the evidence of its length.
type Anchor interface {
	// SaveCheckpoint keeps, for each log name, the checkpoint with the highest seq.
	SaveCheckpoint(ctx context.Context, log string, seq uint64, signed string) error
	// LoadCheckpoint returns "" when the log has no checkpoint.
	LoadCheckpoint(ctx context.Context, log string) (signed string, err error)
}

// Options says where a log, its keys and its checkpoint are. All but Logger
// are required.
type Options struct {
	// Dir holds the log's files. It must be on a local file system.
	Dir string
	// KeysDir holds the key file, which several logs may share.
	KeysDir string
	// Name identifies the log to the Anchor. It must be the same for every
	// process of Dir, must never change, and must differ from any other directory's.
	Name   string
	Anchor Anchor
	Logger *zap.Logger
}

func (o Options) check() error {
	if o.Dir == "" || o.KeysDir == "" || o.Name == "" || o.Anchor == nil {
		return errors.New("audit options are incomplete; set Dir, KeysDir, Name and Anchor")
	}
	return nil
}

// Event is what a caller records.
type Event struct {
	// Type is the line's event_type. The log keeps "repeated", "log_crash",
	// "log_outage", "log_break", "log_prune" and "log_key_rotation" for itself.
	Type string
	// MissionID may be empty.
	MissionID string
	// Members is a JSON object, or empty. Its members go flat into the line, so
	// none may be named v, seq, time, event_type, mission_id, kid, prev or mac,
	// in any letter case. The log does not keep the slice.
	Members json.RawMessage
}
