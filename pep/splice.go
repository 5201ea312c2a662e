package pep

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// side is one of the two connections that a splice joins.
type side struct {
	io.Reader
	io.Writer
	// finished runs once this side has no more to say, and all of it has been passed on.
	finished func()
}

// splice copies both ways, charging what the client sends, until both directions
// have ended. abort must end both, and runs when one fails. The errors are those
// of the directions, in the order in which they ended.
func (x *exchange) splice(permit *permits.Permit, client, server side, abort func()) (first, second error) {
	ended := make(chan error, 2)
	carry := func(from side, broken *mission.Refusal, deliver func([]byte) error) {
		err := x.pump(from, broken, deliver)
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
			return x.forward(server, chunk, &x.sent, errUpstreamBroke)
		})
	})
	directions.Go(func() {
		carry(server, errUpstreamBroke, func(chunk []byte) error { return x.forward(client, chunk, &x.received, errClientGone) })
	})
	directions.Wait()
	return <-ended, <-ended
}

func (x *exchange) forward(to io.Writer, chunk []byte, count *atomic.Int64, broken *mission.Refusal) error {
	n, err := to.Write(chunk)
	if count.Add(int64(n)); err != nil {
		return x.failure(broken)
	}
	return nil
}
