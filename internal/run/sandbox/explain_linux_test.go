package sandbox

import (
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestRemedyFollowsTheHostsSettings(t *testing.T) {
	for remedy, proc := range map[string]fstest.MapFS{
		"unprivileged_userns_clone=1": {"sys/kernel/unprivileged_userns_clone": {Data: []byte("0\n")}},
		"deploy/apparmor/egress-pep":  {"sys/kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1\n")}},
		"seccomp=unconfined":          {"self/status": {Data: []byte("Name:\tx\nSeccomp:\t2\n")}},
		"chroot":                      {},
	} {
		if err := explain(&setupError{"mount", syscall.EACCES}, proc); !strings.Contains(err.Error(), remedy) {
			t.Errorf("%q does not mention %s", err, remedy)
		}
	}
}
