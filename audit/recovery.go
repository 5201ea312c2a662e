package audit

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"go.uber.org/zap"
)

// findTip checks the end of the log against what this process saw before and
// against a checkpoint, and records any crash or break. The lock must be held.
func (c *chain) findTip(checkpointed mark) (tip, error) {
	c.keys.refresh()
	files, err := c.listing.of(c.dir)
	if err != nil {
		return tip{}, err
	}
	reader := tipReader{c.dir, c.keys}
	at, torn, err := reader.readTip(files)
	if err == nil {
		err = reader.requireRecord(checkpointed, at.head, files)
	}
	if err == nil {
		err = reader.requireRecord(c.seen, at.head, files)
	}
	if lost := c.lock.check(); lost != nil {
		return tip{}, lost // what was read may be half of another's work
	}
	if found := damage(""); errors.As(err, &found) {
		return c.recordBreak(found, files, max(at.head.Seq, checkpointed.Seq, c.seen.Seq))
	}
	if err != nil {
		return tip{}, err
	}
	c.seen = at.head
	if len(torn) > 0 {
		return c.recordCrash(at, torn)
	}
	return at, nil
}

// crash is the members of a log_crash record.
type crash struct {
	Writers    []deadWriter `json:"writers,omitempty"`
	TornBytes  int          `json:"torn_bytes,omitempty"`
	TornSHA256 string       `json:"torn_sha256,omitempty"`
}

// recordCrash records the writers that have died, if any, in place of the torn
// line, if any. Their files are removed last: a second crash may repeat the record, but
// cannot lose it.
func (c *chain) recordCrash(at tip, torn []byte) (tip, error) {
	dead, err := findDeadWriters(c.dir)
	if err != nil || len(dead)+len(torn) == 0 {
		return at, err
	}
	found := crash{Writers: dead[:min(len(dead), maxListedWriters)], TornBytes: len(torn)}
	if len(torn) > 0 {
		found.TornSHA256 = fmt.Sprintf("%x", sha256.Sum256(torn))
	}
	object, err := json.Marshal(found)
	if err != nil {
		return tip{}, err
	}
	if at, err = c.writeOwn(at, newBody(time.Now(), typeCrash, "", object[1:len(object)-1])); err != nil {
		return tip{}, err
	}
	c.logger.Warn("a process ended without closing the audit log; the crash is recorded", zap.Uint64("seq", at.head.Seq))
	return at, removeWriterFiles(c.dir, found.Writers)
}

// writeOwn writes and fsyncs the log's own records while the lock is held. It
// writes over a torn line before it truncates, so that a second crash cannot
// erase the first.
func (c *chain) writeOwn(at tip, bodies ...body) (tip, error) {
	file, err := c.openAt(at)
	if err != nil {
		return tip{}, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return tip{}, errors.Join(err, file.Close())
	}
	head := c.encodeLines(at, bodies...)
	if _, err = file.WriteAt(c.buffer, at.offset); err == nil {
		size = head.End
	}
	if err := errors.Join(err, file.Truncate(size), c.syncAndClose(file), c.lock.check()); err != nil {
		return tip{}, err
	}
	return c.advance(head), nil
}

// recordBreak carries on in a new file, which leaves the damaged one as
// evidence. Refusing instead would stop every gateway, and every revocation,
// until someone restored a backup that may not exist.
//
// The record is numbered past all that is known to have existed. So the next
// checkpoint replaces the old one and covers the break. Removing the break's record
// would then show as another break.
func (c *chain) recordBreak(found damage, files []uint64, highest uint64) (tip, error) {
	if len(files) > 0 {
		last, err := c.lastPossibleSeq(files[len(files)-1])
		if err != nil {
			return tip{}, err
		}
		highest = max(highest, last)
	}
	if highest >= math.MaxInt64/2 {
		return tip{}, fmt.Errorf("%s has a number that no log reaches; move it away", filePath(c.dir, highest))
	}
	at := tip{head: mark{Seq: highest, MAC: genesis}, file: highest + 1}
	head := c.encodeLines(at, newBody(time.Now(), typeBreak, "", fmt.Appendf(nil, `"reason":%s`, quote(string(found)))))
	// Whole or not at all: an empty file here would look like further damage.
	err := c.lock.install(filePath(c.dir, at.file), func(draft *os.File) error {
		_, err := draft.Write(c.buffer)
		return errors.Join(err, draft.Sync())
	})
	if err != nil {
		return tip{}, err
	}
	if err := c.syncNames(); err != nil {
		return tip{}, err
	}
	c.logger.Error("audit chain is broken; the break is recorded, and `audit verify` will keep reporting it",
		zap.String("reason", string(found)), zap.Uint64("seq", head.Seq))
	return c.advance(head), nil
}

// lastPossibleSeq counts lines, because a damaged file's numbers cannot be trusted.
func (c *chain) lastPossibleSeq(file uint64) (uint64, error) {
	var lines uint64
	err := newScanner().scan(filePath(c.dir, file), 0, math.MaxInt64, func(line) error {
		lines++
		return nil
	})
	return file + max(lines, 1) - 1, err
}

func (c *chain) advance(head mark) tip {
	c.seen = head
	c.setDurable(head)
	return tip{head: head, file: head.File, offset: head.End, keyID: c.keys.set.CurrentMAC}
}

// outageBody records that writes failed. The writer keeps retrying this record, and so
// finds out when they work again.
func outageBody(now time.Time, cause error) body {
	return newBody(now, typeOutage, "", fmt.Appendf(nil, `"reason":%s`, quote(cause.Error())))
}
