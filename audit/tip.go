package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// damage says why a writer cannot simply continue the chain that it found.
type damage string

func (d damage) Error() string { return string(d) }

// findTip checks the end of the log against what this process saw before and
// against a checkpoint, and records any crash or break. The lock must be held.
func (c *chain) findTip(anchored mark) (tip, error) {
	c.keys.refresh()
	files, err := c.listing.of(c.dir)
	if err != nil {
		return tip{}, err
	}
	at, torn, err := c.readTip(files)
	if err == nil {
		err = c.requireRecord(anchored, at.head, files)
	}
	if err == nil {
		err = c.requireRecord(c.seen, at.head, files)
	}
	if found := damage(""); errors.As(err, &found) {
		return c.recordBreak(found, files, max(at.head.Seq, anchored.Seq, c.seen.Seq))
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

// readTip finds the last record, and any torn line after it.
func (c *chain) readTip(files []uint64) (at tip, torn []byte, err error) {
	at = tip{head: mark{MAC: genesis}, file: 1}
	if len(files) == 0 {
		return at, nil, nil
	}
	if at, torn, err = c.readEnd(files[len(files)-1]); err != nil {
		return tip{}, nil, err
	}
	if at.offset > 0 {
		return at, torn, nil
	}
	// A crash or a full disk can leave the newest file without a record.
	if len(files) > 1 {
		before, _, err := c.readEnd(files[len(files)-2])
		if err != nil {
			return tip{}, nil, err
		}
		at.head, at.keyID = before.head, before.keyID
	}
	if at.head.Seq+1 != at.file {
		return at, nil, damage(fmt.Sprintf("the records before %d were missing", at.file))
	}
	return at, torn, nil
}

// readEnd authenticates a file's last record. For a file without one, the head
// is that of an empty log.
func (c *chain) readEnd(file uint64) (at tip, torn []byte, err error) {
	path := filePath(c.dir, file)
	t, err := readTail(path)
	if errors.Is(err, errTooLong) {
		return tip{}, nil, damagedEnd(path, err)
	}
	if err != nil || t.last == nil {
		return tip{head: mark{MAC: genesis}, file: file}, t.torn, err
	}
	r, err := c.keys.authenticate(t.last)
	if errors.Is(err, errUnknownKey) {
		// Another process may have rotated the keys.
		if err := c.keys.reload(); err != nil {
			return tip{}, nil, err
		}
		r, err = c.keys.authenticate(t.last)
	}
	if errors.Is(err, errUnknownKey) || errors.Is(err, errVersion) {
		// More likely this process's fault than the log's, so it must not mark the log for good.
		return tip{}, nil, fmt.Errorf("cannot continue %s: %w; mend that, or move the file away to carry on with a recorded break", path, err)
	}
	if err != nil {
		return tip{}, nil, damagedEnd(path, err)
	}
	if r.Seq < file {
		return tip{}, nil, damagedEnd(path, errors.New("the record belongs in an earlier file"))
	}
	head := mark{Seq: r.Seq, MAC: r.mac, File: file, End: t.end}
	return tip{head: head, file: file, offset: t.end, keyID: r.keyID}, t.torn, nil
}

func damagedEnd(path string, cause error) damage {
	return damage(fmt.Sprintf("the last line of %s was unsound (%v)", filepath.Base(path), cause))
}

// requireRecord returns damage unless a record is still in its place, or a
// break has been recorded since it was written.
func (c *chain) requireRecord(want, head mark, files []uint64) error {
	if want.Seq == 0 || want == head {
		return nil
	}
	if want.Seq < head.Seq {
		if held, err := c.holds(want); held || err != nil {
			return err
		}
		if broken, err := c.brokenSince(want.Seq, files); broken || err != nil {
			return err
		}
	}
	switch {
	case head.Seq == 0:
		return damage(fmt.Sprintf("the log had reached record %d and was deleted or emptied", want.Seq))
	case head.Seq < want.Seq:
		return damage(fmt.Sprintf("the log had reached record %d and was cut back to record %d", want.Seq, head.Seq))
	}
	return damage(fmt.Sprintf("record %d had been moved, removed or replaced", want.Seq))
}

func (c *chain) holds(want mark) (bool, error) {
	ending := appendEnding(nil, want.MAC)
	found, err := readPart(filePath(c.dir, want.File), want.End-int64(len(ending)), len(ending))
	return bytes.Equal(found, ending), err
}

// brokenSince needs only the first line of each file, since a break begins one.
func (c *chain) brokenSince(seq uint64, files []uint64) (bool, error) {
	const breakBytes = 4096 // more than any log_break record
	for _, file := range files {
		if file <= seq {
			continue
		}
		start, err := readPart(filePath(c.dir, file), 0, breakBytes)
		if err != nil {
			return false, err
		}
		first, _, _ := bytes.Cut(start, []byte("\n"))
		if r, err := c.keys.authenticate(first); err == nil && r.Type == typeBreak && r.Seq == file {
			return true, nil
		}
	}
	return false, nil
}

// readPart returns fewer bytes, and no error, from a short or missing file.
func readPart(path string, offset int64, length int) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, int64(length)))
}
