package audit

import (
	"os"
	"strings"
	"testing"
)

func tear(t *testing.T, path, fragment string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	_, err = file.WriteString(fragment)
	must(t, err)
	must(t, file.Close())
}

func TestTornLineVerifiesAndIsRecorded(t *testing.T) {
	for name, c := range map[string]struct {
		before   int
		file     uint64
		fragment string
	}{
		"short":           {2, 1, `{"v":1,"se`},
		"long":            {2, 1, `{"v":1,"seq":3,"x":"` + strings.Repeat("x", 100000)},
		"first ever":      {0, 1, `{`},
		"first of a file": {3, 4, `{"v"`},
		"empty file":      {3, 4, ``},
	} {
		t.Run(name, func(t *testing.T) {
			o := optionsIn(t.TempDir())
			session(t, o, threeToAFile, c.before)
			tear(t, filePath(o.Dir, c.file), c.fragment)
			if r := verified(t, o); r.TornBytes != len(c.fragment) || len(entries(t, o, Query{})) != c.before {
				t.Fatalf("before the next writer: %+v", r)
			}
			session(t, o, threeToAFile, 1)
			crashes := min(1, len(c.fragment))
			if r := verified(t, o); r.Crashes != crashes || r.TornBytes != 0 || r.Records != uint64(c.before+crashes+1) {
				t.Fatalf("after the next writer: %+v", r)
			}
		})
	}
}

func TestRunningWriterRecordsAnothersCrash(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(oneFile))
	commitEach(t, l, 1)
	tear(t, filePath(o.Dir, 1), `{"v":1,`)
	commitEach(t, l, 1)
	if r := verified(t, o); r.Crashes != 1 || r.Records != 3 {
		t.Errorf("report = %+v", r)
	}
}

func TestRunningWriterRecordsADeletionThatNoCheckpointShows(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(oneFile))
	commitEach(t, l, 2)
	must(t, os.RemoveAll(o.Dir))
	commitEach(t, l, 1)
	r, _ := broken(t, o)
	wantError(t, &r.Breaks[len(r.Breaks)-1], "had reached record 2 and was deleted")
}

func TestIdleWriterDoesNotResealAnothersCutRecords(t *testing.T) {
	o := optionsIn(t.TempDir())
	idle := openLog(t, o, quiet(oneFile))
	commitEach(t, idle, 1)
	session(t, o, oneFile, 3)
	rewrite(t, filePath(o.Dir, 1), func(l [][]byte) [][]byte { return l[:2] })
	commitEach(t, idle, 5)
	must(t, idle.Close())
	_, fault := broken(t, o)
	wantError(t, fault, "record 4 had been moved, removed or replaced")
}

func TestBreakIsRecordedOnceAndHidesNoLaterEdit(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 2)
	must(t, os.RemoveAll(o.Dir))
	first, second := openLog(t, o, quiet(oneFile)), openLog(t, o, quiet(oneFile))
	commitEach(t, first, 1)
	commitEach(t, second, 1)
	before, _ := broken(t, o)
	if before.Records != 3 {
		t.Fatalf("want one break and two records, got %+v", before)
	}
	editing(3, 1, `"n":0`, `"n":1`)(t, o)
	after, _ := broken(t, o)
	if len(after.Breaks) != len(before.Breaks)+1 || after.Breaks[len(before.Breaks)].Seq != 4 {
		t.Errorf("breaks = %+v", after.Breaks)
	}
}

// No test can make fsync fail, so this one sets up what such a failure leaves.
func TestLinesThatAFailedFsyncLostAreWrittenAgain(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(oneFile))
	commitEach(t, l, 2)
	c := l.writer.chain
	c.mu.Lock()
	c.unsynced = c.buffer
	c.mu.Unlock()
	rewrite(t, filePath(o.Dir, 1), func(l [][]byte) [][]byte {
		clear(l[1])
		return l
	})
	commitEach(t, l, 1)
	if r := verified(t, o); r.Records != 3 {
		t.Errorf("report = %+v", r)
	}
}
