package dnsguard

import (
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// cannedProxy gives a fixed answer, and touches no network.
type cannedProxy struct {
	net.Conn
	answer io.Reader
}

func (c cannedProxy) Read(p []byte) (int, error) { return c.answer.Read(p) }
func (cannedProxy) Write(p []byte) (int, error)  { return len(p), nil }

// FuzzProxyAnswer shows that the status is the first final one, and that no byte of the tunnel is lost.
func FuzzProxyAnswer(f *testing.F) {
	for _, seed := range []string{
		established + "SSH-2.0\r\n\r\n", "HTTP/1.1 100 Continue\n\nHTTP/1.0 200\nContent-Length: 5\n\nearly",
		"HTTP/1.1 407 No\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n", "HTTP/1.1 200 OK\r\n", "\x05\xff",
	} {
		f.Add(seed)
	}
	heads := regexp.MustCompile(`^(?:HTTP/\d\.\d +[01+-]\d\d[^\n]*\n(?:[^\n]+\n)*?\r?\n)*?HTTP/\d\.\d +([2-9]\d\d)[^\n]*\n(?:[^\n]+\n)*?\r?\n`)
	f.Fuzz(func(t *testing.T, answer string) {
		rest := strings.NewReader(answer)
		status, err := askForTunnel(t.Context(), cannedProxy{answer: rest}, "a.test:443", "")
		if err != nil {
			if status != 0 || !strings.HasSuffix(err.Error(), "did not answer as an HTTP proxy") {
				t.Fatalf("got %d, %v", status, err)
			}
			return
		}
		if want := heads.FindStringSubmatch(answer); want == nil || want[1] != strconv.Itoa(status) || len(want[0]) != len(answer)-rest.Len() {
			t.Fatalf("got %d with %d bytes left; want %q", status, rest.Len(), want)
		}
	})
}
