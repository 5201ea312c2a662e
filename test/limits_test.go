package test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// greedyMission is that of the sandbox which runs into a limit.
	greedyMission = accepted + delegates + `grants:
  - {url: 'https://docs.test'}
  - {url: 'http://plain.test'}
  - {url: 'https://api.test/upload', methods: POST, params: content}
  - {url: 'https://api.test/ruled', methods: POST, params: {text: {content: true}}}
`
	freeURL, ruledURL = "https://api.test/upload", "https://api.test/ruled"
)

// crowd is a gateway with a greedy Mission, and a neighbour that must not notice.
type crowd struct {
	*gateway
	t                 *testing.T
	greedy, neighbour issued
}

func (w *world) crowd(limits, moreGrants string) crowd {
	w.configure("limits", limits)
	return crowd{w.serve(), w.t, w.create(greedyMission + moreGrants), w.create(greedyMission + moreGrants)}
}

// servesNeighbour costs the upstream one request.
func (c crowd) servesNeighbour() {
	c.t.Helper()
	passes(c.t, c.agent(c.neighbour).get("https://docs.test/neighbour"))
}

// limited checks a refusal that a retry may get past, and its record.
func (c crowd) limited(r reply, status int, key string) {
	c.t.Helper()
	contains(c.t, refused(c.t, r, status, "quota_exceeded").body, "which is limits."+key+".", `"next_action":"retry"`)
	if seconds, err := strconv.Atoi(r.header.Get("Retry-After")); err != nil || seconds < 1 {
		c.t.Errorf("Retry-After is %q", r.header.Get("Retry-After"))
	}
	c.w.logHolds(`"quota_exceeded"`, `"limits.`+key+`"`)
}

func (c crowd) eventuallyPasses(try func() reply) {
	c.t.Helper()
	eventually(c.t, "the limit has room again", func() bool { return try().code == http.StatusOK })
}

// firstRefused requires that some were refused, and that only the others arrived.
func (c crowd) firstRefused(replies []reply, earlier int) reply {
	c.t.Helper()
	c.w.upstream.expect(earlier + countPassed(replies))
	at := slices.IndexFunc(replies, func(r reply) bool { return r.code != http.StatusOK })
	if at < 0 {
		c.t.Fatal("nothing was refused")
	}
	return replies[at]
}

// endless serves responses that never end.
func (u *upstream) endless(path string) {
	u.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
}

func (a *agent) begin(target string) io.Closer {
	a.t.Helper()
	response, err := a.client.Get(target)
	must(a.t, err)
	a.t.Cleanup(func() { _ = response.Body.Close() })
	equal(a.t, "status", response.StatusCode, http.StatusOK)
	return response.Body
}

func TestLimitOnConnectionsCountsEveryKindAndTheWholeFamily(t *testing.T) {
	w, db := tcpWorld(t)
	c := w.crowd("{connections: 3}", "  - {url: 'tcp://db.test:5432'}\n")
	child := decode[issued](t, w.cli("mission", "create", "--json", "--parent", c.greedy.ID, w.write("child.yaml", readsDocs)))
	open := []*wire{c.tunnel(child, "docs.test:443"), c.socks(c.greedy, "docs.test:443", socksSucceeded), c.tunnel(c.greedy, "db.test:5432")}

	c.limited(c.agent(child).get("https://docs.test/"), 429, "connections")
	plain := dial(t, c.Proxy)
	c.limited(plain.ask("GET http://plain.test/ HTTP/1.1\nHost: plain.test\n"+proxyAuthorization(c.greedy)+"\n\n"), 429, "connections")
	equal(t, "the refused connection is closed", plain.closed(), true)
	const socksFailure = 1
	c.socks(c.greedy, "db.test:5432", socksFailure)
	w.upstream.expect(0)
	c.servesNeighbour()
	eventually(t, "one connection reached the database", func() bool { return db.connections.Load() == 1 })

	// All three places come back.
	for _, conn := range open {
		must(t, conn.Close())
		c.eventuallyPasses(func() reply { return c.agent(c.greedy).get("https://docs.test/") })
	}
	c.limited(c.agent(c.greedy).get("https://docs.test/"), 429, "connections")
}

