// Package test checks the built binary from outside: what a client and an upstream
// observe. Everything that it talks to is on loopback, or in a network namespace
// that it made.
package test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

// binaryVariable hands the built binary to a test that runs in a namespace.
const binaryVariable = "EGRESS_PEP_TEST_BINARY"

var buildDir string

func TestMain(m *testing.M) {
	m.Run()
	pgtest.StopShared()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

var build = sync.OnceValues(func() (_ string, err error) {
	if built := os.Getenv(binaryVariable); built != "" {
		return built, nil
	}
	// The test cache knows only the files that this process looks at.
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
	if buildDir, err = os.MkdirTemp("", "egress-pep-build-"); err != nil {
		return "", err
	}
	binary := filepath.Join(buildDir, "egress-pep")
	args := []string{"build", "-o", binary}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, "../cmd/egress-pep")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return binary, os.Chmod(buildDir, 0o755)
})

func binary(t *testing.T) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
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

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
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
