package audit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/stall"
)

// chain extends the files. It finds the head anew under each lock, because
// another process may have moved it.
type chain struct {
	dir    string
	tuning tuning
	logger *zap.Logger
	// grown wakes the checkpointer.
	grown chan struct{}

	mu       sync.Mutex // guards what follows; taken before the directory's lock
	lock     logLock    // valid inside locked
	keys     *keyring
	seen     mark   // the newest record that this process wrote or adopted
	durable  mark   // the newest record that this process wrote and fsynced
	unsynced []byte // the lines up to seen, after their fsync has failed
	buffer   []byte
	listing  listing
}

// tip is where the next record goes, and the record that it follows.
type tip struct {
	head   mark
	file   uint64
	offset int64
	keyID  string // the head's MAC key; "" if the next record follows none
}

// extend writes records and fsyncs them. If only the fsync fails, placed is true: the
// records are in the file, and the caller must not pass them again.
func (c *chain) extend(bodies []body) (placed bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.resync(); err != nil {
		return false, err
	}
	file, err := c.place(bodies)
	if err != nil {
		return false, err
	}
	// The fsync is outside the directory's lock, so that a busy process does not starve others.
	if err := c.syncAndClose(file); err != nil {
		c.unsynced = c.buffer
		return true, err
	}
	c.setDurable(c.seen)
	return true, nil
}

// place writes the records once, however often the lock is taken over.
func (c *chain) place(bodies []body) (file *os.File, err error) {
	var written mark
	err = c.locked(func() error {
		at, err := c.findTip(mark{})
		if err != nil {
			return err
		}
		// Whoever took the lock over made its copy either before the last try's write or after it.
		if written.Seq > 0 {
			if copied, err := (tipReader{c.dir, c.keys}).hasRecord(written); err != nil {
				return err
			} else if copied {
				file, err = os.Open(filePath(c.dir, written.File))
				c.seen = written
				return err
			}
		}
		if at.offset >= c.tuning.fileBytes {
			// A later fsync of the new file would not cover others' lines in this one.
			if err := c.syncPath(filePath(c.dir, at.file)); err != nil {
				return err
			}
			at.file, at.offset = at.head.Seq+1, 0
		}
		if file, err = c.openAt(at); err != nil {
			return err
		}
		written = c.encodeLines(at, bodies...)
		if _, err := c.tuning.write(file, c.buffer, at.offset); err != nil {
			// All or nothing, so that a retry repeats no record.
			return errors.Join(err, file.Truncate(at.offset), file.Close())
		}
		if err := c.lock.check(); err != nil {
			return errors.Join(err, file.Close())
		}
		c.seen = written
		return nil
	})
	return file, err
}

// reconcile makes sure that the log either has the checkpointed record or
// records a break. Only then may the returned head replace the checkpoint.
// It also looks for writers that died, which would cost too much at every write.
func (c *chain) reconcile(checkpointed mark) (mark, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.resync(); err != nil {
		return mark{}, err
	}
	err := c.locked(func() error {
		at, err := c.findTip(checkpointed)
		if err == nil {
			_, err = c.recordCrash(at, nil)
		}
		return err
	})
	return c.durable, err
}

func (c *chain) setDurable(head mark) {
	c.durable = head
	select {
	case c.grown <- struct{}{}:
	default:
	}
}

func (c *chain) durableSeq() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.durable.Seq
}

// locked runs use under the log's lock, and again if that is taken over meanwhile.
func (c *chain) locked(use func() error) error {
	if err := os.MkdirAll(filepath.Join(c.dir, writersDirName), 0o700); err != nil {
		return err
	}
	ctx, cancel := stall.WithTimeout(context.Background(), c.tuning.lockWait, lockedTooLong(c.dir, c.tuning.lockWait))
	defer cancel()
	return underLock(ctx, c.dir, filelock.Exclusive, func(lock logLock) error {
		c.lock = lock
		return use()
	})
}

// encodeLines fills the buffer with the lines for a tip, and returns the head they make.
// Whoever first uses a new key records the rotation, so none goes unrecorded if
// the process that made the key dies, or belongs to another log.
func (c *chain) encodeLines(at tip, bodies ...body) mark {
	head, keyID := at.head, c.keys.set.CurrentMAC
	if at.keyID != "" && at.keyID != keyID {
		bodies = append([]body{rotationBody(time.Now(), at.keyID, c.keys.set)}, bodies...)
	}
	c.buffer = c.buffer[:0]
	for _, b := range bodies {
		head.Seq++
		c.buffer, head.MAC = appendLine(c.buffer, head.Seq, b, head.MAC, keyID, c.keys.macs[keyID])
	}
	head.File, head.End = at.file, at.offset+int64(len(c.buffer))
	return head
}

// openAt makes a file's name durable before its first byte, so that those who
// write to it later need not.
func (c *chain) openAt(at tip) (*os.File, error) {
	path := filePath(c.dir, at.file)
	file, err := c.lock.open(path)
	if errors.Is(err, fs.ErrNotExist) && at.offset == 0 {
		if err = c.lock.install(path, func(*os.File) error { return nil }); err == nil {
			file, err = c.lock.open(path)
		}
	}
	if err != nil || at.offset > 0 {
		return file, err
	}
	if err := c.syncNames(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// syncNames covers the directory's own name too, since it may be new.
func (c *chain) syncNames() error {
	return errors.Join(c.syncPath(c.dir), c.syncPath(filepath.Dir(filepath.Clean(c.dir))))
}

// resync writes the same bytes to the same place again: after a failed fsync
// the kernel may count the pages as clean, and a bare retry would prove nothing.
func (c *chain) resync() error {
	if c.unsynced == nil {
		return nil
	}
	path := filePath(c.dir, c.seen.File)
	if info, err := os.Stat(path); os.IsNotExist(err) || (err == nil && info.Size() < c.seen.End) {
		c.unsynced = nil // findTip will record the loss
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(c.unsynced, c.seen.End-int64(len(c.unsynced)))
	if err := errors.Join(err, c.syncAndClose(file)); err != nil {
		return err
	}
	c.unsynced = nil
	c.setDurable(c.seen)
	return nil
}

func (c *chain) syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return c.syncAndClose(file)
}

func (c *chain) syncAndClose(file *os.File) error {
	return errors.Join(c.tuning.fsync(file), file.Close())
}
