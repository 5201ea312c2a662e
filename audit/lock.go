package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// lockDir is flockDir, and delays Ctrl-Z for as long as the lock is held.
func lockDir(ctx context.Context, dir string, mode int, wait time.Duration) (unlock func(), err error) {
	return flockDir(ctx, dir, mode, wait, nostop.Hold)
}

// lockInnerDir is for one who holds a lockDir already, since delays must not nest.
func lockInnerDir(ctx context.Context, dir string, wait time.Duration) (unlock func(), err error) {
	return flockDir(ctx, dir, syscall.LOCK_EX, wait, func() func() { return func() {} })
}

// flockDir takes a flock on the directory itself: readers then create nothing,
// and there is no lock file whose removal would let two writers in. It polls
// because a blocking flock can be neither bounded nor cancelled.
func flockDir(ctx context.Context, dir string, mode int, wait time.Duration, hold func() (release func())) (unlock func(), err error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	fd := int(handle.Fd())
	deadline := time.Now().Add(wait)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		// Taken before the last try, so that time spent stopped does not count as a refusal.
		expired := time.Now().After(deadline)
		release := hold()
		err := syscall.Flock(fd, mode|syscall.LOCK_NB)
		if err == nil {
			return func() {
				// Closing is not enough: a child between fork and exec shares the lock.
				_ = syscall.Flock(fd, syscall.LOCK_UN)
				handle.Close()
				release()
			}, nil
		}
		release()
		switch {
		case !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR):
			err = fmt.Errorf("lock %s: %w; keep the state directory on a local file system", dir, err)
		case expired:
			err = fmt.Errorf("another process has kept %s locked for %s; continue or end it", dir, wait)
		default:
			err = ctx.Err()
		}
		if err != nil {
			handle.Close()
			return nil, err
		}
		time.Sleep(pause/2 + rand.N(pause/2))
	}
}
