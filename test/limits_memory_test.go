package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

// peakBelow bounds the most memory that the gateway has had, where that is known and
// the race detector does not multiply it.
func (g *gateway) peakBelow(mebibytes int) {
	t := g.w.t
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process.Pid))
	if err != nil || underRace {
		return
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	must(t, err)
	if t.Logf("peak memory: %d MiB", kibibytes>>10); kibibytes>>10 >= mebibytes {
		t.Errorf("the gateway had %d MiB of memory, want less than %d", kibibytes>>10, mebibytes)
	}
}

// gzipped repeats a unit between a start and an end.
func gzipped(t *testing.T, start, unit string, times int, end string) []byte {
	var coded bytes.Buffer
	writer, err := gzip.NewWriterLevel(&coded, gzip.BestSpeed)
	must(t, err)
	_, err = io.WriteString(writer, start+strings.Repeat(unit, times)+end)
	must(t, err)
	must(t, writer.Close())
	return coded.Bytes()
}

// refusedOrPutOff allows for a refusal for want of memory.
func refusedOrPutOff(t *testing.T, replies []reply, status int, reason string) {
	t.Helper()
	for _, r := range replies {
		if !strings.Contains(r.Detail, "parse_memory_bytes") {
			refused(t, r, status, reason)
		}
	}
}

func TestLimitOnMemoryHasLargeBodiesParsedInTurn(t *testing.T) {
	// The total is met by many Missions, and the other by one.
	for key, missions := range map[string]int{"parse_memory_bytes": 1, "total_parse_memory_bytes": 6} {
		t.Run(key, func(t *testing.T) {
			w := newWorld(t)
			// Bodies that wait for their turn count against the spool's limit.
			c := w.crowd("{"+key+": 16MiB, total_spool_memory_bytes: 4MiB}", "")
			var agents []*agent
			for range missions {
				agents = append(agents, c.agent(w.create(greedyMission)))
			}
			bodies := []string{
				`{"other":"` + strings.Repeat("a", 4<<20) + `"}`,
				`{"text":[` + strings.Repeat("0,", 300_000) + `0]}`,
				`{"text":` + strings.Repeat("[", 2<<20),
			}
			flood := inBackground(func() []reply {
				return together(24, func(i int) reply { return agents[i/4%missions].post(ruledURL, bodies[i%3], asJSON) })
			})
			passes(t, c.agent(c.neighbour).post(ruledURL, `{"text":"hello"}`, asJSON))
			refusedOrPutOff(t, receive(t, "the answers", flood), 403, "parameter_violation")
			w.upstream.expect(1)
			c.peakBelow(250)
			// It needs all of the memory, so none has leaked.
			passes(t, agents[0].post(ruledURL, `{"text":"`+strings.Repeat("a", 5<<20)+`"}`, asJSON))
		})
	}
}

func TestLimitOnMemoryIsFreeWhileAResponseStreamsOrARequestIsHeld(t *testing.T) {
	w := newWorld(t)
	w.upstream.endless("/ruled")
	c := w.crowd("{parse_memory_bytes: 100KB}", "  - {url: 'https://api.test/held', methods: POST, params: {text: {content: true}}, approval: always}\n")
	a, body := c.agent(c.greedy), `{"text":"`+strings.Repeat("a", 50_000)+`"}`
	for range 2 {
		response, err := a.client.Do(newRequest(http.MethodPost, ruledURL, body, asJSON))
		must(t, err)
		defer response.Body.Close()
		equal(t, "status", response.StatusCode, http.StatusOK)
	}
	held := inBackground(func() reply { return c.agent(c.greedy).post("https://api.test/held", body, asJSON) })
	eventually(t, "the request is held", func() bool { return len(w.approvals()) == 1 })
	response, err := a.client.Do(newRequest(http.MethodPost, ruledURL, body, asJSON))
	must(t, err)
	defer response.Body.Close()
	equal(t, "status beside a held request", response.StatusCode, http.StatusOK)
	// There is no room to hold a second one, so its approval is left open for a repeat.
	contains(t, a.post("https://api.test/held", body+" ", asJSON).body, "approval_required")
	equal(t, "open approvals", len(w.approvals()), 2)
	w.cli("mission", "revoke", c.greedy.ID)
	denied(t, receive(t, "the held request's answer", held), "mission_inactive")
	w.upstream.expect(3)
}

