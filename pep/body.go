package pep

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// bodyStepBytes is how much of a body must come within each limits.body_wait.
const bodyStepBytes = 64 << 10

var (
	noBody = permits.Body{Data: bytes.NewReader(nil), SHA256: sha256.Sum256(nil)}
	// clockStart lets a moment be kept in one word, and still be monotonic.
	clockStart = time.Now()

	errBodyBroken = badRequest("the body was cut short, or its framing is broken")
)

// spoolBody reads the whole body before anything is decided, so that the bytes
// which are judged are the bytes which are sent.
func (g *Gateway) spoolBody(x *exchange, ruled bool) (permits.Body, error) {
	limits := &x.settings.config.Limits
	if ruled && limits.ParsedBodyBytes < limits.BodyBytes {
		return g.readBody(x, limits.ParsedBodyBytes, "limits.parsed_body_bytes")
	}
	return g.readBody(x, limits.BodyBytes, "limits.body_bytes")
}

// readBody spools the request's body, up to a limit that has the given name.
func (g *Gateway) readBody(x *exchange, most int64, name string) (permits.Body, error) {
	if x.request.ContentLength > most {
		return noBody, limit.TooLarge(name, most)
	}
	if x.request.Body == http.NoBody {
		return noBody, nil
	}
	s := g.newSpool(x)
	if err := s.makeRoom(x.request.ContentLength); err != nil {
		return noBody, err
	}
	defer x.conn.beginStream()()
	x.expectBody()
	defer x.stopExpectingBody()
	var digest hash.Hash
	err := x.pump(x.request.Body, errBodyBroken, func(chunk []byte) error {
		size := s.size + int64(len(chunk))
		switch {
		case size > most:
			return limit.TooLarge(name, most)
		case s.size == 0:
			digest = sha256.New()
		}
		if size/bodyStepBytes != s.size/bodyStepBytes {
			x.expectBody()
		}
		digest.Write(chunk)
		_, err := s.Write(chunk)
		return err
	})
	if err != nil || s.size == 0 {
		return noBody, err
	}
	return permits.Body{Data: s.content(), Size: s.size, SHA256: [sha256.Size]byte(digest.Sum(nil))}, nil
}

// respool takes over a body that a profile rewrote, which would otherwise stay in memory,
// uncounted, for as long as the exchange.
func (g *Gateway) respool(x *exchange, body *permits.Body) error {
	if body.Data == x.body.Data || body.Size <= freeSpoolBytes {
		return nil
	}
	s := g.newSpool(x)
	if err := s.makeRoom(body.Size); err != nil {
		return err
	}
	_, err := io.Copy(s, io.NewSectionReader(body.Data, 0, body.Size))
	body.Data = s.content()
	return err
}

// expectBody gives the client limits.body_wait for the next step of its body.
func (x *exchange) expectBody() {
	x.bodyDue.Store(int64(time.Since(clockStart) + x.settings.config.Limits.BodyWait))
	x.progress()
}

func (x *exchange) stopExpectingBody() {
	x.bodyDue.Store(0)
	x.progress()
}

// bodyWaitLeft reports false while no body is expected.
func (x *exchange) bodyWaitLeft() (time.Duration, bool) {
	due := x.bodyDue.Load()
	if due == 0 {
		return 0, false
	}
	return time.Duration(due) - time.Since(clockStart), true
}

func (x *exchange) slowBody() *mission.Refusal {
	wait := safetext.Duration(x.settings.config.Limits.BodyWait)
	return badRequest("less than 64 KiB of the body came in %s, which is limits.body_wait", wait).
		At("limits.body_wait").WithStatus(http.StatusRequestTimeout).ForNow()
}
