// Package toolfilter removes tools from an MCP server's answer to tools/list, so
// that a model is not offered what the gateway would refuse. It also checks that a
// request's MCP headers agree with its body.
package toolfilter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"

	"github.com/egress-pep/egress-pep/internal/base/sse"
)

// maxMessage bounds a JSON body, and each event of a stream.
const maxMessage = 16 << 20

var (
	errTooLarge  = errors.New("the MCP server sent a message of more than 16 MiB; have it page its list of tools")
	errMalformed = errors.New("the MCP server sent a message that is not well-formed JSON-RPC; check the server")
	errType      = errors.New("the MCP server answered with neither JSON nor an event stream; check the profile's url")
)

// Response rewrites a decoded JSON or event-stream response in place, so that
// each JSON-RPC result with a list of tools holds only those that keep accepts. A
// stream stays one, event by event. What cannot be read is an error, now or from
// the body. A response that is not a success is left alone, since clients read no
// result from it. The caller still closes r.Body.
func Response(r *http.Response, keep func(name string) bool) error {
	if r.StatusCode < 200 || r.StatusCode > 299 {
		return nil
	}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // an unknown type must have no body
	if mediaType == "text/event-stream" {
		r.Body, r.ContentLength = newStream(r.Body, keep), -1
		r.Header.Del("Content-Length")
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
	switch {
	case err != nil:
		return fmt.Errorf("read the MCP server's answer: %w", err)
	case len(body) == 0:
		return nil
	case len(body) > maxMessage:
		return errTooLarge
	case mediaType != "application/json":
		return errType
	}
	if body, err = filterMessages(body, keep); err != nil {
		return err
	}
	r.Body, r.ContentLength = replaced{bytes.NewReader(body), r.Body}, int64(len(body))
	r.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return nil
}

func newStream(body io.ReadCloser, keep func(string) bool) io.ReadCloser {
	return sse.Filter(body, maxMessage, func(data []byte) ([]byte, error) { return filterMessages(data, keep) })
}

type replaced struct {
	io.Reader
	io.Closer
}
