package frontend

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

// keptHeadBytes is how much of a head is kept, to say what is wrong with it.
const keptHeadBytes = 8 << 10

// http1Conn is a connection above any TLS. net/http answers a head that it cannot parse by itself,
// with no cause and no hook, so this puts a refusal in that answer's place. It changes nothing
// that is read.
type http1Conn struct {
	net.Conn
	client *clientConn
	head   []byte
}

// securedHTTP1Conn has the method from which net/http fills Request.TLS.
type securedHTTP1Conn struct{ *http1Conn }

func (c securedHTTP1Conn) ConnectionState() tls.ConnectionState {
	return c.Conn.(*tls.Conn).ConnectionState()
}

func (c *http1Conn) CloseWrite() error { return socket.CloseWrite(c.Conn) }

func (c *http1Conn) Read(p []byte) (int, error) {
	if !c.client.atHead.Load() {
		return c.Conn.Read(p)
	}
	if c.client.headBytes.Load() == 0 {
		c.head = c.head[:0]
	}
	n, err := c.Conn.Read(p)
	c.head = append(c.head, p[:min(n, keptHeadBytes-len(c.head))]...)
	return n, err
}

// Write knows net/http's own answer by its coming before any handler has started.
func (c *http1Conn) Write(p []byte) (int, error) {
	if !c.client.atHead.Load() || c.client.multiplexed.Load() {
		return c.Conn.Write(p)
	}
	bare, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(p)), nil) //nolint:bodyclose // it is in memory
	if err != nil {
		// It is the start of HTTP/2 without TLS.
		return c.Conn.Write(p)
	}
	refusal := explainMalformed(c.head, bare)
	document := newProblem(refusal, bare.StatusCode, refusedAgain, "none", recordConnection(c.client, refusal))
	body := append(document.joinedTo(""), '\n')
	_, err = fmt.Fprintf(c.Conn, "HTTP/1.1 %d %s\r\nContent-Type: application/problem+json\r\nContent-Length: %d\r\nProxy-Status: %s\r\nConnection: close\r\n\r\n%s",
		document.Status, document.Title, len(body), document.proxyStatus(), body)
	return len(p), err
}

// explainMalformed has net/http read the head again, for the error that its server withheld.
func explainMalformed(head []byte, bare *http.Response) *mission.Refusal {
	if bare.StatusCode == http.StatusRequestHeaderFieldsTooLarge {
		return httpreq.HeadTooLarge()
	}
	_, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if _, isEscape := errors.AsType[url.EscapeError](err); isEscape {
		return httpreq.BadRequest("the URL has a %% that starts no escape, so write it as %%25")
	}
	if line, _, _ := bytes.Cut(head, []byte("\n")); bytes.Count(line, []byte(" ")) > 2 && bytes.Contains(line, []byte(" HTTP/1.")) {
		return httpreq.BadRequest("the URL has a space, so write it as %%20")
	}
	refusal := httpreq.BadRequest("the request's head is not valid HTTP/1.1").WithStatus(bare.StatusCode)
	if refusal.Quote = bare.Status; err != nil && !errors.Is(err, io.EOF) && len(head) < keptHeadBytes {
		refusal.Quote = safetext.Short(err.Error())
	}
	return refusal
}