func TestLimitOnPendingConnectionsClosesTheOldest(t *testing.T) {
	for _, key := range words("pending_connections total_pending_connections") {
		t.Run(key, func(t *testing.T) {
			c := newWorld(t).crowd("{"+key+": 4}", "")
			settled := c.tunnel(c.greedy, "docs.test:443")
			for address, start := range map[string]string{c.Proxy: "GET http://plain.test/ HTTP/1.1\nX-Slow: ", c.HTTPS: "\x16\x03", c.DNS: "\x00"} {
				var silent []*wire
				for range 12 {
					conn := dial(t, address)
					_, _ = io.WriteString(conn, start) // it may be closed already
					silent = append(silent, conn)
				}
				for _, conn := range silent[:8] {
					equal(t, "an old connection is closed", conn.closed(), true)
				}
				// It comes from the same address.
				c.servesNeighbour()
			}
			c.w.logHolds(`"quota_exceeded"`, "limits."+key, "127.0.0.1")
			passes(t, c.secure(settled, "docs.test").ask("GET / HTTP/1.1\nHost: docs.test\n\n"))
			c.w.upstream.expect(4)
		})
	}
}

func TestLimitOnRequestsCountsStreamsAndIsReloaded(t *testing.T) {
	w := newWorld(t)
	w.upstream.endless("/events")
	c := w.crowd("{requests: 2}", "")
	a := c.agent(c.greedy)
	child := c.agent(a.spawn(readsDocs))
	first := a.begin("https://docs.test/events")
	child.begin("https://docs.test/events")
	for _, r := range together(20, func(int) reply { return a.get("https://docs.test/") }) {
		refused(t, r, 429, "quota_exceeded")
		equal(t, "the protocol", r.proto, "HTTP/2.0")
	}
	c.limited(child.get("https://docs.test/"), 429, "requests")
	w.upstream.expect(2)
	c.servesNeighbour()

	must(t, first.Close())
	eventually(t, "the stream's place is free", func() bool { return a.get("https://docs.test/").code == http.StatusOK })
	w.configure("limits", "{requests: 1}")
	c.reload("is reloaded")
	c.limited(a.get("https://docs.test/"), 429, "requests")
}

func TestLimitsDelayNoRevocation(t *testing.T) {
	w := newWorld(t)
	w.upstream.endless("/events")
	c := w.crowd("{requests: 2, connections: 2}", "")
	create := words("mission create --json --parent", c.greedy.ID, w.write("child.yaml", readsDocs))
	child := decode[issued](t, w.cli(create...))
	own, childs := c.agent(c.greedy).open("https://docs.test/events"), c.agent(child).open("https://docs.test/events")
	c.limited(c.agent(c.greedy).get("http://mission.internal/"), 429, "connections")

	passes(t, c.agent(c.greedy).send(newRequest(http.MethodDelete, childrenURL+"/"+child.ID, "")))
	_, err := childs.ReadByte()
	equal(t, "the child's stream is cut", err != nil, true)
	w.cli("mission", "revoke", c.greedy.ID)
	_, err = own.ReadByte()
	equal(t, "the parent's stream is cut", err != nil, true)
}

func TestLimitOnUpstreamConnections(t *testing.T) {
	w := newWorld(t)
	w.upstream.endless("/events")
	c := w.crowd("{upstream_connections: 2}", "")
	a := c.agent(c.greedy)
	first := a.begin("http://plain.test/events")
	a.begin("http://plain.test/events")
	contains(t, refused(t, a.get("http://plain.test/"), 429, "quota_exceeded").Detail, "limits.upstream_connections")
	w.logHolds(`"suppressed"`, "limits.upstream_connections")
	w.upstream.expect(2)
	c.servesNeighbour()
	must(t, first.Close())
	c.eventuallyPasses(func() reply { return a.get("http://plain.test/") })
}

