package filelock

import (
	"context"
	"errors"
	"os"
	"testing"
)

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestOnlySharedLocksCoexist(t *testing.T) {
	for _, c := range []struct {
		first, second Mode
		want          error
	}{{Shared, Shared, nil}, {Shared, Exclusive, ErrBusy}, {Exclusive, Shared, ErrBusy}, {Exclusive, Exclusive, ErrBusy}} {
		dir := t.TempDir()
		if err := Try(open(t, dir), c.first); err != nil {
			t.Fatal(err)
		}
		if err := Try(open(t, dir), c.second); !errors.Is(err, c.want) {
			t.Errorf("mode %d after mode %d: %v", c.second, c.first, err)
		}
	}
}

func TestWaitEndsWithTheContextOrTheLock(t *testing.T) {
	dir, gaveUp := t.TempDir(), errors.New("gave up")
	ended, end := context.WithCancelCause(t.Context())
	end(gaveUp)
	unlock, err := Wait(ended, open(t, dir), Exclusive)
	if err != nil {
		t.Fatalf("a free lock was not taken after the deadline: %v", err)
	}
	refused := open(t, dir)
	if _, err := WaitNested(ended, refused, Exclusive); !errors.Is(err, gaveUp) || refused.Close() == nil {
		t.Fatalf("got %v, or the file stayed open", err)
	}
	go unlock()
	if unlock, err = Wait(t.Context(), open(t, dir), Exclusive); err != nil {
		t.Fatal(err)
	}
	unlock()
}
