package pep

import (
	"io"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/inspect/toolfilter"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// freeInflationBytes lets a small body be as compressible as it likes.
	freeInflationBytes = 32 << 20

	// The filter gathers a message, takes it apart and joins it again.
	copiesOfMessage = 8
	freeFilterBytes = 256 << 10
)

// scrub holds a body that has to be decoded to limits.inflation_ratio.
func (x *exchange) scrub(response *http.Response) error {
	if len(response.Header["Content-Encoding"]) == 0 || response.StatusCode == http.StatusSwitchingProtocols {
		return x.scrubber.Scrub(response)
	}
	coded := &countedBody{ReadCloser: response.Body}
	response.Body = coded
	if err := x.scrubber.Scrub(response); err != nil {
		return err
	}
	response.Body = &inflatedBody{countedBody{ReadCloser: response.Body}, coded, x}
	return nil
}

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
	if ratio := b.x.settings.config.Limits.InflationRatio; (b.bytes-freeInflationBytes)/ratio > b.coded.bytes {
		refusal := mission.Refuse(mission.ChannelFailure, "the response decodes to over %d times its size, which is limits.inflation_ratio", ratio)
		b.x.cancel(refusal.At("scrubbing"))
		return 0, refusal
	}
	return b.countedBody.Read(p)
}

// filterTools charges each message to limits.parse_memory_bytes while the filter holds it.
func (x *exchange) filterTools(response *http.Response, keep func(name string) bool) error {
	gathered := &gatheredBody{countedBody: countedBody{ReadCloser: response.Body}, x: x}
	x.cleanups = append(x.cleanups, gathered.release)
	response.Body = gathered
	if toolfilter.Response(response, keep) != nil {
		return x.failure(mission.Refuse(mission.ChannelFailure, "the upstream's answer cannot be read to filter its tools"))
	}
	response.Body = filteredBody{response.Body, gathered}
	return nil
}

// gatheredBody counts what the filter has read and not yet passed on.
type gatheredBody struct {
	countedBody
	x    *exchange
	held int64
}

func (b *gatheredBody) Read(p []byte) (n int, err error) {
	if need := copiesOfMessage * b.bytes; need > freeFilterBytes {
		if b.held, err = b.x.share.TakeParseMemory(b.x.ctx, need, b.held); err != nil {
			b.x.cancel(err)
			return 0, err
		}
	}
	return b.countedBody.Read(p)
}

func (b *gatheredBody) release() {
	if b.held > 0 {
		b.x.share.GiveParseMemory(b.held)
	}
	b.bytes, b.held = 0, 0
}

type filteredBody struct {
	io.ReadCloser
	gathered *gatheredBody
}

func (b filteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	// The filter fills the buffer until it has no more of a message.
	if n < len(p) {
		b.gathered.release()
	}
	return n, err
}
