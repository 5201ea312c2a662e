package pipeline

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/state/lease"
)

const (
	// A parser has the body, its unescaped text, its strings and a rewritten copy, and
	// each value has its place in a list that grows by copying.
	copiesOfBody  = 4
	bytesPerValue = 256
	// No parser goes past maxValues.
	maxValues = 250_000
	// freeParseBytes keeps small requests from waiting behind large ones.
	freeParseBytes = 64 << 10
	// valueMarks has a character of which each value of JSON, a form or a part needs one.
	valueMarks = ",[{&\n"
)

// parseMemory is one request's part of its family's limits.parse_memory_bytes.
type parseMemory struct {
	session *lease.Session
	// taken is less than asked if the limit is.
	asked, taken int64
	giveHeld     func()
}

func (m *parseMemory) reserveToParse(ctx context.Context, message *inspect.Message, parts inspect.Part, maxBytes int64) error {
	size := min(message.Body.Size, maxBytes)
	if parts&inspect.RequestBody == 0 {
		if parts&inspect.RequestPrefix == 0 {
			return nil
		}
		size = min(size, inspect.PrefixBytes)
	}
	values, err := countValues(message.Body.Data, size)
	if err != nil {
		return err
	}
	values = min(values, maxValues) + int64(strings.Count(message.URL.Query, "&"))
	return m.reserve(ctx, copiesOfBody*size+bytesPerValue*values)
}

// reserve waits until the request may use so much memory, ctx ends, or its session is cut.
func (m *parseMemory) reserve(ctx context.Context, need int64) (err error) {
	if need <= max(m.asked, freeParseBytes) {
		return nil
	}
	// Two that each kept some while they waited for more would block one another.
	m.release()
	waiting, stop := context.WithCancelCause(m.session.Context())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(context.Cause(ctx)) })()
	if m.taken, err = m.session.Meter.TakeParseMemory(waiting, need, 0); err == nil {
		m.asked = need
	}
	return err
}

// heldMeter is what the gateway's own Meter has beyond the released interface.
type heldMeter interface {
	TakeHeldMemory(need int64) (give func(), ok bool)
}

// setAside counts the memory as a held request's, so that no parser waits for a person.
// It reports false if there is no room for that.
func (m *parseMemory) setAside() bool {
	meter, counts := m.session.Meter.(heldMeter)
	if !counts || m.taken == 0 {
		return true
	}
	give, ok := meter.TakeHeldMemory(m.taken)
	if ok {
		m.release()
		m.giveHeld = give
	}
	return ok
}

func (m *parseMemory) release() {
	if m.giveHeld != nil {
		m.giveHeld()
	}
	if m.taken > 0 {
		m.session.Meter.GiveParseMemory(m.taken)
	}
	m.asked, m.taken, m.giveHeld = 0, 0, nil
}

var countingBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// countValues returns no fewer than a parser would find, and may stop at maxValues.
func countValues(body io.ReaderAt, size int64) (values int64, err error) {
	buffer := countingBuffers.Get().(*[32 << 10]byte)
	defer countingBuffers.Put(buffer)
	for at := int64(0); at < size && values < maxValues; at += int64(len(buffer)) {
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
