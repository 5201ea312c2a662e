package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
)

// lockFunc is filelock.Wait or filelock.WaitNested.
type lockFunc func(context.Context, *os.File, filelock.Mode) (unlock func(), err error)

// lockDir locks the directory itself: readers then create nothing, and there is no
// lock file whose removal would let two writers in.
func lockDir(ctx context.Context, lock lockFunc, dir string, mode filelock.Mode, wait time.Duration) (unlock func(), err error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, wait, filelock.ErrBusy)
	defer cancel()
	if unlock, err = lock(limited, handle, mode); errors.Is(err, filelock.ErrBusy) {
		return nil, fmt.Errorf("another process has kept %s locked for %s; continue or end it", dir, wait)
	} else if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return unlock, nil
}
