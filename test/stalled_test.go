package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// large serves 30 MB over HTTP/2.
func (u *upstream) large(path string) {
	chunk := make([]byte, 30_000)
	u.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		equal(u.t, "the upstream's protocol", r.Proto, "HTTP/2.0")
		for range 1000 {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
}

func TestStalledDownloadsOfCurlAndNodeDelayNoOther(t *testing.T) {
	skipUnderRace(t)
	w := newWorld(t)
	w.needSandbox("curl", "node")
	w.upstream.large("/large")
	const file = accepted + "grants: {url: 'https://docs.test'}"
	w.expect(0, w.confine(file, "sh", "-c", `
for i in 1 2 3 4 5 6 7 8 9; do curl -s https://docs.test/large | { head -c 1 >/dev/null; echo; exec sleep 600 >/dev/null; } & done | head -n 9 >/dev/null
curl -s -o /dev/null -w 'got %{size_download}' https://docs.test/large`), "got 30000000")
	w.expect(0, w.confine(file, "node", "-e", `(async () => {
let total = 0;
const responses = await Promise.all(Array.from({length: 12}, () => fetch("https://docs.test/large")));
for (const response of responses.reverse()) for await (const chunk of response.body) total += chunk.length;
console.log("got", total);
})()`), "got 360000000")
}

func TestManyStalledStreamsOfOneClientDelayNoOther(t *testing.T) {
	w := newWorld(t)
	w.upstream.large("/large")
	c := w.crowd("{}", "")
	a := c.agent(c.greedy)
	a.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	for range 150 {
		a.begin("https://docs.test/large")
	}
	// The client pauses these uploads, which share the connection that this opens.
	passes(t, a.post(freeURL, "a"))
	for range 20 {
		body, writer := io.Pipe()
		defer writer.CloseWithError(io.ErrUnexpectedEOF)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, freeURL, body)
		must(t, err)
		go a.send(request)
		_, err = writer.Write(make([]byte, 200_000))
		must(t, err)
	}
	passes(t, a.post(freeURL, strings.Repeat("a", 2<<20)))
	size, err := io.CopyN(io.Discard, a.open("https://docs.test/large"), 5<<20)
	must(t, err)
	equal(t, "bytes", size, 5<<20)
	c.peakBelow(250)
}

func TestUploadsThatAnUpstreamDoesNotReadDelayNoOther(t *testing.T) {
	const stalled = 24
	w, arrived := newWorld(t), make(chan string, stalled)
	server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Language") == "" {
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(out, size)
			return
		}
		arrived <- r.Proto
		<-r.Context().Done()
	})}
	listener := listen(t, "127.0.0.1")
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{GetConfigForClient: w.upstream.tlsConfig}))
	}()
	t.Cleanup(func() { _ = server.Close() })
	w.configure("upstream", fmt.Sprintf("{ca_files: upstream-ca.pem, allow_private: 127.0.0.0/8, resolver: '%s', resolve: {api.test: %s}}", w.upstream.resolver.LocalAddr(), listener.Addr()))
	// Each large body needs all of the memory for parsing.
	c := w.crowd("{parse_memory_bytes: 1MiB}", "")
	a, body := c.agent(c.greedy), func(size int) string { return `{"text":"` + strings.Repeat("a", size-11) + `"}` }
	passes(t, a.post(ruledURL, body(100), asJSON))
	for i := range stalled {
		go a.send(newRequest(http.MethodPost, ruledURL, body([]int{60_000, 60_000, 1 << 20}[i%3]), asJSON, "Content-Language: en").WithContext(t.Context()))
		equal(t, "the upstream's protocol", receive(t, "the upload's head", arrived), "HTTP/2.0")
	}
	for _, size := range []int{100, 2 << 20} {
		equal(t, "the bytes that arrived", passes(t, a.post(ruledURL, body(size), asJSON)).body, fmt.Sprint(size))
	}
}

func TestCurlResumesADownloadInTheMiddleOfASecret(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	object := "token=" + chatSecret + ";end"
	w.upstream.routes.HandleFunc("/object", func(out http.ResponseWriter, r *http.Request) {
		http.ServeContent(out, r, "", time.Time{}, strings.NewReader(object))
	})
	w.expect(0, w.confine(accepted+"grants: {url: 'https://chat.test', credential: chat}", "sh", "-c",
		"curl -sS -r 0-12 -o part https://chat.test/object && curl -sS -C - -o part https://chat.test/object && cat part"),
		"token="+strings.Repeat("*", len(chatSecret))+";end")
}
