package test

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

func (w *world) tcpSucceeds(command *exec.Cmd) string {
	w.t.Helper()
	out := w.launch(command).wait()
	if out.status != 0 {
		w.t.Fatalf("%v: %s", command.Args, out)
	}
	return out.stdout
}

// tcpStartSSHD serves ssh.test with OpenSSH, one unprivileged process for each connection.
func (w *world) tcpStartSSHD() {
	const sshd = "/usr/sbin/sshd"
	w.need(sshd, "ssh", "ssh-keygen")
	w.tcpSucceeds(w.program("/bin/sh", "-ec", `for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done; echo "ssh.test $(cat host_key.pub)" >known_hosts`))
	// sshd runs commands with the account's shell, and that of nobody refuses them.
	wrapper, _ := filepath.Glob("/usr/lib/*/libnss_wrapper.so")
	if len(wrapper) == 0 {
		unavailable(w.t, "libnss-wrapper is not installed")
	}
	ids := strings.Fields(w.tcpSucceeds(w.program("/bin/sh", "-c", "id -u; id -g")))
	account := []string{
		"LD_PRELOAD=" + wrapper[0],
		"NSS_WRAPPER_PASSWD=" + w.write("passwd", fmt.Sprintf("agent:x:%s:%s::%s:/bin/sh\n", ids[0], ids[1], w.dir)),
		"NSS_WRAPPER_GROUP=" + w.write("group", "agent:x:"+ids[1]+":\n"),
	}
	config := w.write("sshd_config", fmt.Sprintf("HostKey %s/host_key\nAuthorizedKeysFile %[1]s/user_key.pub\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n", w.dir))
	w.write("ssh_config", "User agent\nIdentityFile user_key\nUserKnownHostsFile known_hosts\nBatchMode yes\n")
	listener := listen(w.t, "127.0.0.1")
	w.tcpPin("ssh.test", listener.Addr())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			socket, _ := conn.(*net.TCPConn).File() // without it, the client fails
			server := w.program(sshd, "-i", "-e", "-f", config)
			server.Env, server.Stdin, server.Stdout = slices.Concat(account, w.env), socket, socket
			if server.Start() == nil {
				go func() { _ = server.Wait() }()
			}
			_, _ = socket.Close(), conn.Close()
		}
	}()
}

const tcpSSHMission = accepted + "grants: [{url: 'tcp://ssh.test:22'}]"

func TestTCPWithSSH(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("nc.openbsd", "setsid")
	w.tcpStartSSHD()
	w.expect(0, w.confine(tcpSSHMission, "sh", "-ec", `
echo direct | ssh -F ssh_config ssh.test tr a-z A-Z
echo connect | ssh -F ssh_config -o 'ProxyCommand nc.openbsd -X connect -x 198.18.0.1:3128 %h %p' ssh.test tr a-z A-Z
! ssh -F ssh_config -p 2222 ssh.test true && ! ssh -F ssh_config bad.test true`),
		"DIRECT\nCONNECT\n", "port 2222: Connection refused", "Could not resolve hostname bad.test", "permitted   2  TCP tcp://ssh.test:22\n")

	// The remote command ends only when its connection does.
	running, id := w.startConfined(tcpSSHMission, "sleep 1000 | ssh -F ssh_config ssh.test 'echo open; cat; echo cut >ended'; echo ssh ended; sleep 1000")
	awaitText(t, &running.stdout, "open")
	w.cli("mission", "revoke", id)
	eventually(t, "the server's side ends", func() bool { return w.read("ended") != "" })
	killed(t, running, "mission_inactive")
}

func TestTCPWithPostgreSQL(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("psql")
	w.tcpPin("db.test", pgtest.Shared(t).Addr)

	w.expect(0, words("run --env PGPASSWORD="+pgtest.Password+" --mission", w.write("mission.yaml", tcpMission), "--", "sh", "-ec", `
psql -XAt -h db.test -U pep postgres -c "select 'answer ' || 6 * 7"
psql -XAt -h db.test -U pep postgres -c 'select generate_series(1, 200000)' | tail -1
! psql -X -h db.test -p 5433 -U pep postgres -c '' && ! psql -X -h bad.test -U pep postgres -c ''`),
		"answer 42\n200000\n", "Connection refused", "could not translate host name", "permitted   2  TCP tcp://db.test:5432\n")
}
