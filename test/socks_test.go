package test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/proxy"
)

const (
	socksConnect = 1
	// socksWelcome is the answer to a greeting and to a good password.
	socksWelcome = "\x05\x02\x01\x00"

	socksSucceeded, socksNotAllowed, socksUnreachable, socksNoSuchCommand = 0, 2, 4, 7
)

func counted(text string) string { return string([]byte{byte(len(text))}) + text }

func socksLogin(token string) string {
	return "\x05\x02\x00\x02\x01" + counted("anyone") + counted(token)
}

func socksRequest(command byte, target string) string {
	colon := strings.LastIndexByte(target, ':')
	port, _ := strconv.Atoi(target[colon+1:])
	host := "\x03" + counted(target[:colon])
	if at, err := netip.ParseAddrPort(target); err == nil && at.Addr().Is4() {
		host = "\x01" + string(at.Addr().AsSlice())
	} else if err == nil {
		host = "\x04" + string(at.Addr().AsSlice())
	}
	return string([]byte{5, command, 0}) + host + string([]byte{byte(port >> 8), byte(port)})
}

// sendRaw writes to the proxy port in one piece, without waiting for any answer.
func (g *gateway) sendRaw(bytes string) *wire {
	c := dial(g.w.t, g.Proxy)
	_, err := io.WriteString(c, bytes)
	must(g.w.t, err)
	return c
}

func socksAnswer(status byte) string { return string([]byte{5, status, 0, 1, 0, 0, 0, 0, 0, 0}) }

func (c *wire) hearBytes(want string) *wire {
	c.t.Helper()
	got := make([]byte, len(want))
	n, _ := io.ReadFull(c.in, got)
	equal(c.t, "the answer", fmt.Sprintf("% x", got[:n]), fmt.Sprintf("% x", want))
	return c
}

func (g *gateway) socks(m issued, target string, status byte) *wire {
	g.w.t.Helper()
	return g.sendRaw(socksLogin(m.Token) + socksRequest(socksConnect, target)).hearBytes(socksWelcome + socksAnswer(status))
}

// socksAgent connects with golang.org/x/net/proxy.
func (g *gateway) socksAgent(m issued) *agent {
	var auth *proxy.Auth
	if m.Token != "" {
		auth = &proxy.Auth{User: "anyone", Password: m.Token}
	}
	dialer, err := proxy.SOCKS5("tcp", g.Proxy, auth, proxy.Direct)
	must(g.w.t, err)
	a := g.newAgent()
	a.transport.DialContext = dialer.(proxy.ContextDialer).DialContext
	return a
}

func failsWith(t *testing.T, r reply, text string) {
	t.Helper()
	if r.err == nil || !strings.Contains(r.err.Error(), text) {
		t.Errorf("want an error with %q, got %s", text, r)
	}
}

// logHolds waits for a line of the audit log that has all the pieces.
func (w *world) logHolds(pieces ...string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("the log records %q", pieces), func() bool {
	lines:
		for line := range strings.Lines(w.cli("audit", "show", "--json")) {
			for _, piece := range pieces {
				if !strings.Contains(line, piece) {
					continue lines
				}
			}
			return true
		}
		return false
	})
}

const socksMission = accepted + `grants:
  - {url: 'https://api.test/open', methods: [GET, POST], params: {to: alice}, credential: chat}
  - {url: 'https://docs.test'}
  - {url: 'http://plain.test'}
`