func TestLimitOnTheRateOfRequests(t *testing.T) {
	c := newWorld(t).crowd("{requests_per_second: 1}", "")
	a := c.agent(c.greedy)
	passes(t, a.get("https://docs.test/"))
	replies := together(100, func(int) reply { return a.get("https://docs.test/") })
	c.limited(c.firstRefused(replies, 1), 429, "requests_per_second")
	c.servesNeighbour()
	// One at a time, a client is slowed and never refused.
	passes(t, a.get("https://docs.test/"))
}

func TestLimitOnTheRateOfQueries(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{queries_per_second: 1}")
	g := w.serve()
	w.create(greedyMission, "--source", "127.0.0.1")
	equal(t, "at first", g.lookUp("udp", "docs.test."), "127.0.0.1")
	for _, network := range words("udp tcp") {
		eventually(t, "a query fails", func() bool { return g.lookUp(network, "docs.test.") == "SERVFAIL" })
	}
	w.logHolds(`"dns"`, `"quota_exceeded"`)

	other, err := net.ListenPacket("udp", "127.0.0.2:0")
	if err != nil {
		t.Skip("loopback has one address here")
	}
	must(t, other.Close())
	w.create(greedyMission, "--source", "127.0.0.2")
	client := dns.Client{Dialer: &net.Dialer{LocalAddr: other.LocalAddr()}, Timeout: patience}
	answer, _, err := client.Exchange(new(dns.Msg).SetQuestion("docs.test.", dns.TypeA), g.DNS)
	must(t, err)
	equal(t, "the neighbour's answers", len(answer.Answer), 1)
}

func TestLimitOnNewCertificates(t *testing.T) {
	c := newWorld(t).crowd("{certificates_per_second: 1}", "  - {url: 'https://*.docs.test'}\n")
	shake := func(m issued, host string) error {
		return c.secure(c.tunnel(m, host+":443"), host).Conn.(*tls.Conn).Handshake()
	}
	must(t, shake(c.greedy, "known.docs.test"))
	results := together(60, func(i int) error { return shake(c.greedy, fmt.Sprintf("h%d.docs.test", i)) })
	equal(t, "a handshake failed", slices.ContainsFunc(results, func(err error) bool { return err != nil }), true)
	c.w.logHolds(c.greedy.ID, `"limits.certificates_per_second"`)
	must(t, shake(c.greedy, "known.docs.test"))
	must(t, shake(c.neighbour, "new.docs.test"))
	c.w.upstream.expect(0)
}

func TestLimitOnChildrenCountsFailedAttemptsAndGrandchildren(t *testing.T) {
	c := newWorld(t).crowd("{children_per_minute: 2}", "")
	a := c.agent(c.greedy)
	child := c.agent(a.spawn(readsDocs + "delegation: {max_depth: 1, max_children: 1}"))
	denied(t, a.post(childrenURL, "grants: {url: 'https://bad.test'}"), "not_strict_subset")
	c.limited(child.post(childrenURL, readsDocs), 429, "children_per_minute")
	c.agent(c.neighbour).spawn(readsDocs)
	equal(t, "Missions", len(decode[[]issued](t, c.w.cli("mission", "list", "--json"))), 4)
}

func (w *world) logLines(holding string) (lines, bytes int) {
	files, err := filepath.Glob(filepath.Join(w.stateDir, "audit", "*.jsonl"))
	must(w.t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(w.t, err)
		for line := range strings.Lines(string(content)) {
			if strings.Contains(line, holding) {
				lines, bytes = lines+1, bytes+len(line)
			}
		}
	}
	return lines, bytes
}

