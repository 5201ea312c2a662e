package pep

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"

	"github.com/egress-pep/egress-pep/mission"
)

// A stream waits with a small buffer, and takes a large one once it has filled that.
const (
	smallChunkBytes = 4 << 10
	largeChunkBytes = 32 << 10
)

var (
	smallChunks = sync.Pool{New: func() any { return new([smallChunkBytes]byte) }}
	largeChunks = sync.Pool{New: func() any { return new([largeChunkBytes]byte) }}

	errUpstreamBroke = mission.Refuse(mission.ChannelFailure, "the upstream broke off in mid-response")
	errClientGone    = mission.Refuse(mission.ChannelFailure, "the client hung up")
)

// pump passes on each chunk as it arrives, for as long as the session lasts.
// broken is the refusal for a failed read.
func (x *exchange) pump(from io.Reader, broken *mission.Refusal, deliver func([]byte) error) error {
	small := smallChunks.Get().(*[smallChunkBytes]byte)
	defer smallChunks.Put(small)
	var large *[largeChunkBytes]byte
	defer func() {
		if large != nil {
			largeChunks.Put(large)
		}
	}()
	for buffer := small[:]; ; {
		n, readErr := from.Read(buffer)
		if err := x.session.Check(); err != nil {
			return err
		}
		if n > 0 {
			x.progress()
			if err := deliver(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return x.failure(broken)
		}
		if n == smallChunkBytes && large == nil {
			large = largeChunks.Get().(*[largeChunkBytes]byte)
			buffer = large[:]
		}
	}
}

// relay streams the response back, flushing every write.
func (x *exchange) relay(response *http.Response) error {
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	finish := x.conn.beginResponse()
	x.writeHead(response)
	// A body of unknown length may be slow to start, and its head must not wait.
	if response.ContentLength < 0 && x.control.Flush() != nil {
		return x.failure(errClientGone)
	}
	err := x.pump(response.Body, errUpstreamBroke, func(chunk []byte) error {
		n, err := x.writer.Write(chunk)
		if x.received.Add(int64(n)); err != nil || x.control.Flush() != nil {
			return x.failure(errClientGone)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for name, values := range response.Trailer {
		x.writer.Header()[http.TrailerPrefix+name] = values
	}
	finish()
	return nil
}

func (x *exchange) writeHead(response *http.Response) {
	dropHopByHop(response.Header)
	// It would only send the client looking for a way round the gateway.
	delete(response.Header, "Alt-Svc")
	header := x.writer.Header()
	// A nil entry keeps net/http from guessing a type that the upstream left out.
	header["Content-Type"] = nil
	maps.Copy(header, response.Header)
	for name := range response.Trailer {
		// HTTP/1.1 has trailers in chunked bodies only.
		header.Add("Trailer", name)
		header.Del("Content-Length")
	}
	x.answered = true
	x.writer.WriteHeader(response.StatusCode)
}
