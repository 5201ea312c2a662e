package test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

func TestAnyNodeShowsEveryNodesDecisions(t *testing.T) {
	f := newFleet(t)
	f.newAdminCertificate("admin", "admin-ca.pem")
	nodeA, nodeB := f.node("a", f.server.Addr), f.node("b", f.server.Addr, "admin", "{cert_file: admin.pem, key_file: admin.key}")
	a, b := nodeA.serve(), nodeB.serve()
	m := f.create("goal: Follow the feed\n" + payMission)
	passes(t, a.agent(m).post(payURL, "amount=1"))
	denied(t, a.agent(m).get("https://bad.test/"), "out_of_authority")
	passes(t, b.agent(m).get("https://docs.test/at-b"))

	browser := newBrowser(t)
	_, err := chromedp.Call(browser.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	must(t, err)
	browser.do(chromedp.Navigate("https://" + b.Admin))
	browser.enter("token", f.adminToken("vic", "viewer"))
	browser.sees("1 refused, 2 permitted")
	browser.click("Follow the feed")
	browser.sees("Sent POST to "+payURL, "/at-b", "the service answered 200")
	browser.click("bad.test")
	browser.sees(nodeA.logName())

	contains(t, nodeB.cli("audit", "show", "--fleet", "--mission", m.ID), nodeA.logName(), "bad.test", "/at-b")
	keys := f.cli("audit", "keys")
	f.accepts(nodeB.export(m.ID), keys, "the whole fleet")
	both := f.cli("audit", "export", "--mission", m.ID, "--log", nodeA.stateDir, "--log", nodeB.stateDir)
	contains(t, both, "bad.test", "/at-b")
	f.accepts(both, keys, nodeA.logName()+", "+nodeB.logName())
	equal(t, "the status of a file that repeats them", f.review(both+both, keys).status, 1)
}

func TestAFleetsCopyFollowsAPrunedLog(t *testing.T) {
	f := newFleet(t)
	g, old, a := f.served(payMission)
	passes(t, a.get("https://docs.test/old"))
	g.stop()
	f.cli("mission", "complete", old.ID)
	time.Sleep(2 * time.Second)
	kept := f.create(payMission)
	f.configure("retention", "{missions: 1s, audit: 1s}")
	contains(t, f.cli("prune"), "Deleted 1 Mission", "were pruned")
	other := f.node("other", f.server.Addr)
	lacks(t, other.cli("audit", "show", "--fleet"), "docs.test/old")
	f.accepts(other.export(kept.ID), f.cli("audit", "keys"), kept.ID)
}

func TestDoctorNamesAPooler(t *testing.T) {
	skipUnderRace(t)
	f := newFleet(t)
	f.need("/usr/sbin/pgbouncer")
	f.create(anything)
	port := reservePortNumber(t)
	user, _, _ := strings.Cut(strings.TrimPrefix(pgtest.URL(f.server.Addr, f.database), "postgres://"), ":")
	f.launch(f.program("/usr/sbin/pgbouncer", f.write("pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
pool_mode = transaction
auth_type = plain
auth_file = %s
ignore_startup_parameters = %s
`, f.server.Addr.Port, port, f.write("users.txt", fmt.Sprintf("%q %q\n", user, pgtest.Password)), "idle_in_transaction_session_timeout,lock_timeout,statement_timeout,synchronous_commit"))))
	address, err := net.ResolveTCPAddr("tcp", "127.0.0.1:"+port)
	must(t, err)
	pooled := f.node("pooled", address)
	eventually(t, "doctor names the cause", func() bool { return strings.Contains(pooled.try("doctor").stdout, "PgBouncer") })
}
