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
