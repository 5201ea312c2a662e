package pep_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const scrubbedMission = "grants: {url: 'http://a.test', credential: key}"

func (w *world) serveObject(object []byte, coding string) {
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		if coding != "" {
			out.Header().Set("Content-Encoding", coding)
		}
		out.Header().Set("X-Amz-Checksum-Crc32", "sum")
		out.Header().Set("Etag", `"v1"`)
		http.ServeContent(out, r, "object.bin", time.Time{}, bytes.NewReader(object))
	})
}

type download struct {
	status int
	header http.Header
	body   []byte
	err    error
}

func (a *agent) download(headers ...string) download {
	response, err := a.client.Do(request("GET http://a.test/object", append(headers, "Accept-Encoding: gzip")...))
	must(0, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return download{response.StatusCode, response.Header, body, err}
}

func TestRangesAreCutFromTheScrubbedObject(t *testing.T) {
	w := newWorld(t)
	a, padding, echo := w.agent(scrubbedMission), strings.Repeat("our-", 5000), secret+strings.ReplaceAll(secret, "-", `\u002d`)
	w.serveObject([]byte(padding+echo+padding), "")
	masked := padding + strings.Repeat("*", len(echo)) + padding
	size := len(masked)
	ranges := map[string][2]int{
		"0-20009": {0, 20009}, "20010-": {20010, size - 1}, "-20010": {size - 20010, size - 1}, "-99999": {0, size - 1}, "7-99999999999999999999": {7, size - 1},
	}
	for at := len(padding) - 2; at < len(padding)+len(echo)+2; at++ {
		ranges[fmt.Sprintf("%d-%[1]d", at)] = [2]int{at, at}
	}
	for asked, want := range ranges {
		got := a.download("Range: bytes=" + asked)
		if got.err != nil || got.status != http.StatusPartialContent || string(got.body) != masked[want[0]:want[1]+1] ||
			got.header.Get("Content-Range") != fmt.Sprintf("bytes %d-%d/%d", want[0], want[1], size) {
			t.Errorf("%s: got %d %v %.40q, %v", asked, got.status, got.header, got.body, got.err)
		}
	}
	if got := a.download("Range: bytes=20000-20009,20010-20030"); got.status != http.StatusOK || string(got.body) != masked {
		t.Errorf("two ranges: got %d %v", got.status, got.header)
	}
	if got := a.download(fmt.Sprintf("Range: bytes=%d-", size)); got.status != http.StatusRequestedRangeNotSatisfiable || len(got.body) > 0 {
		t.Errorf("past the end: got %d %v", got.status, got.header)
	}
}

func TestARangeUnderIfRangeIsScrubbed(t *testing.T) {
	w := newWorld(t)
	a := w.agent(scrubbedMission)
	w.serveObject([]byte("key: "+secret), "")
	for validator, want := range map[string]string{`"v1"`: "key: ****", `"v0"`: "key: " + strings.Repeat("*", len(secret))} {
		a.gets(want, "GET http://a.test/object", "Range: bytes=0-8", "If-Range: "+validator)
	}
}

func TestASignedRangeIsSentAsItIsAndCutsNoSecret(t *testing.T) {
	w := newWorld(t)
	a, object := w.agent("grants: {url: 'http://a.test'}"), "A LINE OF TEXT "+secret+" AND MORE TEXT"
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != r.URL.Query().Get("signed") {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		http.ServeContent(out, r, "object.txt", time.Time{}, strings.NewReader(object))
	})
	masked := strings.Replace(object, secret, strings.Repeat("*", len(secret)), 1)
	get := func(first, last int) string {
		return a.send(fmt.Sprintf("GET http://a.test/object?signed=bytes=%d-%d", first, last), fmt.Sprintf("Range: bytes=%d-%d", first, last))
	}
	for _, clean := range [][2]int{{0, 9}, {3, 12}, {5, 40}, {38, len(object) - 1}} {
		if got := get(clean[0], clean[1]); got != masked[clean[0]:clean[1]+1] {
			t.Errorf("%v: got %q", clean, got)
		}
	}
	for at := range 8 {
		if got := get(at+1, at+1); got != "channel_failure" {
			t.Errorf("a single byte tells whether the secret has it: got %q", got)
		}
	}
	if got := get(3, 12); got != masked[3:13] {
		t.Errorf("short parts counted as guesses: got %q", got)
	}
	start := strings.Index(object, secret)
	for cut := start + 4; cut <= start+len(secret)-4; cut++ {
		before, within, after := get(0, cut-1), get(cut, cut), get(cut, len(object)-1)
		if strings.Contains(before, secret[:4]) || within != "channel_failure" || after != "channel_failure" {
			t.Errorf("cut at %d: got %q, %q and %q", cut, before, within, after)
		}
	}
	if got := get(3, 12); got != "channel_failure" {
		t.Errorf("after many cuts, a refusal still tells a right guess from a wrong one: got %q", got)
	}
}

func TestASignedRangeDoesNotStartInsideAnEscapedSecret(t *testing.T) {
	w := newWorld(t)
	a, object := w.agent("grants: {url: 'http://a.test'}"), strings.ReplaceAll(secret, "-", `\u002d`)+" AND MORE"
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "bytes=5-" {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		http.ServeContent(out, r, "object.txt", time.Time{}, strings.NewReader(object))
	})
	a.gets("channel_failure", "GET http://a.test/object", "Range: bytes=5-")
}