func TestSOCKSTakesTheOneRequestPath(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(socksMission)
	a := g.socksAgent(m)
	w.recordOf("decision", denied(t, a.post("https://api.test/open", "to=mallory"), "parameter_violation"))
	denied(t, a.get("https://api.test/closed"), "out_of_authority")
	failsWith(t, a.get("https://bad.test/"), "not allowed by ruleset")
	failsWith(t, a.get("https://api.test:8443/open"), "not allowed by ruleset")
	w.logHolds(m.ID, "out_of_authority", "bad.test:443")
	w.upstream.expect(0)
	equal(t, "lookups", w.upstream.asked(), "")

	equal(t, "protocol", passes(t, a.post("https://API.test./open", "to=alice")).proto, "HTTP/2.0")
	equal(t, "Authorization", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
	passes(t, a.get("http://plain.test/"))
	contains(t, passes(t, a.get("http://mission.internal/")).body, m.ID)
	g.stop()
	equal(t, "the token is kept or logged", w.stateHolds(m.Token) || strings.Contains(g.stderr.String(), m.Token), false)
}

func TestSOCKSIdentity(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(socksMission)
	const page = "https://docs.test/"
	failsWith(t, g.socksAgent(issued{}).get(page), "no acceptable authentication methods")
	failsWith(t, g.socksAgent(issued{Token: "not-a-token"}).get(page), "authentication failed")
	g.sendRaw(socksLogin("")).hearBytes("\x05\x02\x01\x01")
	w.logHolds("mission_claim_missing")
	w.logHolds("token_invalid")

	resident := w.create(socksMission, "--source", "127.0.0.1")
	eventually(t, "the address is known", func() bool {
		return strings.Contains(g.socksAgent(issued{}).get("http://mission.internal/").body, resident.ID)
	})
	failsWith(t, g.socksAgent(m).get(page), "authentication failed")
	w.logHolds("mission_reference_conflict")
	w.upstream.expect(0)
	passes(t, g.socksAgent(resident).get(page))
	passes(t, g.socksAgent(issued{}).get(page))
}

func TestSOCKSNamedTargetMustAgree(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(socksMission)
	const toDocs = "GET / HTTP/1.1\nHost: docs.test\n\n"
	denied(t, g.secure(g.socks(m, "api.test:443", socksSucceeded), "docs.test").ask(toDocs), "out_of_authority")
	denied(t, g.secure(g.socks(m, "docs.test:443", socksSucceeded), "api.test").ask(toDocs), "out_of_authority")
	denied(t, g.socks(m, "docs.test:443", socksSucceeded).ask("GET / HTTP/1.1\nHost: plain.test\n\n"), "out_of_authority")
	refused(t, g.socks(m, "plain.test:80", socksSucceeded).ask(tcpConnectHead(m, "docs.test:443")), 400, "policy_denied")
	w.upstream.expect(0)
}

func TestSOCKSAddressIsNeverDialled(t *testing.T) {
	w := newWorld(t)
	decoy, unlisted := newTCPService(t, "127.0.0.1", "decoy"), newTCPService(t, "127.0.0.1", "unlisted")
	port := portOf(decoy)
	g, m, _ := w.served(accepted + fmt.Sprintf("grants: [{url: 'https://api.test:%s'}, {url: 'http://plain.test:%[1]s'}, {url: 'https://docs.test'}]", port))
	get := func(host string) string { return "GET / HTTP/1.1\nHost: " + host + "\n\n" }
	open := func() *wire { return g.socks(m, decoy.Addr().String(), socksSucceeded) }

	denied(t, g.secure(open(), "bad.test").ask(get("bad.test:"+port)), "out_of_authority")
	denied(t, g.secure(open(), "bad.test").ask(get("api.test:"+port)), "out_of_authority")
	contains(t, denied(t, g.secure(open(), "docs.test").ask(get("docs.test")), "out_of_authority").Detail, "a tunnel to port "+port)
	denied(t, g.secure(open(), "127.0.0.1").ask(get(decoy.Addr().String())), "out_of_authority")
	g.socks(m, unlisted.Addr().String(), socksNotAllowed)
	w.logHolds(m.ID, "has the port "+portOf(unlisted))
	w.upstream.expect(0)

	equal(t, "by SNI", passes(t, g.secure(open(), "api.test").ask(get("api.test:"+port))).body, "ok")
	equal(t, "by Host", passes(t, open().ask(get("plain.test:"+port))).body, "ok")
	passes(t, g.socks(m, "[::ffff:127.0.0.1]:"+port, socksSucceeded).ask(get("plain.test:"+port)))
	w.upstream.expect(3)
	equal(t, "connections to the addresses", decoy.connections.Load()+unlisted.connections.Load(), 0)
}

func TestSOCKSAddressMayBeIPv6(t *testing.T) {
	w := newWorld(t)
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("loopback has no IPv6 address")
	}
	must(t, probe.Close())
	decoy := newTCPService(t, "[::1]", "decoy")
	host := "plain.test:" + portOf(decoy)
	g, m, _ := w.served(accepted + "grants: [{url: 'http://" + host + "'}]")
	passes(t, g.socks(m, decoy.Addr().String(), socksSucceeded).ask("GET / HTTP/1.1\nHost: "+host+"\n\n"))
	equal(t, "connections to the address", decoy.connections.Load(), 0)
}

