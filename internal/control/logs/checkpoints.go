package logs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/egress-pep/egress-pep/internal/base/usage"
)

const maxCheckpointFileBytes = 64 << 20

// SavedCheckpoints is the JSON of `audit checkpoints`. As an anchor, it is read-only.
type SavedCheckpoints struct {
	Version int               `json:"v"`
	Signed  map[string]string `json:"checkpoints"`
}

// LoadCheckpoint returns "" for a log that has none.
func (s SavedCheckpoints) LoadCheckpoint(_ context.Context, log string) (string, error) {
	return s.Signed[log], nil
}

// SaveCheckpoint always fails.
func (SavedCheckpoints) SaveCheckpoint(context.Context, string, uint64, string) error {
	return errors.ErrUnsupported
}

func readCheckpoints(path string) (saved SavedCheckpoints, err error) {
	file, err := os.Open(path)
	if err != nil {
		return saved, usage.Errorf("cannot read --checkpoints: %w", err)
	}
	defer file.Close()
	if json.NewDecoder(io.LimitReader(file, maxCheckpointFileBytes)).Decode(&saved) != nil || saved.Version != 1 || saved.Signed == nil {
		return saved, usage.Errorf("%s is not the output of `egress-pep audit checkpoints --json`; save that again", path)
	}
	return saved, nil
}
