package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	roleVariable = "AUDIT_TEST_ROLE"
	childPairs   = 60
)

// runChild is the test binary as a writer. Its arguments are a directory and a Mission id.
func runChild(role string) int {
	tune := quiet(16 << 10)
	tune.checkpointInterval = 5 * time.Millisecond
	if role == "fill" {
		tune = quiet(oneFile)
	}
	l, err := open(optionsIn(os.Args[1]), tune)
	if err == nil {
		work := map[string]func(*Log, string) error{"pairs": writePairs, "endless": writeEndlessly, "fill": fillDisk}[role]
		err = errors.Join(work(l, os.Args[2]), l.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func child(t *testing.T, role, root, missionID string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], root, missionID)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

func number(t *testing.T, e Entry) int {
	t.Helper()
	var members struct{ N int }
	must(t, json.Unmarshal(e.Line, &members))
	return members.N
}

func writePairs(l *Log, missionID string) error {
	for n := range childPairs {
		if err := l.Commit(context.Background(), numbered(missionID, 2*n), numbered(missionID, 2*n+1)); err != nil {
			return err
		}
	}
	return nil
}

func TestProcessesShareOneChain(t *testing.T) {
	const writers = 4
	root := t.TempDir()
	o := optionsIn(root)
	exits := make(chan error, writers)
	for i := range writers {
		cmd := child(t, "pairs", root, fmt.Sprint("m", i))
		must(t, cmd.Start())
		go func() { exits <- cmd.Wait() }()
	}
	for len(exits) < writers {
		verified(t, o)
		time.Sleep(time.Millisecond)
	}
	for range writers {
		must(t, <-exits)
	}
	if r := verified(t, o); r.Records != writers*childPairs*2 || r.Checkpoint != r.Records || r.Files < 2 {
		t.Fatalf("report = %+v", r)
	}
	all, next := entries(t, o, Query{}), map[string]int{}
	for i, e := range all {
		if n := number(t, e); n != next[e.MissionID] || (n%2 == 1 && all[i-1].MissionID != e.MissionID) {
			t.Fatalf("out of order or apart from its pair: %s", e.Line)
		}
		next[e.MissionID]++
	}
}

// writeEndlessly prints a line for each acknowledged record. Long records give
// a kill the chance to tear one.
func writeEndlessly(l *Log, missionID string) error {
	for n := 0; ; n++ {
		e := Event{Type: "decision", MissionID: missionID}
		e.Members = fmt.Appendf(nil, `{"n":%d,"pad":"%s"}`, n, strings.Repeat("x", n%4*20000))
		if err := l.Commit(context.Background(), e); err != nil {
			return err
		}
		fmt.Println(n)
	}
}

func TestKillLosesNothingAcknowledged(t *testing.T) {
	root := t.TempDir()
	o := optionsIn(root)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 10 {
		missionID := fmt.Sprint("m", round)
		cmd := child(t, "endless", root, missionID)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		acknowledged, killAt := 0, 1+random.IntN(8)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if acknowledged++; acknowledged == killAt {
				time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				must(t, cmd.Process.Kill())
			}
		}
		wantError(t, cmd.Wait(), "killed")
		verified(t, o)
		if got := len(entries(t, o, Query{MissionID: missionID})); got < acknowledged {
			t.Fatalf("round %d: %d records of %d acknowledged", round, got, acknowledged)
		}
	}
}

// fillDisk meets a file size limit, which fails a write part of the way through
// as a full disk does. It prints how many records were acknowledged.
func fillDisk(l *Log, missionID string) error {
	var roomy syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy); err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 5000, Max: roomy.Max}); err != nil {
		return err
	}
	n := 0
	for ; l.Append(numbered(missionID, n)) == nil; n++ {
		time.Sleep(100 * time.Microsecond)
	}
	for _, err := range []error{l.Commit(context.Background(), numbered("refused", 0)), l.AppendRepeatable("x", numbered("refused", 0))} {
		if !errors.Is(err, syscall.EFBIG) {
			return errors.Join(errors.New("a full log did not give its cause"), err)
		}
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy); err != nil {
		return err
	}
	for l.Append(numbered(missionID, n)) != nil {
		time.Sleep(time.Millisecond)
	}
	fmt.Print(n + 1)
	return nil
}

func TestFullDiskRefusesThenRecovers(t *testing.T) {
	root := t.TempDir()
	o := optionsIn(root)
	acknowledged, err := child(t, "fill", root, "m").Output()
	must(t, err)
	all := entries(t, o, Query{MissionID: "m"})
	if fmt.Sprint(len(all)) != string(acknowledged) {
		t.Fatalf("%d records of %s acknowledged", len(all), acknowledged)
	}
	for i, e := range all {
		if number(t, e) != i {
			t.Fatalf("record %d is %s", i, e.Line)
		}
	}
	if r := verified(t, o); r.Records != uint64(len(all))+1 {
		t.Errorf("want the %d records and one of the outage, got %+v", len(all), r)
	}
}