func TestARangeIsStillWidenedForAServerThatRefusesItsEnd(t *testing.T) {
	w := newWorld(t)
	a, object := w.agent(scrubbedMission+"\nbudget: {egress_bytes: 1MB}"), "key: "+strings.ReplaceAll(secret, "-", "&#45;")
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("Range"), "-") {
			out.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return
		}
		http.ServeContent(out, r, "object.txt", time.Time{}, strings.NewReader(object))
	})
	query := "?" + strings.Repeat("q", 5000)
	a.gets("key: *****", "GET http://a.test/object"+query, "Range: bytes=0-9")
	w.expect("GET a.test /object"+query, "GET a.test /object"+query)
	if used := a.used(); used < 10_000 {
		t.Errorf("two requests were charged %d bytes", used)
	}
	w.stop()
	if log := w.log(); !strings.Contains(log, `"bytes_sent":100`) || !strings.Contains(log, `"rewritten":["header:Range"]`) {
		t.Errorf("the records lack the second request, or the rewrite:\n%s", log)
	}
}

func TestARangeThatTheUpstreamTakesOnlyAsWrittenIsServed(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: {url: 'http://a.test'}")
	for _, c := range []struct {
		asked  string
		status int
		want   string
	}{
		{"bytes=2-5", http.StatusUnauthorized, "LINE"},
		{"bytes=0-0,2-99", http.StatusForbidden, "channel_failure"},
	} {
		w.respondWith(func(out http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") != c.asked {
				out.WriteHeader(c.status)
				return
			}
			http.ServeContent(out, r, "object.txt", time.Time{}, strings.NewReader("A LINE OF TEXT"))
		})
		a.gets(c.want, "GET http://a.test/object", "Range: "+c.asked)
	}
}

func TestAPaddedArchiveKeepsItsBytes(t *testing.T) {
	w := newWorld(t)
	var object bytes.Buffer
	writer := gzip.NewWriter(&object)
	must(io.WriteString(writer, "an archive"))
	must(0, writer.Close())
	object.Write(make([]byte, 10240-object.Len()))
	w.serveObject(object.Bytes(), "gzip")
	if got := w.agent(scrubbedMission).download(); got.err != nil || !bytes.Equal(got.body, object.Bytes()) {
		t.Errorf("got %d, %d bytes, %v", got.status, len(got.body), got.err)
	}
}

func TestEscapedEchoesInHeadersAndTrailersAreScrubbed(t *testing.T) {
	w := newWorld(t)
	echo := strings.Replace(strings.Replace(secret, "-", `\u002D`, 1), "-", "&#x2d;", 1)
	w.respondWith(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Echo", echo)
		out.Header().Set("Trailer", "Late-Echo")
		must(io.WriteString(out, echo))
		out.Header().Set("Late-Echo", echo)
	})
	response, err := w.agent(scrubbedMission).client.Do(request("GET http://a.test/"))
	must(0, err)
	defer response.Body.Close()
	if got := string(must(io.ReadAll(response.Body))) + response.Header.Get("Echo") + response.Trailer.Get("Late-Echo"); got != strings.Repeat("*", 3*len(echo)) {
		t.Errorf("got %q", got)
	}
}

func TestACompressedObjectChangesOnlyIfItHasASecret(t *testing.T) {
	noise := make([]byte, 3<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for coding, newWriter := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(to io.Writer) io.WriteCloser { return must(gzip.NewWriterLevel(to, gzip.BestSpeed)) },
		"br":   func(to io.Writer) io.WriteCloser { return brotli.NewWriterLevel(to, 1) },
		"zstd": func(to io.Writer) io.WriteCloser { return must(zstd.NewWriter(to)) },
	} {
		t.Run(coding, func(t *testing.T) {
			w := newWorld(t)
			a := w.agent(scrubbedMission)
			store := func(plain string) []byte {
				var coded bytes.Buffer
				writer := newWriter(&coded)
				must(io.WriteString(writer, plain))
				must(0, writer.Close())
				w.serveObject(coded.Bytes(), coding)
				return coded.Bytes()
			}
			object := store(string(noise))
			if got := a.download(); got.err != nil || !bytes.Equal(got.body, object) || got.header.Get("Content-Encoding") != coding || got.header.Get("X-Amz-Checksum-Crc32") != "sum" {
				t.Errorf("no secret: got %d bytes, %v, %v", len(got.body), got.header, got.err)
			}
			if got := a.download("Range: bytes=1200000-1200099"); got.err != nil || !bytes.Equal(got.body, object[1200000:1200100]) || got.header.Get("X-Amz-Checksum-Crc32") != "" {
				t.Errorf("a range: got %q, %v, %v", got.body, got.header, got.err)
			}
			store("key: " + secret)
			if got := a.download(); string(got.body) != "key: "+strings.Repeat("*", len(secret)) || got.header.Get("Content-Encoding")+got.header.Get("X-Amz-Checksum-Crc32") != "" {
				t.Errorf("an early secret: got %q, %v", got.body, got.header)
			}
			if got := a.download("Range: bytes=0-9"); got.status != http.StatusBadGateway {
				t.Errorf("a range with a secret: got %d", got.status)
			}
			store(string(noise) + secret)
			if got := a.download(); got.err == nil || len(got.body) >= len(noise) {
				t.Errorf("a late secret: got %d bytes, %v", len(got.body), got.err)
			}
		})
	}
}