func TestLimitOnTheLogRefusesAndDropsNoRecord(t *testing.T) {
	const allowance = 50_000
	c := newWorld(t).crowd(fmt.Sprintf("{log_bytes_per_hour: %d}", allowance), "")
	a, passed := c.agent(c.greedy), 0
	r := a.post(freeURL, "a")
	for ; r.code == http.StatusOK && passed < 100; r = a.post(freeURL, "a") {
		passed++
	}
	c.limited(r, 429, "log_bytes_per_hour")
	c.w.upstream.expect(passed)
	eventually(t, "each execution is recorded", func() bool {
		executions, _ := c.w.logLines(`"execution_id"`)
		return executions >= passed
	})
	decisions, decisionBytes := c.w.logLines(`"entry_digest"`)
	executions, executionBytes := c.w.logLines(`"execution_id"`)
	equal(t, "records", [2]int{decisions, executions}, [2]int{passed, passed})
	// The requests that cross the line are recorded whole.
	if size := decisionBytes + executionBytes; size < allowance*3/4 || size > allowance+3*size/passed {
		t.Errorf("%d requests took %d bytes of the log", passed, size)
	}
	c.servesNeighbour()

	// A suspension gives no new allowance, and a higher limit does.
	c.w.cli("mission", "suspend", c.greedy.ID)
	c.w.cli("mission", "resume", c.greedy.ID)
	c.limited(c.agent(c.greedy).get("https://docs.test/"), 429, "log_bytes_per_hour")
	c.w.configure("limits", "{log_bytes_per_hour: 1MB}")
	c.reload("is reloaded")
	passes(t, c.agent(c.greedy).get("https://docs.test/"))
}

// announce sends the head of an upload, and returns the gateway's first answer.
func (c crowd) announce(m issued, size int) (*wire, reply) {
	conn := c.secure(c.tunnel(m, "api.test:443"), "api.test")
	return conn, conn.ask(fmt.Sprintf("POST /upload HTTP/1.1\nHost: api.test\nExpect: 100-continue\nContent-Length: %d\n\n", size))
}

func TestLimitsOnTheSpool(t *testing.T) {
	w := newWorld(t)
	c := w.crowd("{spool_bytes: 300KB, total_spool_bytes: 500KB, spool_memory_bytes: 100KB}", "")
	hold := func(m issued, size int) *wire {
		conn, r := c.announce(m, size)
		equal(t, "the answer to a body that fits", r.code, http.StatusContinue)
		return conn
	}
	// The first fills the family's memory, so that the second goes to disk.
	hold(c.greedy, 100_000)
	held := []*wire{hold(c.greedy, 100_000), hold(c.greedy, 200_000)}
	_, r := c.announce(c.greedy, 20_000)
	c.limited(r, 429, "spool_bytes")
	unmeasured := newRequest(http.MethodPost, freeURL, strings.Repeat("a", 20_000))
	unmeasured.ContentLength = -1
	c.limited(c.agent(c.greedy).send(unmeasured), 429, "spool_bytes")
	_, r = c.announce(c.neighbour, 300_001)
	contains(t, refused(t, r, 413, "policy_denied").Detail, "limits.spool_bytes")
	_, r = c.announce(c.neighbour, 250_000)
	c.limited(r, 503, "total_spool_bytes")
	w.upstream.expect(0)

	passes(t, c.agent(c.greedy).post(freeURL, "a small body always has room"))
	passes(t, c.agent(c.neighbour).post(freeURL, strings.Repeat("n", 200_000)))
	for _, conn := range held {
		must(t, conn.Close())
	}
	whole := strings.Repeat("0123456789", 30_000)
	c.eventuallyPasses(func() reply { return c.agent(c.greedy).post(freeURL, whole) })
	equal(t, "the body arrived whole", w.upstream.last().body == whole, true)
}

func TestLimitKeepsPartOfTheDiskFree(t *testing.T) {
	c := newWorld(t).crowd("{disk_reserve_bytes: 100000TiB}", "")
	_, r := c.announce(c.greedy, 2<<20)
	c.limited(r, 503, "disk_reserve_bytes")
	c.w.upstream.expect(0)
	passes(t, c.agent(c.neighbour).post(freeURL, "this needs no disk"))
}

func TestLimitOnASlowBody(t *testing.T) {
	c := newWorld(t).crowd("{body_wait: 1s}", "")
	conn, _ := c.announce(c.greedy, 1<<20)
	conn.say("a start")
	contains(t, refused(t, conn.hear(http.MethodPost), 408, "policy_denied").Detail, "limits.body_wait")

	body, feed := io.Pipe()
	defer feed.Close()
	request, err := http.NewRequest(http.MethodPost, freeURL, body)
	must(t, err)
	r := refused(t, c.agent(c.greedy).send(request), 408, "policy_denied")
	equal(t, "the protocol", r.proto, "HTTP/2.0")
	c.w.logHolds(r.EvaluationID, `"limits.body_wait"`)
	c.w.upstream.expect(0)
	c.servesNeighbour()
}

