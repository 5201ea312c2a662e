package doctor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

const (
	checkSandbox = "sandbox"
	sandboxWait  = 30 * time.Second
)

// Sandbox builds a sandbox as run does, and runs this program's --version in it.
// The sandbox's own errors name the setting, such as AppArmor's, that is in the way.
func Sandbox() Finding {
	if err := trySandbox(); err != nil {
		finding := Failure(checkSandbox, err, "see docs/concepts/sandbox.md, or use `egress-pep serve` with a container")
		if runtime.GOOS != "linux" {
			finding.Status = Warning // there is nothing to mend, and serve works
		}
		return finding
	}
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // absent without AppArmor
	if strings.TrimSpace(string(restricted)) == "1" {
		return Passed(checkSandbox, "user namespaces work; AppArmor restricts them, and lets this program through")
	}
	return Passed(checkSandbox, "user namespaces work, and AppArmor does not restrict them")
}

func trySandbox() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	box, err := sandbox.Prepare(sandbox.Options{Command: []string{self, "--version"}, Environ: os.Environ()})
	if err != nil {
		return err
	}
	defer box.Close()
	watchdog := time.AfterFunc(sandboxWait, box.Kill)
	defer watchdog.Stop()
	listener, err := box.Listen(sandbox.ProxyPort)
	if err != nil {
		return err
	}
	exit, err := box.Run()
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("a command in the sandbox ended with status %d; run `egress-pep run -- true` to see why", exit.Code)
	}
	return errors.Join(err, listener.Close())
}