func TestSOCKSGrantsThatNameAnAddress(t *testing.T) {
	w := newWorld(t)
	db := newTCPService(t, "127.0.0.1", "db")
	web := "https://" + w.upstream.secure.Addr().String()
	g, m, _ := w.served(accepted + fmt.Sprintf("grants: [{url: '%s/open'}, {url: 'tcp://%s'}]", web, db.Addr()))
	denied(t, g.socksAgent(m).get(web+"/closed"), "out_of_authority")
	passes(t, g.socksAgent(m).get(web+"/open"))
	nextLine(t, g.socks(m, db.Addr().String(), socksSucceeded).in, "db")
}

func TestSOCKSAddressOnATCPPortNeedsSNI(t *testing.T) {
	w, db := tcpWorld(t)
	decoy := newTCPService(t, "127.0.0.1", "decoy")
	port := portOf(decoy)
	grants := fmt.Sprintf("grants:\n  - url: tcp://db.test:%s\n  - url: tcp://git.test:%[1]s\n", port)
	g, opaque, _ := w.served(accepted + grants)
	mixed := w.create(accepted + grants + "  - url: https://api.test:" + port)
	open := func(m issued) *wire { return g.socks(m, decoy.Addr().String(), socksSucceeded) }

	waitsForTheServer, speaksFirst := open(opaque), open(opaque)
	speaksFirst.say("SSH-2.0-client\n")
	equal(t, "a client that speaks first is cut", speaksFirst.closed(), true)
	w.logHolds(opaque.ID, "named no host by SNI")
	if g.secure(open(opaque), "bad.test").Conn.(*tls.Conn).Handshake() == nil {
		t.Error("a host without a grant was connected")
	}
	w.logHolds(opaque.ID, "tcp://bad.test:"+port, "out_of_authority")
	equal(t, "a client that waits is cut", waitsForTheServer.closed(), true)
	w.upstream.expect(0)

	// Only the upstream's own CA is trusted, so the hello has come through unchanged.
	upstreams := &gateway{w: w, roots: x509.NewCertPool()}
	upstreams.roots.AppendCertsFromPEM(w.upstream.ca.PEM())
	for _, m := range []issued{opaque, mixed} {
		passes(t, upstreams.secure(open(m), "git.test").ask("GET / HTTP/1.1\nHost: git.test\n\n"))
	}
	passes(t, g.secure(open(mixed), "api.test").ask("GET / HTTP/1.1\nHost: api.test:"+port+"\n\n"))
	equal(t, "connections to the address, or to a guess", decoy.connections.Load()+db.connections.Load(), 0)
}

func TestSOCKSOpensTCPGrants(t *testing.T) {
	w, db := tcpWorld(t)
	g, m, _ := w.served(tcpMissionWith("max_calls: 2"))
	g.socks(m, "db.test:5433", socksNotAllowed)
	c := g.socks(m, "db.test:5432", socksSucceeded)
	nextLine(t, c.in, "db")
	c.say("late")
	must(t, c.Conn.(*net.TCPConn).CloseWrite())
	equal(t, "after a half-close", tcpRest(t, c), "heard late\n")

	c = g.sendRaw(socksLogin(m.Token) + socksRequest(socksConnect, "db.test:5432") + "early")
	must(t, c.Conn.(*net.TCPConn).CloseWrite())
	equal(t, "bytes behind the handshake", tcpRest(t, c), socksWelcome+socksAnswer(socksSucceeded)+"db\nheard early\n")

	g.socks(m, "db.test:5432", socksNotAllowed)
	w.logHolds(m.ID, "quota_exceeded")
	equal(t, "connections", db.connections.Load(), 2)
	must(t, db.Close())
	g.socks(w.create(tcpMission), "db.test:5432", socksUnreachable)
}

