package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

// A file's index says where each Mission's records are in it. Readers make it, and it may be deleted at any time. Its
// first line has how much of the file it covers, and how that ends. Each other has a quoted Mission id and byte ranges.
const (
	indexDirName = "index"
	// minIndexedBytes is the least that is worth an index, or an addition to one.
	minIndexedBytes = 1 << 20
	// maxGapBytes is what a range may hold of other records, between two of its own.
	maxGapBytes   = 8 << 10
	maxIndexBytes = 64 << 20
	// damaged stands for the Mission of a line that is not a record. Every reader is to meet those.
	damaged = "\x00"
)

type byteRange struct{ from, to int64 }

// rangesOf returns the ranges in order, and the offset from which the file must be read whole.
func (s scanner) rangesOf(ctx context.Context, dir string, file uint64, end int64, missions []string) (ranges []byteRange, covered int64, err error) {
	path := filePath(dir, file)
	indexPath := filepath.Join(dir, indexDirName, strconv.FormatUint(file, 10))
	index, _ := regularfile.Read(indexPath, maxIndexBytes) // it is made anew
	head, lines, _ := bytes.Cut(index, []byte("\n"))
	if _, _ = fmt.Sscan(string(head), &covered); covered > end || string(head) != indexHead(path, covered) { // likewise
		covered, lines = 0, nil
	}
	if end-covered >= minIndexedBytes {
		more, err := s.indexLines(ctx, path, covered, end)
		if err != nil {
			return nil, 0, err
		}
		lines, covered = append(lines, more...), end
		if os.MkdirAll(filepath.Dir(indexPath), 0o700) == nil {
			_ = keyfile.Replace(indexPath, append([]byte(indexHead(path, covered)+"\n"), lines...)) // a copy of a log may be read-only
		}
	}
	wanted := map[string]bool{strconv.Quote(damaged): true}
	for _, id := range missions {
		wanted[strconv.Quote(id)] = true
	}
	for line := range bytes.Lines(lines) {
		if id, offsets, _ := bytes.Cut(line, []byte("\t")); wanted[string(id)] {
			for _, text := range strings.Fields(string(offsets)) {
				var r byteRange
				if _, err := fmt.Sscanf(text, "%d-%d", &r.from, &r.to); err != nil {
					return nil, 0, nil
				}
				ranges = append(ranges, r)
			}
		}
	}
	slices.SortFunc(ranges, func(a, b byteRange) int { return cmp.Compare(a.from, b.from) })
	return ranges, covered, nil
}

// indexHead ends in the MAC of the last record that is covered, which tells a file that was replaced.
func indexHead(path string, covered int64) string {
	ending, _ := readPart(path, max(0, covered-int64(macTrailerBytes)), macTrailerBytes) // then it matches no index
	return fmt.Sprintf("%d %q", covered, ending)
}

func (s scanner) indexLines(ctx context.Context, path string, at, end int64) (lines []byte, err error) {
	byMission, previous := map[string][]byteRange{}, at
	err = s.scan(path, at, end, func(l line) error {
		r, flaw := parseLine(l.text)
		own := byteRange{at, at + l.size}
		if flaw != nil {
			// The record before it gives its number.
			r.MissionID, own.from = damaged, previous
		}
		if ranges := byMission[r.MissionID]; ranges != nil && own.from-ranges[len(ranges)-1].to <= maxGapBytes {
			ranges[len(ranges)-1].to = own.to
		} else {
			byMission[r.MissionID] = append(ranges, own)
		}
		previous, at = at, own.to
		return ctx.Err()
	})
	for id, ranges := range byMission {
		lines = append(strconv.AppendQuote(lines, id), '\t')
		for _, r := range ranges {
			lines = fmt.Appendf(lines, "%d-%d ", r.from, r.to)
		}
		lines = append(lines, '\n')
	}
	return lines, err
}
