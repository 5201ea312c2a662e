package sse

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// rewrite reads a stream and writes it again. It also returns the data of each event.
func rewrite(stream string, maxBytes int) (written string, data []string, err error) {
	var out []byte
	for r := NewReader(strings.NewReader(stream), maxBytes); ; {
		e, err := r.Next()
		if err != nil {
			return string(out), data, err
		}
		if out = e.Append(out); !e.IsComment {
			data = append(data, string(e.Data))
		}
	}
}

var streams = []struct{ name, in, want string }{
	{"fields keep their spelling", "event:a\ndata:1\nid: 7\n\n", "event:a\nid: 7\ndata: 1\n\n"},
	{"every line ending", "data: 1\r\ndata: 2\r\rdata: 3\n\r\n", "data: 1\ndata: 2\n\ndata: 3\n\n"},
	{"only one space is dropped", "data:  1\n\n", "data:  1\n\n"},
	{"data without a value", "data\ndata:\n\n", "data: \ndata: \n\n"},
	{"names that only resemble data", "dat\ndata2: 1\nData: 1\n data: 1\n\n", "dat\ndata2: 1\nData: 1\n data: 1\n\n"},
	{"byte order marks", "\uFEFFdata: \uFEFF\n\uFEFFdata: 2\n\n", "data: \uFEFF\ndata: 2\n\n"},
	{"a keep-alive needs no empty line", ": ping\n", ": ping\n"},
	{"a comment does not split an event", "data: 1\n: c\ndata: 2\n\n", ": c\ndata: 1\ndata: 2\n\n"},
	{"an unfinished event is dropped", "data: 1\n\ndata: 2\n", "data: 1\n\n"},
}

func TestStreamsAreReadAsTheStandardSays(t *testing.T) {
	for _, c := range streams {
		if got, _, err := rewrite(c.in, 100); got != c.want || !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
	}
}

func TestTheLimitIsForEachEvent(t *testing.T) {
	if _, data, err := rewrite(strings.Repeat("data: 1\n\n", 50), 20); len(data) != 50 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d small events, and %v", len(data), err)
	}
	for _, part := range []string{"x", "data: 1\n", "id: 1\n"} {
		if _, _, err := rewrite(strings.Repeat(part, 50), 20); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%q, repeated: %v", part, err)
		}
	}
}

func TestTheLastValueOfAFieldCounts(t *testing.T) {
	e, err := NewReader(strings.NewReader("id: 1\nevent:a: b\nid: 2\n\n"), 100).Next()
	if err != nil || e.Field("id") != "2" || e.Field("event") != "a: b" || e.Field("retry") != "" {
		t.Errorf("got %q, %v", e.Fields, err)
	}
}

// plainData is a simple parser to compare with, which needs the whole stream in memory.
func plainData(stream string) (data []string) {
	lines, current := regexp.MustCompile("\r\n|\r|\n").Split(stream, -1), ""
	for _, line := range lines[:len(lines)-1] {
		for line != "" && strings.IndexByte("\uFEFF", line[0]) >= 0 {
			line = line[1:]
		}
		if name, value, _ := strings.Cut(line, ":"); name == "data" {
			current += strings.TrimPrefix(value, " ") + "\n"
		} else if line == "" {
			data, current = append(data, current), ""
		}
	}
	return data
}

func FuzzAClientReadsTheDataThatWasRead(f *testing.F) {
	for _, c := range streams {
		f.Add(c.in)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		written, data, _ := rewrite(stream, len(stream))
		if !slices.Equal(data, plainData(stream)) || !slices.Equal(data, plainData(written)) {
			t.Fatalf("read %q, and wrote %q", data, written)
		}
	})
}
