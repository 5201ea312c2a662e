package frontend

import (
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/inspect"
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

// Scrub applies limits.inflation_ratio to a body that has to be decoded.
func (i inspection) Scrub(response *http.Response) error {
	if len(response.Header["Content-Encoding"]) == 0 || response.StatusCode == http.StatusSwitchingProtocols {
		return i.scrubber.Scrub(response)
	}
	coded := &countedBody{ReadCloser: response.Body}
	response.Body = coded
	if err := i.scrubber.Scrub(response); err != nil {
		return err
	}
	response.Body = &inflatedBody{countedBody{ReadCloser: response.Body}, coded, i.x}
	return nil
}

func (i inspection) CountMemory(body io.ReadCloser) (io.ReadCloser, func()) {
	gathered := &gatheredBody{countedBody: countedBody{ReadCloser: body}, x: i.x}
	i.x.cleanups = append(i.x.cleanups, gathered.release)
	return gathered, gathered.release
}

func (i inspection) OpenLocations(locations []inspect.Location, lifetime time.Duration) error {
	return i.permit.OpenLocations(i.x.ctx, locations, lifetime)
}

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

type inflatedBody struct {
	countedBody
	coded *countedBody
	x     *exchange
}

func (b *inflatedBody) Read(p []byte) (int, error) {
	if ratio := b.x.settings.Config.Limits.InflationRatio; (b.bytes-freeInflationBytes)/ratio > b.coded.bytes {
		refusal := mission.Refuse(mission.ChannelFailure, "the response decodes to over %d times its size, which is limits.inflation_ratio", ratio)
		b.x.cancel(refusal.At("scrubbing"))
		return 0, refusal
	}
	return b.countedBody.Read(p)
}

// gatheredBody counts what an inspector has read and not yet passed on.
type gatheredBody struct {
	countedBody
	x     *exchange
	taken int64
}

func (b *gatheredBody) Read(p []byte) (n int, err error) {
	if need := copiesOfMessage * b.bytes; need > freeGatherBytes {
		if b.taken, err = b.x.share.TakeParseMemory(b.x.ctx, need, b.taken); err != nil {
			b.x.cancel(err)
			return 0, err
		}
	}
	return b.countedBody.Read(p)
}

func (b *gatheredBody) release() {
	if b.taken > 0 {
		b.x.share.GiveParseMemory(b.taken)
	}
	b.bytes, b.taken = 0, 0
}
