package frontend

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/pipeline"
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
)

var (
	errUpstreamBroke = mission.Refuse(mission.ChannelFailure, "the upstream broke off in mid-response")
	errClientGone    = mission.Refuse(mission.ChannelFailure, "the client hung up")
)

// pump passes on each chunk as it arrives, for as long as the session lasts.
// broken is the refusal for a failed read.
func pump(x *exchange, from io.Reader, broken error, deliver func([]byte) error) error {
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
			x.idle.progress()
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

// side is one of the two connections that a splice joins.
type side struct {
	io.Reader
	io.Writer
	// finished runs once this side has no more to send, and all of it has been passed on.
	finished func()
}

// splice copies both ways, charging what the client sends, until both directions
// have ended. abort must end both, and runs when one fails. The errors are those
// of the directions, in the order in which they ended.
func splice(x *exchange, permit *pipeline.Permit, client, server side, abort func()) (first, second error) {
	ended := make(chan error, 2)
	carry := func(from side, broken error, deliver func([]byte) error) {
		err := pump(x, from, broken, deliver)
		// Reported first, so that the cause comes before the failure that it brings on.
		if ended <- err; err != nil {
			abort()
		} else {
			from.finished()
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() {
		carry(client, errClientGone, func(chunk []byte) error {
			if err := permit.ChargeStream(len(chunk)); err != nil {
				return err
			}
			return forward(x, server, chunk, &x.sent, errUpstreamBroke)
		})
	})
	directions.Go(func() {
		carry(server, errUpstreamBroke, func(chunk []byte) error { return forward(x, client, chunk, &x.received, errClientGone) })
	})
	directions.Wait()
	return <-ended, <-ended
}

func forward(x *exchange, to io.Writer, chunk []byte, count *atomic.Int64, broken error) error {
	n, err := to.Write(chunk)
	if count.Add(int64(n)); err != nil {
		return x.failure(broken)
	}
	return nil
}
