package nostop

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const childVariable = "NOSTOP_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		holdThroughCtrlZ()
		return
	}
	os.Exit(m.Run())
}

func holdThroughCtrlZ() {
	Trap()
	release := Delay()
	_ = syscall.Kill(os.Getpid(), syscall.SIGTSTP)
	// Readers are turned away once Stop waits for the lock.
	for delays.TryRLock() {
		delays.RUnlock()
		time.Sleep(time.Millisecond)
	}
	fmt.Print("held")
	release()
	Delay()()
	fmt.Print("continued")
}

func TestCtrlZWaitsForTheHolder(t *testing.T) {
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	output, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.StopSignal() != syscall.SIGSTOP {
		t.Fatalf("status %#x, %v", status, err)
	}
	buffer := make([]byte, 64)
	if n, err := output.Read(buffer); string(buffer[:n]) != "held" {
		t.Errorf("before the stop: %q, %v", buffer[:n], err)
	}
	if err := child.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	rest, _ := io.ReadAll(output)
	if err := child.Wait(); err != nil || string(rest) != "continued" {
		t.Errorf("after the stop: %q, %v", rest, err)
	}
}