func TestLimitACompressedRequestIsNeverDecoded(t *testing.T) {
	w := newWorld(t)
	w.pin("github.com")
	c := w.crowd("{}", "  - {profile: github, credential: '', with: {repo: acme/widgets, branch: fix}, allow: [push]}\n")
	a, bomb := c.agent(c.greedy), strings.Repeat(string(gzipped(t, "", "a", 1<<20, "")), 1024)
	const coding = "Content-Encoding: gzip"
	contains(t, denied(t, a.post(ruledURL, bomb, asJSON, coding), "parameter_violation").Detail, "compressed")
	contains(t, denied(t, a.post("https://github.com/acme/widgets.git/git-receive-pack", bomb, coding), "parameter_violation").Detail, "compressed")
	w.upstream.expect(0)
	passes(t, a.post(freeURL, bomb, coding))
	equal(t, "a free body goes as it came", w.upstream.last().body == bomb, true)
	c.peakBelow(100)
}

func serveGzip(coded []byte, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(coded)
	}
}

func TestLimitOnAScrubbedResponsesInflation(t *testing.T) {
	w := newWorld(t)
	member := gzipped(t, "", "\x00", 1<<20, "")
	w.upstream.routes.Handle("/bomb", serveGzip(bytes.Repeat(member, 4096), "text/plain"))
	w.upstream.routes.Handle("/small", serveGzip(member, "text/plain"))
	w.upstream.routes.HandleFunc("/nested", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip, gzip")
		_, _ = w.Write(gzipped(t, "", string(member), 1, ""))
	})
	c := w.crowd("{inflation_ratio: 20}", "  - {url: 'https://chat.test', credential: chat}\n")
	size, err := io.Copy(io.Discard, c.agent(c.greedy).open("https://chat.test/bomb"))
	if err == nil || size > 64<<20 {
		t.Errorf("%d bytes came, and then %v", size, err)
	}
	w.logHolds(c.greedy.ID, "limits.inflation_ratio")
	equal(t, "one coding inside another", c.agent(c.greedy).get("https://chat.test/nested").code, http.StatusBadGateway)
	equal(t, "a small body", len(passes(t, c.agent(c.neighbour).get("https://chat.test/small")).body), len(member))
	c.peakBelow(100)
}

func TestLimitOnMemoryCoversFilteredResponses(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	const start, end = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"find","description":"`, `"},{"name":"hidden"}]}}`
	w.upstream.routes.Handle("/bomb", serveGzip(gzipped(t, start, "a", 20<<20, end), "application/json"))
	w.upstream.routes.Handle("/mcp", serveGzip(gzipped(t, start, "a", 1<<20, end), "application/json"))
	const grant = "  - {profile: mcp, name: %s, with: {url: 'https://mcp.test/%[1]s'}, allow: [find]}\n"
	c := w.crowd("{parse_memory_bytes: 16MiB}", fmt.Sprintf(grant, "bomb")+fmt.Sprintf(grant, "mcp"))
	a := c.agent(c.greedy)
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	flood := together(24, func(int) reply { return a.post("https://mcp.test/bomb", list, asJSON) })
	refusedOrPutOff(t, flood, 502, "channel_failure")
	c.peakBelow(200)
	for _, m := range []issued{c.neighbour, c.greedy} {
		r := passes(t, c.agent(m).post("https://mcp.test/mcp", list, asJSON))
		equal(t, "the list is filtered", strings.Contains(r.body, "find") && !strings.Contains(r.body, "hidden"), true)
	}
}
