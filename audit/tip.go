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

// tipReader examines the end of a log, and never writes to it. Its caller has the directory's lock.
type tipReader struct {
	dir  string
	keys *keyring
}

// readTip finds the last record, and any torn line after it.
func (r tipReader) readTip(files []uint64) (at tip, torn []byte, err error) {
	at = tip{head: mark{MAC: genesis}, file: 1}
	if len(files) == 0 {
		return at, nil, nil
	}
	if at, torn, err = r.readEnd(files[len(files)-1]); err != nil {
		return tip{}, nil, err
	}
	if at.offset > 0 {
		return at, torn, nil
	}
	// A crash or a full disk can leave the newest file without a record.
	if len(files) > 1 {
		before, _, err := r.readEnd(files[len(files)-2])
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
func (r tipReader) readEnd(file uint64) (at tip, torn []byte, err error) {
	path := filePath(r.dir, file)
	t, err := readTail(path)
	if errors.Is(err, errTooLong) {
		return tip{}, nil, damagedEnd(path, err)
	}
	if err != nil || t.last == nil {
		return tip{head: mark{MAC: genesis}, file: file}, t.torn, err
	}
	last, err := r.keys.authenticate(t.last)
	if errors.Is(err, errUnknownKey) {
		// Another process may have rotated the keys.
		if err := r.keys.reload(); err != nil {
			return tip{}, nil, err
		}
		last, err = r.keys.authenticate(t.last)
	}
	if errors.Is(err, errUnknownKey) || errors.Is(err, errVersion) {
		// This process more likely has the wrong keys or version, so no permanent break is recorded.
		return tip{}, nil, fmt.Errorf("cannot continue %s: %w; mend that, or move the file away to carry on with a recorded break", path, err)
	}
	if err != nil {
		return tip{}, nil, damagedEnd(path, err)
	}
	if last.Seq < file {
		return tip{}, nil, damagedEnd(path, errors.New("the record belongs in an earlier file"))
	}
	head := mark{Seq: last.Seq, MAC: last.mac, File: file, End: t.end}
	return tip{head: head, file: file, offset: t.end, keyID: last.keyID}, t.torn, nil
}

func damagedEnd(path string, cause error) damage {
	return damage(fmt.Sprintf("the last line of %s was unsound (%v)", filepath.Base(path), cause))
}

// requireRecord returns damage unless a record is still in its place, or a
// break has been recorded since it was written.
func (r tipReader) requireRecord(want, head mark, files []uint64) error {
	if want.Seq == 0 || want == head {
		return nil
	}
	if want.Seq < head.Seq {
		if found, err := r.hasRecord(want); found || err != nil {
			return err
		}
		// Its file has been pruned, or its end put in another. That is for Verify to check.
		if want.File < files[0] && r.keys.reload() == nil {
			if cut, _ := readCut(r.keys, r.dir, files); cut.Seq > 0 {
				return nil
			}
		}
		if broken, err := r.brokenSince(want.Seq, files); broken || err != nil {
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

func (r tipReader) hasRecord(want mark) (bool, error) {
	ending := appendEnding(nil, want.MAC)
	found, err := readPart(filePath(r.dir, want.File), want.End-int64(len(ending)), len(ending))
	return bytes.Equal(found, ending), err
}

// brokenSince needs only the first line of each file, since a break begins one.
func (r tipReader) brokenSince(seq uint64, files []uint64) (bool, error) {
	const breakBytes = 4096 // more than any log_break record
	for _, file := range files {
		if file <= seq {
			continue
		}
		start, err := readPart(filePath(r.dir, file), 0, breakBytes)
		if err != nil {
			return false, err
		}
		first, _, _ := bytes.Cut(start, []byte("\n"))
		if rec, err := r.keys.authenticate(first); err == nil && rec.Type == typeBreak && rec.Seq == file {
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
