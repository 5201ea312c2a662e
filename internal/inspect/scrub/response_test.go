package scrub

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func TestOnlyAPartWithSearchedEdgesIsPassedOn(t *testing.T) {
	for _, c := range []struct {
		target, asked, header, want string
	}{
		{"/", "", "Content-Range: bytes 5-9/100000", ""},
		{"/", "bytes=0-1,5-9", "Content-Type: multipart/byteranges; boundary=b", ""},
		{"/", "5-9", "Content-Range: bytes 5-9/100000", ""},
		{"/", "bytes=5-9", "Content-Range: bytes 5-9/100000", ""},
		{"/?partNumber=2", "", "Content-Range: bytes 5-9/100000", ""},
		{"/?partNumber=2", "", "Content-Range: bytes 5-9/100000\nX-Amz-Mp-Parts-Count: 3", "bytes 5-9/100000"},
		{"/", "items=5-9", "Content-Range: items 5-9/100", "items 5-9/100"},
		{"/", "bytes=0-", "Content-Range: bytes 0-9999/100000", "bytes 0-5903/100000"},
	} {
		e, request := Exchange{Secrets: secretsOf("secret-value")}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.target, nil)
		if c.asked != "" {
			request.Header.Set("Range", c.asked)
		}
		e.Restrict(request)
		response := &http.Response{StatusCode: http.StatusPartialContent, Request: request, Header: http.Header{}, ContentLength: -1, Body: http.NoBody}
		for line := range strings.SplitSeq(c.header, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			response.Header.Set(name, value)
		}
		if err := e.Response(response, Unlimited{}); errors.Is(err, errPart) != (c.want == "") || (err == nil && response.Header.Get("Content-Range") != c.want) {
			t.Errorf("%v: got %v, %v", c, response.Header, err)
		}
	}
}

func TestBrotliAndZstdEventsAreNotDelayed(t *testing.T) {
	var coded bytes.Buffer
	zstdWriter, _ := zstd.NewWriter(&coded, zstd.WithEncoderConcurrency(1))
	for coding, writer := range map[string]interface {
		io.Writer
		Flush() error
	}{"br": brotli.NewWriter(&coded), "zstd": zstdWriter} {
		plain := decode(readerFunc(func(p []byte) (int, error) {
			if coded.Len() == 0 {
				t.Fatalf("%s waits for more than the event", coding)
			}
			return coded.Read(p)
		}), coding, Unlimited{})
		for _, event := range []string{"data: one\n\n", "data: two\n\n"} {
			_, _ = io.WriteString(writer, event)
			_ = writer.Flush()
			got := make([]byte, 100)
			if n, err := plain.Read(got); string(got[:n]) != event {
				t.Errorf("%s: got %q, %v", coding, got[:n], err)
			}
		}
	}
}
