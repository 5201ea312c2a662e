//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const patience = time.Minute

var builtDir string

// built compiles the gateway as a release does, and the baseline the same way.
var built = sync.OnceValues(func() (_ string, err error) {
	if builtDir, err = os.MkdirTemp("", "egress-pep-bench-"); err != nil {
		return "", err
	}
	args := []string{"build", "-trimpath", "-o", builtDir + "/"}
	if *profile != "" {
		overlay, err := profilerOverlay()
		if err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	}
	command := exec.Command("go", append(args, "../cmd/egress-pep", "./bareproxy")...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return builtDir, nil
})

// profilerOverlay adds testdata/profiler.go to the build, so that the product needs no such hook.
func profilerOverlay() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(here, "../cmd/egress-pep/profiler.go"): filepath.Join(here, "testdata/profiler.go"),
	}})
	if err != nil {
		return "", err
	}
	path := filepath.Join(builtDir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}

func program(b *testing.B, name string) string {
	dir, err := built()
	must(b, err)
	return filepath.Join(dir, name)
}

func freeAddress(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	must(b, listener.Close())
	return listener.Addr().String()
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

// process is a server that lasts as long as its benchmark.
type process struct {
	pid int
	// profileFile is set for a gateway that can be profiled.
	profileFile string
}

// start returns once the server listens at address.
func start(b *testing.B, address string, command *exec.Cmd) *process {
	output, err := os.CreateTemp(b.TempDir(), "")
	must(b, err)
	defer output.Close()
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	must(b, command.Start())
	b.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			must(b, conn.Close())
			return &process{pid: command.Process.Pid}
		}
		if time.Now().After(deadline) {
			said, _ := os.ReadFile(output.Name())
			b.Fatalf("%s does not listen:\n%s", command.Path, said)
		}
	}
}

func (p *process) read(name string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, name)) // a process that has died shows in its work
	return string(content)
}

// cpuTime is in user and kernel mode together.
func (p *process) cpuTime() (total time.Duration) {
	const userField, tick = 11, 10 * time.Millisecond
	_, stat, _ := strings.Cut(p.read("stat"), ") ")
	for _, field := range strings.Fields(stat)[userField : userField+2] {
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * tick
	}
	return total
}

// memory returns VmRSS or its peak, VmHWM, in bytes.
func (p *process) memory(name string) float64 {
	_, status, _ := strings.Cut(p.read("status"), name+":")
	kib, _ := strconv.ParseFloat(strings.Fields(status)[0], 64)
	return kib * 1024
}

func (p *process) descriptors() int {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid)) // as in read
	return len(open)
}

func (p *process) profile(b *testing.B, name string) (stop func()) {
	if p.profileFile == "" {
		return func() {}
	}
	must(b, syscall.Kill(p.pid, syscall.SIGUSR1))
	return func() {
		must(b, syscall.Kill(p.pid, syscall.SIGUSR1))
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if os.Rename(p.profileFile, filepath.Join(*profile, b.Name()+"-"+name+".pprof")) == nil {
				return
			}
		}
		b.Fatal("the gateway wrote no profile")
	}
}
