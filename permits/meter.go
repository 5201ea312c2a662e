package permits

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/mission"
)

// Meter bounds what one family uses of a gateway. Its errors are refusals.
type Meter interface {
	// Query charges a DNS query.
	Query() error
	// Logged charges bytes that were written to the audit log or the store.
	Logged(bytes int)
	// TakeParseMemory raises what a parser holds to what it needs, or to all that there
	// is, and returns that. GiveParseMemory is owed the same amount.
	TakeParseMemory(ctx context.Context, need, held int64) (int64, error)
	GiveParseMemory(bytes int64)
}

// Meter returns what PointOptions.MeterOf gave for the session's family.
func (s *Session) Meter() Meter { return s.meter }

type unmetered struct{}

func (unmetered) Query() error                                                 { return nil }
func (unmetered) Logged(int)                                                   {}
func (unmetered) TakeParseMemory(context.Context, int64, int64) (int64, error) { return 0, nil }
func (unmetered) GiveParseMemory(int64)                                        {}

const (
	// recordFrameBytes is what the log adds to an event's members, or a little more.
	recordFrameBytes = 320

	// A parser has the body, its unescaped text, its strings and a rewritten copy, and
	// each value has its place in a list that grows by copying.
	copiesOfBody  = 4
	bytesPerValue = 256
	// No parser goes past mostValues, nor a wire format past mostWireBytes.
	mostValues    = 250_000
	mostWireBytes = 1 << 20
	// freeParseBytes keeps small requests from waiting behind large ones.
	freeParseBytes = 64 << 10
	// valueMarks has a character of which each value of JSON, a form or a part needs one.
	valueMarks = ",[{&\n"
)

func (e *Evaluation) logged(members []byte) { e.session.meter.Logged(len(members) + recordFrameBytes) }

// reserveToParse comes before any grant is tried. Otherwise a want of memory would pass
// for one grant's refusal, and the request would fall through to the next.
func (e *Evaluation) reserveToParse(action Action) error {
	size := int64(-1)
	for _, grants := range e.candidates {
		for _, grant := range grants {
			size = max(size, parsedBytes(grant, action.Body.Size))
		}
	}
	if size < 0 {
		return nil
	}
	size = min(size, e.options.ParsedBodyBytes)
	values, err := countValues(action.Body.Data, size)
	if err != nil {
		return err
	}
	values = min(values, mostValues) + int64(strings.Count(action.URL.Query, "&"))
	return e.reserve(copiesOfBody*size + bytesPerValue*values)
}

// parsedBytes is how much of a body the grant reads, or -1 if it parses nothing.
func parsedBytes(grant *mission.Grant, size int64) int64 {
	switch details := grant.Details(); {
	case details.Drop != nil, details.Set != nil, details.Wire == nil && grant.Params.Ruled():
		return size
	case details.Wire != nil:
		return min(size, mostWireBytes)
	}
	return -1
}

var countingBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// countValues returns no fewer than a parser would find, and may stop at mostValues.
func countValues(body io.ReaderAt, size int64) (values int64, err error) {
	buffer := countingBuffers.Get().(*[32 << 10]byte)
	defer countingBuffers.Put(buffer)
	for at := int64(0); at < size && values < mostValues; at += int64(len(buffer)) {
		chunk := buffer[:min(int64(len(buffer)), size-at)]
		if n, err := body.ReadAt(chunk, at); n < len(chunk) {
			return 0, err
		}
		for i := range len(valueMarks) {
			values += int64(bytes.Count(chunk, []byte{valueMarks[i]}))
		}
	}
	return values, nil
}

// reservation is memory for parsing. It holds less than was asked if the limit is less.
type reservation struct{ asked, held int64 }

// reserve waits until the evaluation may hold so much memory, or its session is cut.
func (e *Evaluation) reserve(need int64) (err error) {
	if need <= max(e.reserved.asked, freeParseBytes) {
		return nil
	}
	// Two that each held some while they waited for more would block one another.
	e.giveBack()
	if e.reserved.held, err = e.session.meter.TakeParseMemory(e.session.ctx, need, 0); err == nil {
		e.reserved.asked = need
	}
	return err
}

func (e *Evaluation) giveBack() {
	if e.reserved.held > 0 {
		e.session.meter.GiveParseMemory(e.reserved.held)
	}
	e.reserved = reservation{}
}

// Release drops what was parsed, and frees its memory for other requests. It is due
// once the permit is spent, or the evaluation is over, and may be repeated.
func (e *Evaluation) Release() {
	e.parsed, e.rootParams, e.unnamed = nil, nil, nil
	e.giveBack()
}
