// Package scrub overwrites secrets in what an upstream sends back. A secret becomes
// as many asterisks as it had bytes, so lengths and offsets stay true.
package scrub

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync/atomic"
)

const (
	// MinBytes is the shortest text that is looked for.
	MinBytes = 4
	mask     = '*'

	filterBits = 16
	maxStride  = 32
)

// Matcher finds a fixed set of texts, with any of their characters escaped. It is safe for concurrent use.
//
// It looks at four bytes in every stride. Each text is long enough to cover one
// such sample, so its speed does not depend on how many texts there are.
type Matcher struct {
	stride            int
	shortest, longest int
	// filter has a bit for each key of samples, and rejects nearly all others.
	filter  [1 << filterBits / 64]uint64
	samples map[uint32][]sample
	// byFirst holds the texts under their first byte.
	byFirst [256][][]byte
	// spelling has the bytes that can be part of an occurrence.
	spelling [256]bool
	// cuts counts the ranges that were refused for their edges.
	cuts atomic.Int64
}

// sample is where four bytes occur in a text.
type sample struct {
	text   []byte
	offset int
}

// NewMatcher passes over texts shorter than MinBytes.
func NewMatcher(texts []string) *Matcher {
	m := &Matcher{shortest: math.MaxInt, samples: map[uint32][]sample{}}
	for _, text := range texts {
		if len(text) >= MinBytes {
			m.shortest, m.longest = min(m.shortest, len(text)), max(m.longest, len(text))
			m.byFirst[text[0]] = append(m.byFirst[text[0]], []byte(text))
			for _, b := range []byte(text + escapeBytes) {
				m.spelling[b] = true
			}
		}
	}
	m.stride = min(maxStride, m.shortest-MinBytes+1)
	for _, group := range m.byFirst {
		for _, text := range group {
			for offset := range m.stride {
				key := binary.LittleEndian.Uint32(text[offset:])
				m.samples[key] = append(m.samples[key], sample{text, offset})
				m.filter[slot(key)/64] |= 1 << (slot(key) % 64)
			}
		}
	}
	return m
}

func slot(key uint32) uint32 { return key * 0x9e3779b1 >> (32 - filterBits) }

type span struct{ start, end int }

// find appends every occurrence that has no escape, overlapping ones too.
func (m *Matcher) find(data []byte, found []span) []span {
	for at := 0; at+MinBytes <= len(data); at += m.stride {
		key := binary.LittleEndian.Uint32(data[at:])
		if m.filter[slot(key)/64]&(1<<(slot(key)%64)) == 0 {
			continue
		}
		for _, s := range m.samples[key] {
			if start := at - s.offset; start >= 0 && bytes.HasPrefix(data[start:], s.text) {
				found = append(found, span{start, start + len(s.text)})
			}
		}
	}
	return found
}

// partialMatch returns the length of the longest end of data that could begin a text.
func (m *Matcher) partialMatch(data []byte) int {
	for length := min(len(data), m.longest-1); length > 0; length-- {
		end := data[len(data)-length:]
		for _, text := range m.byFirst[end[0]] {
			if len(text) > length && bytes.HasPrefix(text, end) {
				return length
			}
		}
	}
	return 0
}
