package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/keyfile"
)

// recordCrash replaces a torn line with a record of it. It writes over the
// line before it truncates, so that a second crash cannot erase the first.
func (c *chain) recordCrash(at tip, torn []byte) (tip, error) {
	file, err := c.openAt(at)
	if err != nil {
		return tip{}, err
	}
	members := fmt.Appendf(nil, `"torn_bytes":%d,"torn_sha256":"%x"`, len(torn), sha256.Sum256(torn))
	head := c.seal(at, newBody(time.Now(), typeCrash, "", members))
	if _, err = file.WriteAt(c.buffer, at.offset); err == nil {
		err = file.Truncate(head.End)
	}
	if err := errors.Join(err, syncAndClose(file)); err != nil {
		return tip{}, err
	}
	c.logger.Warn("audit log ended in a torn line; the crash is recorded", zap.Uint64("seq", head.Seq))
	return c.advance(head), nil
}

// recordBreak carries on in a new file, which leaves the damaged one as
// evidence. Refusing instead would stop every gateway, and every revocation,
// until someone restored a backup that may not exist.
//
// The record is numbered past all that is known to have existed. So the next
// checkpoint outranks the old one and covers the break, which can then be
// removed only by making another.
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
	head := c.seal(at, newBody(time.Now(), typeBreak, "", fmt.Appendf(nil, `"reason":%s`, quote(string(found)))))
	// Whole or not at all: an empty file here would look like further damage.
	if err := keyfile.Replace(filePath(c.dir, at.file), c.buffer); err != nil {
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
	c.seen, c.durable = head, head
	return tip{head: head, file: head.File, offset: head.End}
}

// outageBody records that writes failed. Until it can be written it is also the
// probe that finds out when they work again.
func outageBody(now time.Time, cause error) body {
	return newBody(now, typeOutage, "", fmt.Appendf(nil, `"reason":%s`, quote(cause.Error())))
}
