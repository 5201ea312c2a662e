package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	fileSuffix = ".jsonl"
	fileDigits = 20
)

var (
	errTooLong    = errors.New("the line is longer than 1 MiB: it was edited or damaged")
	errUnfinished = errors.New("the file ends in the middle of a line: it was cut")
)

// filePath names a file after its first record, so that names sort in chain order.
func filePath(dir string, first uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%0*d%s", fileDigits, first, fileSuffix))
}

// listFiles returns the numbers of the log's files, oldest first.
func listFiles(dir string) ([]uint64, error) {
	handle, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	names, err := handle.Readdirnames(0)
	files := numbersIn(names, fileSuffix)
	// A cut takes effect when the file that follows it appears. What is left before that is only yet to be deleted.
	for _, first := range numbersIn(names, cutSuffix) {
		if at, found := slices.BinarySearch(files, first); found {
			files = files[at:]
		}
	}
	return files, err
}

func numbersIn(names []string, suffix string) (numbers []uint64) {
	for _, name := range names {
		digits, found := strings.CutSuffix(name, suffix)
		if number, err := strconv.ParseUint(digits, 10, 63); found && err == nil && len(digits) == fileDigits {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// tail is the end of a file.
type tail struct {
	last []byte // the last whole line; nil if there is none
	end  int64  // the offset past its newline
	torn []byte // what follows it
}

// readTail returns errTooLong if no writer could have left such a tail.
func readTail(path string) (tail, error) {
	file, err := os.Open(path)
	if err != nil {
		return tail{}, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return tail{}, err
	}
	for window := int64(4096); ; window *= 4 {
		start := max(0, size-window)
		buf := make([]byte, size-start)
		if _, err := file.ReadAt(buf, start); err != nil {
			return tail{}, err
		}
		end := bytes.LastIndexByte(buf, '\n') + 1
		t := tail{end: start + int64(end), torn: buf[end:]}
		begin := 0
		if end > 0 {
			begin = bytes.LastIndexByte(buf[:end-1], '\n') + 1
			t.last = buf[begin : end-1]
		}
		if len(t.last) > maxLineBytes || len(t.torn) > maxLineBytes {
			return tail{end: size}, errTooLong
		}
		if begin > 0 || start == 0 {
			return t, nil
		}
	}
}

// line is a line of a file, without its newline. The text lasts until the next
// line is read.
type line struct {
	text []byte
	size int64 // its bytes in the file
	flaw error // errTooLong or errUnfinished, and then there is no text
}

// scanner reads lines in bounded memory, reusing one buffer for every file.
type scanner struct{ reader *bufio.Reader }

func newScanner() scanner { return scanner{bufio.NewReaderSize(nil, maxLineBytes+1)} }

// scan passes on the lines between two offsets of a file.
func (s scanner) scan(path string, from, to int64, each func(line) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	s.reader.Reset(io.NewSectionReader(file, from, to-from))
	for {
		l, err := s.next()
		if err != nil || l.size == 0 {
			return err
		}
		if err := each(l); err != nil {
			return err
		}
	}
}

func (s scanner) next() (line, error) {
	var l line
	for {
		chunk, err := s.reader.ReadSlice('\n')
		l.size += int64(len(chunk))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			l.flaw = errTooLong
			continue
		case errors.Is(err, io.EOF):
			l.flaw = cmp.Or(l.flaw, errUnfinished)
		case err != nil:
			return line{}, err
		case l.flaw == nil:
			l.text = chunk[:len(chunk)-1]
		}
		return l, nil
	}
}

// listing caches the list of files, so that a commit need not read a directory that only grows.
type listing struct {
	files []uint64
	// changed is the directory's time of change when it was read. It is zero if that was so
	// recent that a later change could get the same one.
	changed time.Time
}

func (l *listing) of(dir string) ([]uint64, error) {
	const coarsestClock = 2 * time.Second
	info, err := os.Stat(dir)
	if err != nil {
		return listFiles(dir)
	}
	if !l.changed.IsZero() && l.changed.Equal(info.ModTime()) {
		return l.files, nil
	}
	l.changed = time.Time{}
	if l.files, err = listFiles(dir); err == nil && time.Since(info.ModTime()) > coarsestClock {
		l.changed = info.ModTime()
	}
	return l.files, err
}
