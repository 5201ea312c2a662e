package frontend

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// freeInflationBytes lets a small body be as compressible as it likes.
	freeInflationBytes = 32 << 20
	// An inspector gathers a message, takes it apart and joins it again.
	copiesOfMessage = 8
	freeGatherBytes = 256 << 10
)

// inspection is the inspect.Gateway for one response.
type inspection struct {
	x        *exchange
	scrubber *custody.Scrubber
	permit   *pipeline.Permit
}

func (i inspection) Scrub(response *http.Response) error {
	return i.scrubber.ScrubWithin(response, decodingLimits{i.x})
}

func (i inspection) CountMemory(body io.ReadCloser) (io.ReadCloser, func()) {
	gathered := &gatheredBody{countedBody: countedBody{ReadCloser: body}, x: i.x}
	i.x.cleanups = append(i.x.cleanups, gathered.release)
	return gathered, gathered.release
}

func (i inspection) OpenLocations(locations []inspect.Location, lifetime time.Duration) error {
	return i.permit.OpenLocations(i.x.ctx, locations, lifetime)
}

func (i inspection) Vouch(digests []string) error { return i.permit.Vouch(i.x.ctx, digests) }

func (i inspection) Capture(values []capture.Value) (int, error) {
	return i.permit.Capture(i.x.ctx, values)
}

func (i inspection) CloseLater(c io.Closer) { i.x.closeLater(c) }

func (i inspection) PinLogin(response *http.Response) error { return i.x.server.Login.Follow(response) }

type countedBody struct {
	io.ReadCloser
	bytes int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes += int64(n)
	return n, err
}

// decodingLimits are the scrub.Limits of an exchange.
type decodingLimits struct{ x *exchange }

func (l decodingLimits) CheckInflation(coded, plain int64) (err error) {
	if ratio := l.x.settings.Config.Limits.InflationRatio; (plain-freeInflationBytes)/ratio > coded {
		err = fmt.Errorf("the response decodes to over %d times its size, which is limits.inflation_ratio", ratio)
		l.Abort(err)
	}
	return err
}

func (l decodingLimits) ReserveMemory(bytes int64) error {
	taken, err := l.x.share.TakeResponseMemory(l.x.ctx, bytes, 0)
	if taken > 0 {
		l.x.cleanups = append(l.x.cleanups, func() { l.x.share.GiveResponseMemory(taken) })
	}
	return err
}

func (l decodingLimits) Abort(cause error) {
	l.x.cancel(mission.Refuse(mission.ChannelFailure, "%s", cause).At("scrubbing"))
}

// gatheredBody counts what an inspector has read and not yet passed on.
type gatheredBody struct {
	countedBody
	x     *exchange
	taken int64
}

func (b *gatheredBody) Read(p []byte) (n int, err error) {
	if need := copiesOfMessage * b.bytes; need > freeGatherBytes {
		if b.taken, err = b.x.share.TakeResponseMemory(b.x.ctx, need, b.taken); err != nil {
			b.x.cancel(err)
			return 0, err
		}
	}
	return b.countedBody.Read(p)
}

func (b *gatheredBody) release() {
	if b.taken > 0 {
		b.x.share.GiveResponseMemory(b.taken)
	}
	b.bytes, b.taken = 0, 0
}
