package pep

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/egress-pep/egress-pep/permits"
)

// spoolMemoryBytes is the most of a body that is kept in memory.
const spoolMemoryBytes = 1 << 20

var noBody = permits.Body{Data: bytes.NewReader(nil), SHA256: sha256.Sum256(nil)}

// spoolBody reads the whole body before anything is decided, so that the bytes
// which are judged are the bytes which are sent.
func (g *Gateway) spoolBody(x *exchange, ruled bool) (permits.Body, error) {
	limit, key := x.settings.config.Limits.BodyBytes, "limits.body_bytes"
	if parsed := x.settings.config.Limits.ParsedBodyBytes; ruled && parsed < limit {
		limit, key = parsed, "limits.parsed_body_bytes"
	}
	s := spool{dir: g.spoolDir}
	x.closeLater(&s)
	digest := sha256.New()
	size, err := x.readBody(io.MultiWriter(&s, digest), limit, key)
	if err != nil || size == 0 {
		return noBody, err
	}
	body := permits.Body{Data: bytes.NewReader(s.memory), Size: size, SHA256: [sha256.Size]byte(digest.Sum(nil))}
	if s.file != nil {
		body.Data = s.file
	}
	return body, nil
}

// readBody copies the request's body, up to a limit that has the given name.
func (x *exchange) readBody(to io.Writer, limit int64, name string) (size int64, err error) {
	tooLarge := func() error {
		return badRequest("the body is larger than %d bytes, which is %s", limit, name).WithStatus(http.StatusRequestEntityTooLarge)
	}
	if x.request.ContentLength > limit {
		return 0, tooLarge()
	}
	if x.request.Body == http.NoBody {
		return 0, nil
	}
	defer x.conn.beginStream()()
	broken := badRequest("the body was cut short, or its framing is broken")
	err = x.pump(x.request.Body, broken, func(chunk []byte) error {
		if size += int64(len(chunk)); size > limit {
			return tooLarge()
		}
		_, err := to.Write(chunk)
		return err
	})
	return size, err
}

// spool holds a body in memory, and moves it to a nameless file when it grows.
type spool struct {
	dir    string
	memory []byte
	file   *os.File
}

func (s *spool) Write(chunk []byte) (int, error) {
	if s.file == nil && len(s.memory)+len(chunk) <= spoolMemoryBytes {
		s.memory = append(s.memory, chunk...)
		return len(chunk), nil
	}
	if s.file == nil {
		if err := s.spill(); err != nil {
			return 0, err
		}
	}
	return s.file.Write(chunk)
}

func (s *spool) spill() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp(s.dir, "body-"); err != nil {
		return err
	}
	// Unlinked at once, it outlives neither the request nor a crash.
	unlinked := os.Remove(s.file.Name())
	_, err = s.file.Write(s.memory)
	s.memory = nil
	return errors.Join(unlinked, err)
}

func (s *spool) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
