package store

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const counterVariable = "STORE_TEST_COUNT_IN"

var freezes = flag.Int("freezes", 6, "how often TestFreezesLoseAndRepeatNoWrite stops a writer")

// count adds one to a counter, and returns its new value.
func count(s *Store) (n int, err error) {
	err = s.Write(context.Background(), func(tx Tx) error {
		return tx.scan("INSERT INTO settings VALUES ('count', 1) ON CONFLICT (name) DO UPDATE SET value = value + 1 RETURNING value", nil, &n)
	})
	return n, err
}

// countUntilEOF is the test binary as a writer. It opens the store anew and empties the journal
// now and then, so that it is frozen in those too.
func countUntilEOF(dir string) error {
	var ended atomic.Bool
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		ended.Store(true)
	}()
	for !ended.Load() {
		s, err := Open(context.Background(), dir)
		for i := 0; err == nil && i < 20; i++ {
			var n int
			if n, err = count(s); err == nil {
				fmt.Println(n)
			}
		}
		if err == nil && rand.IntN(4) == 0 {
			err = s.Purge(context.Background())
		}
		if err == nil {
			err = s.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestFreezesLoseAndRepeatNoWrite(t *testing.T) {
	t.Parallel()
	const writers = 3
	dir := t.TempDir()
	var children []*exec.Cmd
	var progress [writers]atomic.Int64
	var stops []func() error
	counted := make(chan []int, writers)
	for i := range writers {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), counterVariable+"="+dir), os.Stderr
		in, err := child.StdinPipe()
		must(t, err)
		out, err := child.StdoutPipe()
		must(t, err)
		must(t, child.Start())
		children, stops = append(children, child), append(stops, in.Close)
		go func() {
			var all []int
			for lines := bufio.NewScanner(out); lines.Scan(); progress[i].Add(1) {
				n, _ := strconv.Atoi(lines.Text()) // 0 fails the test below
				all = append(all, n)
			}
			counted <- all
		}()
	}
	awaitProgress := func(i int) {
		for from, deadline := progress[i].Load(), time.Now().Add(patience); progress[i].Load() < from+3; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("writer %d is stuck", i)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range *freezes {
		first, second, third := round%writers, (round+1)%writers, (round+2)%writers
		awaitProgress(first)
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		must(t, children[first].Process.Signal(syscall.SIGSTOP))
		if round%2 == 1 {
			// About when a takeover begins, one of those who may be making it freezes, or the first thaws.
			time.Sleep(time.Second + time.Duration(random.IntN(40))*time.Millisecond)
			must(t, children[second].Process.Signal(syscall.SIGSTOP))
			if random.IntN(2) == 0 {
				must(t, children[first].Process.Signal(syscall.SIGCONT))
			}
		}
		awaitProgress(third)
		must(t, children[first].Process.Signal(syscall.SIGCONT))
		must(t, children[second].Process.Signal(syscall.SIGCONT))
	}
	for _, stop := range stops {
		must(t, stop())
	}
	times, total := map[int]int{}, 0
	for range writers {
		for _, n := range await(t, "a writer ends", counted) {
			times[n]++
			total++
		}
	}
	for _, child := range children {
		must(t, child.Wait())
	}
	for n := 1; n <= total; n++ {
		if times[n] != 1 {
			t.Fatalf("%d of %d was counted %d times", n, total, times[n])
		}
	}
	s := local(dir).open(t)
	gives(t, total+1)(count(s))
	var verdict string
	must(t, s.scan("PRAGMA integrity_check", nil, &verdict))
	gives(t, "ok")(verdict, nil)
	var takeovers int
	must(t, s.scan("SELECT COUNT(*) FROM settings WHERE name LIKE $1", []any{copiedSetting + "%"}, &takeovers))
	left, _ := filepath.Glob(filepath.Join(dir, FileName+"*"))
	t.Logf("%d writes, %d takeovers; left: %v", total, takeovers, left)
}

func local(dir string) place {
	return func() (*Store, error) { return Open(context.Background(), dir) }
}

func TestAWriteThatWasOvertakenRunsAgainInTheCopy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	slow, other := local(dir).open(t), local(dir).open(t)
	gives(t, 1)(count(other))
	runs := 0
	must(t, slow.Write(t.Context(), func(tx Tx) error {
		if runs++; runs == 1 {
			file := other.engine.(*sqliteFile)
			must(t, file.takeOver(t.Context(), file.pools.Load()))
			gives(t, 2)(count(other))
		}
		return tx.exec("UPDATE settings SET value = value * 10 WHERE name = 'count'")
	}))
	gives(t, 2)(runs, nil)
	gives(t, 21)(count(other))
}

func TestAReaderThatNeverEndsDoesNotGrowTheJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	frozen, other := local(dir).open(t), local(dir).open(t)
	gives(t, 1)(count(other))
	rows, err := frozen.engine.(*sqliteFile).pools.Load().readers.QueryContext(t.Context(), "SELECT name FROM settings")
	must(t, err)
	defer rows.Close()
	gives(t, true)(rows.Next(), rows.Err())
	for want := 2; want <= 50; want++ {
		gives(t, want)(count(other))
	}
	file := other.engine.(*sqliteFile)
	file.boundJournal(t.Context(), file.pools.Load(), 100_000)
	gives(t, 51)(count(other))
	journal, err := os.Stat(resolve(file.path) + "-wal")
	must(t, err)
	gives(t, true)(journal.Size() < 100_000, nil)

	must(t, os.Rename(file.path, filepath.Join(dir, "link")))
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "ln -s state.db-") {
		t.Errorf("without the link: %v", err)
	}
}

func TestACommitKnowsWhetherTheCopyHasIt(t *testing.T) {
	t.Parallel()
	s := local(t.TempDir()).open(t)
	var ids [2]commitID
	file := s.engine.(*sqliteFile)
	for i := range ids {
		gives(t, i+1)(count(s))
		must(t, s.scan("SELECT value FROM settings WHERE name = $1", []any{commitsSetting}, &ids[i]))
	}
	old := file.pools.Load()
	must(t, file.takeOver(t.Context(), old))
	for id, want := range map[commitID]error{ids[0]: nil, ids[1]: nil, ids[1] ^ 1: errOvertaken, ids[1] + 1<<commitRandomBits: errOvertaken} {
		gives(t, want)(file.confirm(old, id), nil)
	}
	if err := file.takeOver(t.Context(), old); err == nil {
		t.Error("a database that is no longer the store was copied over it")
	}
}
