package audit

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
)

var freezes = flag.Int("freezes", 6, "how often TestFreezesNeitherForkNorBlockTheChain stops a writer")

func TestAWriteWhoseLockIsTakenOverIsInTheLogOnce(t *testing.T) {
	for _, afterWrite := range []bool{false, true} {
		o := optionsIn(t.TempDir())
		other := openLog(t, o, quiet(oneFile))
		overtake := func() {
			must(t, tryUnderLock(o.Dir, filelock.Exclusive, true, func(logLock) error { return nil }))
			must(t, other.Commit(t.Context(), numbered("other", 0)))
		}
		tune, writes := quiet(oneFile), 0
		tune.write = func(file *os.File, lines []byte, at int64) (int, error) {
			if writes++; writes == 1 && afterWrite {
				defer overtake()
			} else if writes == 1 {
				overtake()
			}
			return file.WriteAt(lines, at)
		}
		must(t, openLog(t, o, tune).Commit(t.Context(), numbered("slow", 0)))
		if r := verified(t, o); r.Records != 2 || len(entries(t, o, Query{MissionID: "slow"})) != 1 {
			t.Errorf("after the write: %t; %+v", afterWrite, r)
		}
	}
}

func TestFreezesNeitherForkNorBlockTheChain(t *testing.T) {
	const writers = 3
	root := t.TempDir()
	var children []*exec.Cmd
	var acknowledged [writers]atomic.Int64
	for i := range writers {
		cmd := child(t, "endless", root, fmt.Sprint("m", i))
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		children = append(children, cmd)
		go func() {
			for lines := bufio.NewScanner(out); lines.Scan(); {
				acknowledged[i].Add(1)
			}
		}()
	}
	awaitProgress := func(i int) {
		for from, deadline := acknowledged[i].Load(), time.Now().Add(time.Minute); acknowledged[i].Load() < from+3; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("writer %d is stuck", i)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range *freezes {
		frozen := children[round%writers].Process
		awaitProgress(round % writers)
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		must(t, frozen.Signal(syscall.SIGSTOP))
		awaitProgress((round + 1) % writers)
		must(t, frozen.Signal(syscall.SIGCONT))
	}
	for _, cmd := range children {
		must(t, cmd.Process.Kill())
		wantError(t, cmd.Wait(), "killed")
	}
	o := optionsIn(root)
	verified(t, o)
	next := map[string]int{}
	for _, e := range entries(t, o, Query{}) {
		if e.Type == typeBreak || (e.MissionID != "" && number(t, e) != next[e.MissionID]) {
			t.Fatalf("a break, a gap or a repeat: %.200s", e.Line)
		}
		next[e.MissionID]++
	}
	for i := range writers {
		if got := next[fmt.Sprint("m", i)]; int64(got) < acknowledged[i].Load() {
			t.Errorf("writer %d has %d records of %d acknowledged", i, got, acknowledged[i].Load())
		}
	}
}
