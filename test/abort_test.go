package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

// cutWorld has an upstream whose responses send a line and then wait.
type cutWorld struct {
	*world
	gateway *gateway
	mission issued
	// more has every response send a second line, and breakOff has it abort after that.
	more, breakOff chan struct{}
}

// newCutWorld sets one key of the config, and the Mission's life.
func newCutWorld(t *testing.T, key, value, life string) *cutWorld {
	w := &cutWorld{world: newWorld(t), more: make(chan struct{}), breakOff: make(chan struct{})}
	w.need("curl")
	w.configure(key, value)
	w.tcpPin("opaque.test", w.upstream.plain.Addr())
	w.upstream.routes.HandleFunc("/stream", func(out http.ResponseWriter, r *http.Request) {
		for _, next := range []chan struct{}{w.more, w.breakOff} {
			_, _ = io.WriteString(out, "line\n")
			_ = http.NewResponseController(out).Flush()
			select {
			case <-next:
			case <-r.Context().Done():
				panic(http.ErrAbortHandler)
			}
		}
		if r.Host == "opaque.test:7000" {
			// The gateway cannot tell an orderly close of a tcp connection from its end.
			conn, _, _ := http.NewResponseController(out).Hijack()
			_, _ = conn.(interface{ SetLinger(int) error }).SetLinger(0), conn.Close()
		}
		panic(http.ErrAbortHandler)
	})
	w.gateway = w.serve()
	w.write("ca.pem", w.cli("ca"))
	w.mission = w.create(accepted+"expires_in: "+life+`
grants:
  - {url: 'https://api.test', credential: chat}
  - {url: 'https://other.test'}
  - {url: 'http://plain.test'}
  - {url: 'tcp://opaque.test:7000'}`, "--source", "127.0.0.1")
	return w
}

// curlArguments has every version of HTTP by every entrance.
func (w *cutWorld) curlArguments() (all []string) {
	g := w.gateway
	tunnel, socks := "--proxytunnel -x http://"+g.Proxy, "-x socks5h://"+g.Proxy
	for _, entrance := range []string{tunnel, socks, "--connect-to :443:" + g.HTTPS + " --connect-to :80:" + g.HTTP} {
		for _, request := range []string{
			"--http2 https://api.test", "--http2 https://other.test", "--http1.1 https://api.test",
			"--http1.0 --no-alpn https://api.test", "--http1.1 http://plain.test", "--http1.0 http://plain.test",
		} {
			all = append(all, entrance+" "+request)
		}
	}
	return append(all, "-x http://"+g.Proxy+" --http1.0 http://plain.test", "-x http://"+g.Proxy+" --http1.1 http://plain.test",
		tunnel+" --http1.0 http://opaque.test:7000", socks+" --http1.0 http://opaque.test:7000")
}

// startCurls returns once each has its first line.
func (w *cutWorld) startCurls() (curls []*process) {
	for _, arguments := range w.curlArguments() {
		curls = append(curls, w.launch(w.program("curl", words("-sS --no-buffer --cacert ca.pem "+arguments+"/stream")...)))
	}
	for _, curl := range curls {
		eventually(w.t, "curl prints", func() bool { return curl.stdout.String()+curl.stderr.String() != "" })
		equal(w.t, fmt.Sprint(curl.Args, curl.stderr.String()), curl.stdout.String(), "line\n")
	}
	return curls
}

// awaitCuts returns once the gateway has given up n responses.
func (w *cutWorld) awaitCuts(n int) {
	eventually(w.t, "every response is cut", func() bool {
		return strings.Count(w.cli("audit", "show", "--json"), `"outcome":"failed"`) >= n
	})
}

func TestACutResponseNeverLooksWholeToCurl(t *testing.T) {
	t.Parallel()
	command := func(name string) func(*cutWorld, int) {
		return func(w *cutWorld, _ int) { w.cli("mission", name, w.mission.ID) }
	}
	breakOff := func(w *cutWorld, n int) {
		close(w.breakOff)
		w.awaitCuts(n)
	}
	for name, c := range map[string]struct {
		key, value, life string
		cut              func(w *cutWorld, responses int)
	}{
		"revoke":   {"limits", "{}", "1h", command("revoke")},
		"suspend":  {"limits", "{}", "1h", command("suspend")},
		"expiry":   {"limits", "{}", "20s", (*cutWorld).awaitCuts},
		"idle":     {"limits", "{idle: 4s}", "1h", (*cutWorld).awaitCuts},
		"upstream": {"limits", "{}", "1h", breakOff},
		"shutdown": {"limits", "{shutdown: 1ms}", "1h", func(w *cutWorld, _ int) { w.gateway.stop() }},
		"kill": {"limits", "{}", "1h", func(w *cutWorld, _ int) {
			w.gateway.signal(syscall.SIGKILL)
			w.gateway.wait()
		}},
		"lease": {"lease", "5s", "1h", func(w *cutWorld, n int) {
			unblock := w.blockRenewals()
			eventually(w.t, "the lease runs out", func() bool { return strings.Contains(w.gateway.stderr.String(), "the lease has run out") })
			unblock()
			w.awaitCuts(n)
		}},
		"upstream, then revoke": {"limits", "{}", "1h", func(w *cutWorld, n int) {
			breakOff(w, n)
			command("revoke")(w, n)
		}},
		"upstream, then shutdown": {"limits", "{}", "1h", func(w *cutWorld, n int) {
			breakOff(w, n)
			w.gateway.stop()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newCutWorld(t, c.key, c.value, c.life)
			// A stopped curl stands for a slow one, which finds the abort and the close waiting together.
			prompt, slow := w.startCurls(), w.startCurls()
			signalAll := func(signal os.Signal) {
				for _, curl := range slow {
					must(t, curl.Process.Signal(signal))
				}
			}
			signalAll(syscall.SIGSTOP)
			close(w.more)
			c.cut(w, len(prompt)+len(slow))
			signalAll(syscall.SIGCONT)
			for i, curl := range append(prompt, slow...) {
				// Below 0, it hung until the test killed it.
				if out := curl.wait(); out.status <= 0 {
					t.Errorf("%v (slow: %t) saw no abort: %s", curl.Args, i >= len(prompt), out)
				}
			}
		})
	}
}

func TestAnAbortedStreamSparesTheOthersOnItsConnection(t *testing.T) {
	w := newCutWorld(t, "limits", "{}", "1h")
	lines, _ := w.upstream.stream("/events")
	a := w.gateway.agent(w.mission)
	spared, doomed := a.open("https://api.test/events"), a.open("https://api.test/stream")
	close(w.more)
	close(w.breakOff)
	_, err := io.ReadAll(doomed)
	contains(t, fmt.Sprint(err), "INTERNAL_ERROR")
	lines <- "after"
	close(lines)
	rest, err := io.ReadAll(spared)
	must(t, err)
	equal(t, "the other stream", string(rest), "after\n")
}
