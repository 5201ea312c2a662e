package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
)

// seekBytes is where a binary search stops, and the size of a backward read.
const seekBytes = 64 << 10

// ReadAfter is [Read] for the records that follow the one numbered seq. It finds its
// place without reading what comes before, so a fault's line number may be 0. It
// reports a fault that it passed even when another error ends it.
func ReadAfter(ctx context.Context, dir string, seq uint64, q Query, each func(Entry) error) error {
	r := reader{dir: dir, query: q, scanner: newScanner(), each: func(e Entry) error {
		if e.Seq <= seq {
			return nil
		}
		return each(e)
	}}
	view, err := takeSnapshot(ctx, dir)
	if err == nil && seq > 0 {
		r.file, r.offset, _, err = view.seek(dir, seq, r.scanner)
	}
	midFile, firstFile := r.offset > 0, filePath(dir, r.file)
	if err == nil {
		err = q.poll(ctx, func() error { return r.catchUp(ctx) })
	}
	if r.broken == nil {
		return err
	}
	if midFile && r.broken.File == firstFile {
		r.broken.Line = 0
	}
	if err == nil {
		return r.broken
	}
	return errors.Join(r.broken, err)
}

// ReadBefore passes on the records that precede the one numbered seq, newest first. With
// 0 it starts at the end of the log. It leaves out what is not a record.
func ReadBefore(ctx context.Context, dir string, seq uint64, each func(Entry) error) error {
	view, err := takeSnapshot(ctx, dir)
	if err != nil || len(view.files) == 0 {
		return err
	}
	lines := newScanner()
	last, end := view.files[len(view.files)-1], view.newestEnd
	if seq > 0 {
		if last, _, end, err = view.seek(dir, seq, lines); err != nil {
			return err
		}
	}
	for _, file := range slices.Backward(view.files) {
		if file > last {
			continue
		}
		if file < last {
			if end, err = view.size(dir, file); err != nil {
				return err
			}
		}
		err := scanBackward(ctx, filePath(dir, file), end, func(text []byte) error {
			if rec, flaw := parseLine(text); flaw == nil && (seq == 0 || rec.Seq < seq) && json.Valid(text) {
				rec.Line = bytes.Clone(rec.Line)
				return each(rec.Entry)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s snapshot) size(dir string, file uint64) (int64, error) {
	info, err := os.Stat(filePath(dir, file))
	if err != nil {
		return 0, err
	}
	return min(info.Size(), s.end(file)), nil
}

var errFound = errors.New("found")

// seek finds a short range of whole lines by binary search. The records before it are
// numbered below seq, and those after it from seq up.
func (s snapshot) seek(dir string, seq uint64, lines scanner) (file uint64, from, to int64, err error) {
	if len(s.files) == 0 {
		return 0, 0, 0, nil
	}
	later, _ := slices.BinarySearch(s.files, seq)
	file = s.files[max(0, later-1)]
	to, err = s.size(dir, file)
	for err == nil && to-from > seekBytes {
		at, atSeq, partial := from+(to-from)/2, uint64(0), true
		err = lines.scan(filePath(dir, file), at, to, func(l line) error {
			if rec, flaw := parseLine(l.text); !partial && flaw == nil {
				atSeq = rec.Seq
				return errFound
			}
			at, partial = at+l.size, false
			return nil
		})
		if !errors.Is(err, errFound) {
			break
		}
		if err = nil; atSeq < seq {
			from = at
		} else {
			to = at
		}
	}
	return file, from, to, err
}

// scanBackward passes on the lines that end by an offset, last first.
func scanBackward(ctx context.Context, path string, end int64, each func(text []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// pending is the end of a line whose start is still to be read.
	for pending := []byte(nil); end > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		start := max(0, end-seekBytes)
		chunk := make([]byte, end-start, end-start+int64(len(pending)))
		if _, err := io.ReadFull(io.NewSectionReader(file, start, end-start), chunk); err != nil {
			return err
		}
		texts := bytes.Split(append(chunk, pending...), []byte("\n"))
		if end = start; start > 0 {
			pending, texts = texts[0], texts[1:]
		}
		if len(pending) > maxLineBytes {
			pending = nil
		}
		for _, text := range slices.Backward(texts) {
			if err := each(text); err != nil {
				return err
			}
		}
	}
	return nil
}