func TestSOCKSHoldEndsWithItsClient(t *testing.T) {
	w, db := tcpWorld(t)
	w.configure("approvals", "{wait: 10m}")
	g, m, _ := w.served(tcpMissionWith("approval: always"))
	c := g.sendRaw(socksLogin(m.Token) + socksRequest(socksConnect, "db.test:5432")).hearBytes(socksWelcome)
	eventually(t, "it is held", func() bool { return len(w.approvals()) == 1 })
	must(t, c.Close())
	w.logHolds(m.ID, "approval_required")
	w.cli("approvals", "approve", w.approvals()[0].ID)
	nextLine(t, g.socks(m, "db.test:5432", socksSucceeded).in, "db")
	equal(t, "connections", db.connections.Load(), 1)
}

func TestSOCKSKeepsAnEarlyRequest(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(socksMission)
	all := socksLogin(m.Token) + socksRequest(socksConnect, "plain.test:80") + "GET /early HTTP/1.1\r\nHost: plain.test\r\n\r\n"
	passes(t, g.sendRaw(all).hearBytes(socksWelcome+socksAnswer(socksSucceeded)).hear("GET"))
	trickle := dial(t, g.Proxy)
	for _, one := range []byte(all) {
		_, err := trickle.Write([]byte{one})
		must(t, err)
	}
	passes(t, trickle.hearBytes(socksWelcome+socksAnswer(socksSucceeded)).hear("GET"))
	equal(t, "path", w.upstream.last().uri, "/early")
}

func TestSOCKSRefusesAndRecordsWhatItDoesNotSpeak(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(socksMission)
	login := socksLogin(m.Token)
	for _, c := range []struct{ sent, answer, recorded string }{
		{login + socksRequest(2, "docs.test:443"), socksWelcome + socksAnswer(socksNoSuchCommand), `"BIND"`},
		{login + socksRequest(3, "docs.test:0"), socksWelcome + socksAnswer(socksNoSuchCommand), `"UDP_ASSOCIATE"`},
		{login + socksRequest(socksConnect, "docs.test:0"), socksWelcome + socksAnswer(socksNotAllowed), "0 is not a port"},
		{login + socksRequest(socksConnect, "bad.test\x00.docs.test:443"), socksWelcome + socksAnswer(socksNotAllowed), "is not a host"},
		{login + "\x05\x01\x00\x09", socksWelcome + socksAnswer(8), "neither a name"},
		{"\x05\x01\x02\x09", "\x05\x02\x01\x01", "RFC 1929"},
		{"\x05\x01\x01", "\x05\xff", "offers no method"},
		{"\x04\x01", "\x00\x5b\x00\x00\x00\x00\x00\x00", "SOCKS4"},
	} {
		equal(t, c.recorded, tcpRest(t, g.sendRaw(c.sent+"bytes sent early")), c.answer)
		w.logHolds("policy_denied", c.recorded)
	}
	w.upstream.expect(0)

	// A handshake that never ends does not hold up a shutdown.
	stalled := g.sendRaw(login).hearBytes(socksWelcome)
	g.stop()
	equal(t, "closed", stalled.closed(), true)
}

func TestSOCKSIsCutByARevocation(t *testing.T) {
	w, db := tcpWorld(t)
	g, m, _ := w.served(tcpMission + "  - url: https://docs.test\n")
	lines, ended := w.upstream.stream("/events")
	stream := g.socksAgent(m).open("https://docs.test/events")
	lines <- "first"
	nextLine(t, stream, "first")
	idle, opaque := g.socks(m, "docs.test:443", socksSucceeded), g.socks(m, "db.test:5432", socksSucceeded)
	nextLine(t, opaque.in, "db")
	loggedIn := g.sendRaw(socksLogin(m.Token)).hearBytes(socksWelcome)

	w.cli("mission", "revoke", m.ID)
	receive(t, "the upstream's stream ends", ended)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the cut stream looks whole")
	}
	equal(t, "both tunnels are cut", idle.closed() && opaque.closed(), true)
	_, err := io.WriteString(loggedIn, socksRequest(socksConnect, "db.test:5432"))
	must(t, err)
	loggedIn.hearBytes(socksAnswer(socksNotAllowed))
	g.socks(m, "docs.test:443", socksNotAllowed)
	w.logHolds(m.ID, "mission_inactive", "docs.test")
	equal(t, "connections", db.connections.Load(), 1)
}
