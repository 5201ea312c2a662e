// Package test checks the built binary from outside: what a client and an upstream
// observe. Everything that it talks to is on loopback, or in a network namespace
// that it made.
package test

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

func TestMain(m *testing.M) {
	m.Run()
	pgtest.StopShared()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unavailable skips a test, or fails it where nothing may be missing.
func unavailable(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// patience is how long a test waits for something that should come at once. It
// only ends a test that would hang.
const patience = time.Minute

// briefLife is the life of a Mission that a test waits out, and briefIdle is such a limits.idle.
// The test's first requests must get through within them, also on a busy machine.
const briefLife, briefIdle = "8s", "5s"

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	// Many checks start a process, so a long wait asks less often and leaves the processor to the gateway.
	for start := time.Now(); !holds(); time.Sleep(min(10*time.Millisecond+time.Since(start)/8, 200*time.Millisecond)) {
		if time.Since(start) > patience {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatalf("never happened: %s", what)
		panic("unreachable")
	}
}

func inBackground[T any](work func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- work() }()
	return done
}

// together starts n copies of work at the same moment.
func together[T any](n int, work func(i int) T) []T {
	results, start := make([]T, n), make(chan struct{})
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() {
			<-start
			results[i] = work(i)
		})
	}
	close(start)
	running.Wait()
	return results
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