func TestLimitsOnHeads(t *testing.T) {
	c := newWorld(t).crowd("{large_heads: 1}", "")
	var many []string
	for i := range 501 {
		many = append(many, fmt.Sprintf("X-%d: 1", i))
	}
	contains(t, refused(t, c.agent(c.greedy).get("https://docs.test/", many...), 431, "policy_denied").Detail, "500 headers")

	// Of two large heads that do not end, one is closed. The other may still finish.
	start := "GET / HTTP/1.1\nHost: docs.test\nX-Large: " + strings.Repeat("a", 60_000)
	conns, answers := make([]*wire, 2), make(chan reply, 2)
	for i := range conns {
		conns[i] = c.secure(c.tunnel(c.greedy, "docs.test:443"), "docs.test")
		conns[i].say(start)
		go func() { answers <- conns[i].hear(http.MethodGet) }()
	}
	equal(t, "one is closed", receive(t, "an end", answers).err != nil, true)
	c.w.logHolds(c.greedy.ID, `"limits.large_heads"`)
	c.w.upstream.expect(0)
	passes(t, c.secure(c.tunnel(c.neighbour, "docs.test:443"), "docs.test").ask(start+"\n\n"))
	for _, conn := range conns {
		_, _ = io.WriteString(conn, "\r\n\r\n") // one is closed
	}
	passes(t, receive(t, "an answer", answers))
	passes(t, c.secure(c.tunnel(c.greedy, "docs.test:443"), "docs.test").ask(start+"\n\n"))
}

// askWithoutWindow opens every stream of an HTTP/2 connection, and lets no body be sent on them.
func (c crowd) askWithoutWindow(tunnel *wire) *http2.Framer {
	conn := tls.Client(tunnel.Conn, &tls.Config{RootCAs: c.roots, ServerName: "docs.test", NextProtos: []string{"h2"}})
	var block bytes.Buffer
	frames, fields := bytes.NewBufferString(http2.ClientPreface), hpack.NewEncoder(&block)
	framer := http2.NewFramer(frames, conn)
	must(c.t, framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}))
	for i := range uint32(250) {
		block.Reset()
		for name, value := range map[string]string{":method": "DELETE", ":scheme": "https", ":authority": "docs.test", ":path": "/"} {
			must(c.t, fields.WriteField(hpack.HeaderField{Name: name, Value: value}))
		}
		must(c.t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
	}
	_, err := frames.WriteTo(conn)
	must(c.t, err)
	return framer
}

func TestLimitOnRefusalsThatAClientDoesNotTake(t *testing.T) {
	c := newWorld(t).crowd("{requests: 10}", "")
	var framers []*http2.Framer
	conns := []*wire{c.tunnel(c.greedy, "docs.test:443"), c.tunnel(c.greedy, "docs.test:443")}
	for _, conn := range conns {
		framers = append(framers, c.askWithoutWindow(conn))
	}
	// A stream that is kept gets its head, and then waits. Any other is reset.
	kept := 0
	for _, framer := range framers {
		for heard := map[uint32]bool{0: true}; len(heard) <= 250; {
			frame, err := framer.ReadFrame()
			must(t, err)
			if heard[frame.Header().StreamID] = true; frame.Header().Type == http2.FrameHeaders {
				kept++
			}
		}
	}
	if kept > 10+250 {
		t.Errorf("%d refusals are waiting", kept)
	}
	c.w.upstream.expect(0)
	c.servesNeighbour()
}

func TestASourceMustBeAnAddressThatCanConnect(t *testing.T) {
	w := newWorld(t)
	for _, source := range words("0.0.0.0 :: 224.0.0.1 ::ffff:0.0.0.0") {
		w.expect(1, words("mission create --source", source, w.write("mission.yaml", readsDocs)), "no connection can come from")
	}
}
