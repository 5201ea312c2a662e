package scrub

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// maxCuts bounds guessing. An agent that chooses what an object holds learns from each
// refusal that it has guessed a piece of a secret.
const maxCuts = 4

const longEscape = len(`\ud83d\ude00`)

var errCutSecret = errors.New("the upstream takes no wider range, and this one may cut through a secret; ask for the whole object, or leave Range out of the signature")

// checkEdges is Reader for a part that could not be widened. It fails if the part lies within
// a secret, or begins or ends with at least MinBytes of one.
func (secrets Secrets) checkEdges(source io.Reader, got part, limits Limits) (io.Reader, error) {
	buffered := bufio.NewReaderSize(source, int(secrets.margin()))
	head, _ := buffered.Peek(buffered.Size()) // a body gives its error again
	// So short a part fits somewhere in most secrets. It is refused whatever it holds, which tells nothing.
	if (got.first > 0 && len(head) < MinBytes) || secrets.refuseEdge(got.first > 0 && secrets.endIn(head)) {
		return nil, errCutSecret
	}
	scrubbed := &reader{stream: stream{secrets: secrets}}
	scrubbed.source = readerFunc(func(p []byte) (int, error) {
		if _, err := buffered.Peek(1); errors.Is(err, io.EOF) && secrets.refuseEdge(got.last != got.size-1 && beginsSecret(scrubbed.stream.pending)) {
			limits.Abort(errCutSecret)
			return 0, errCutSecret
		}
		return buffered.Read(p[:min(len(p), max(1, buffered.Buffered()))])
	})
	return scrubbed, nil
}

// refuseEdge counts an edge that cuts a secret. After maxCuts of them, it refuses every edge.
func (secrets Secrets) refuseEdge(cuts bool) bool {
	spent := false
	for _, matcher := range secrets() {
		if spent = spent || matcher.cuts.Load() >= maxCuts; cuts {
			matcher.cuts.Add(1)
		}
	}
	return cuts || spent
}

// endIn reports whether data could be the rest of a secret that began before it.
func (secrets Secrets) endIn(data []byte) bool {
	for _, matcher := range secrets() {
		for _, texts := range matcher.byFirst {
			for _, text := range texts {
				for skipped := range text {
					// The part may begin inside an escape, whose rest then matches nothing.
					for at := range min(longEscape, len(data)) {
						if end, open := follow(data[at:], text[skipped:], 0); (at == 0 && (open || end >= MinBytes)) || (skipped > 0 && end >= 2*MinBytes && isEscapeEnd(data[:at])) {
							return true
						}
					}
				}
			}
		}
	}
	return false
}

func isEscapeEnd(data []byte) bool {
	return len(bytes.Trim(data, "#;{}uUx0123456789abcdefABCDEF")) == 0
}

// beginsSecret passes over the pending bytes that are little more than an unfinished escape.
func beginsSecret(pending []byte) bool {
	return len(pending) > longEscape || (len(pending) >= MinBytes && !hasIntroducer(pending[:MinBytes]))
}
