package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(runChild(role))
	}
	goleak.VerifyTestMain(m)
}

// dirAnchor keeps each checkpoint in a file named by its seq, so that child
// processes can share it without a lock.
type dirAnchor string

func (a dirAnchor) SaveCheckpoint(_ context.Context, _ string, seq uint64, signed string) error {
	if err := os.MkdirAll(string(a), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(string(a), "draft")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(signed)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filePath(string(a), seq))
}

func (a dirAnchor) LoadCheckpoint(context.Context, string) (string, error) {
	saved, err := listFiles(string(a))
	if err != nil || len(saved) == 0 {
		return "", err
	}
	signed, err := os.ReadFile(filePath(string(a), saved[len(saved)-1]))
	return string(signed), err
}

func optionsIn(root string) Options {
	return Options{
		Dir:     filepath.Join(root, "audit"),
		KeysDir: filepath.Join(root, "keys"),
		Name:    "node-a",
		Anchor:  dirAnchor(filepath.Join(root, "anchor")),
	}
}

// quiet does nothing on a timer, so that a test decides what happens when.
func quiet(fileBytes int64) tuning {
	return tuning{fileBytes: fileBytes, lockWait: time.Minute, checkpointInterval: time.Hour, summaryInterval: time.Hour, write: standard.write, fsync: standard.fsync}
}

const oneFile = 1 << 30

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLog(t testing.TB, o Options, tune tuning) *Log {
	t.Helper()
	l, err := open(o, tune)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func numbered(missionID string, n int) Event {
	return Event{Type: "decision", MissionID: missionID, Members: fmt.Appendf(nil, `{"n":%d}`, n)}
}

func commitEach(t testing.TB, l *Log, count int) {
	t.Helper()
	for n := range count {
		must(t, l.Commit(t.Context(), numbered("m", n)))
	}
}

// session opens the log, commits records one by one, and closes it.
func session(t testing.TB, o Options, fileBytes int64, count int) {
	t.Helper()
	l := openLog(t, o, quiet(fileBytes))
	commitEach(t, l, count)
	must(t, l.Close())
}

func entries(t testing.TB, o Options, q Query) (all []Entry) {
	t.Helper()
	must(t, Read(t.Context(), o.Dir, q, func(e Entry) error {
		all = append(all, e)
		return nil
	}))
	return all
}

func verified(t testing.TB, o Options) Report {
	t.Helper()
	report, err := Verify(t.Context(), o)
	must(t, err)
	return report
}

func broken(t testing.TB, o Options) (Report, *BrokenError) {
	t.Helper()
	report, err := Verify(t.Context(), o)
	var fault *BrokenError
	if !errors.As(err, &fault) {
		t.Fatalf("Verify = %+v, %v; want a broken chain", report, err)
	}
	return report, fault
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

// rewrite changes a file's lines, which keep their newlines.
func rewrite(t testing.TB, path string, change func([][]byte) [][]byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	lines := bytes.SplitAfter(content, []byte("\n"))
	must(t, os.WriteFile(path, bytes.Join(change(lines[:len(lines)-1]), nil), 0o600))
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}
