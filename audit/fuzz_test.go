package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// spliced replaces a part of text. Keys differ from run to run, so an input is an edit and not the text itself.
func spliced(text string, at, removed uint16, added string) string {
	start := int(at) % (len(text) + 1)
	return text[:start] + added + text[min(start+int(removed), len(text)):]
}

func FuzzAnEditedCheckpointNamesNoOtherRecord(f *testing.F) {
	keys, err := openKeyring(f.TempDir(), false)
	must(f, err)
	head := mark{Seq: 7, MAC: genesis, File: 1, End: 900}
	good, err := signCheckpoint(keys, "node-a", head, time.Unix(0, 0))
	must(f, err)
	f.Add(uint16(0), uint16(0), "")
	f.Add(uint16(0), uint16(strings.Index(good, ".")), "eyJhbGciOiJub25lIn0")
	f.Add(uint16(120), uint16(1), "A")
	f.Add(uint16(strings.LastIndex(good, ".")+1), uint16(999), "")
	f.Fuzz(func(t *testing.T, at, removed uint16, added string) {
		edited := spliced(good, at, removed, added)
		got, err := parseCheckpoint(keys, "node-a", edited)
		if passed := err == nil && edited != ""; (passed && got != head) || (!passed && (got != mark{} || edited == good)) {
			t.Fatalf("%q gave %+v, %v", edited, got, err)
		}
		if _, err := parseCheckpoint(keys, "node-b", edited); err == nil && edited != "" {
			t.Fatalf("%q passed for another log", edited)
		}
	})
}

// FuzzFilesReadAlikeFromBothEnds pads the file, so that lines cross the readers' windows.
func FuzzFilesReadAlikeFromBothEnds(f *testing.F) {
	f.Add("one\n\ntwo", uint16(0), "\nthree\n")
	f.Add("one\n", uint16(4094), "\nx")
	f.Add("\n", uint16(65535), "\n")
	f.Add("", uint16(0), "")
	path, lines := filepath.Join(f.TempDir(), "log"), newScanner()
	f.Fuzz(func(t *testing.T, before string, padding uint16, after string) {
		content := before + strings.Repeat("x", int(padding)) + after
		if len(content) > maxLineBytes {
			t.Skip()
		}
		must(t, os.WriteFile(path, []byte(content), 0o600))
		want := strings.Split(content, "\n")
		whole, torn := want[:len(want)-1], want[len(want)-1]
		var forward, backward []string
		must(t, lines.scan(path, 0, int64(len(content)), func(l line) error {
			if l.flaw == nil {
				forward = append(forward, string(l.text))
			}
			return nil
		}))
		must(t, scanBackward(t.Context(), path, int64(len(content)), func(text []byte) error {
			backward = append(backward, string(text))
			return nil
		}))
		if slices.Reverse(backward); !slices.Equal(forward, whole) || (content != "" && !slices.Equal(backward, want)) {
			t.Fatalf("forward %q, backward %q", forward, backward)
		}
		end, err := readTail(path)
		if err != nil || end.end != int64(len(content)-len(torn)) || string(end.torn) != torn || (len(whole) > 0 && !bytes.Equal(end.last, []byte(whole[len(whole)-1]))) {
			t.Fatalf("the tail is %+v, %v", end, err)
		}
	})
}
