package scrub

import (
	"bytes"
	"unicode/utf8"
)

// findEscaped appends the occurrences that have an escape in them, and returns where the
// first one starts that more data could complete.
//
// An occurrence lies in a run of spelling bytes that is no shorter than its text. Most data
// has few such runs, and reading backward from where one would end passes over the rest.
func (m *Matcher) findEscaped(data []byte, found []span) (_ []span, unfinished int) {
	unfinished = len(data)
	if m.longest == 0 || !hasIntroducer(data) {
		return found, unfinished
	}
	for start := 0; start < len(data); {
		end := min(start+m.shortest, len(data))
		at := end
		for at > start && m.spelling[data[at-1]] {
			at--
		}
		if at > start {
			start = at
			continue
		}
		for end < len(data) && m.spelling[data[end]] {
			end++
		}
		if hasIntroducer(data[start:end]) {
			found, unfinished = m.findInRun(data, span{start, end}, found, unfinished)
		}
		start = end + 1
	}
	return found, unfinished
}

// hasIntroducer is many times faster than bytes.ContainsAny.
func hasIntroducer(data []byte) bool {
	return bytes.IndexByte(data, '\\') >= 0 || bytes.IndexByte(data, '%') >= 0 || bytes.IndexByte(data, '&') >= 0
}

// findInRun tries each text at each place where its first byte is, plain or escaped.
func (m *Matcher) findInRun(data []byte, run span, found []span, unfinished int) ([]span, int) {
	try := func(at int, first byte) {
		for _, text := range m.byFirst[first] {
			// Nearly every try would end at its second byte.
			if next := at + 1; next < len(data) && data[next] != text[1] && !isIntroducer(rune(data[next])) && !isIntroducer(rune(data[at])) {
				continue
			}
			end, open := follow(data, text, at)
			if end > 0 {
				found = append(found, span{at, end})
			}
			if open {
				unfinished = min(unfinished, at)
			}
		}
	}
	for at := run.start; at < run.end; at++ {
		if m.byFirst[data[at]] != nil {
			try(at, data[at])
		}
		if !isIntroducer(rune(data[at])) {
			continue
		}
		all, count, open := readings(data, at)
		if open {
			unfinished = min(unfinished, at)
		}
		for _, r := range all[:count] {
			if r.char <= 0xff {
				try(at, byte(r.char))
			}
			if r.char >= utf8.RuneSelf {
				try(at, string(r.char)[0])
			}
		}
	}
	return found, unfinished
}

// progress says that the data before at spells the first matched bytes of a text.
type progress struct{ at, matched int }

// follow returns the furthest end of a spelling of text, or zero, and whether more data could give another.
func follow(data, text []byte, from int) (end int, open bool) {
	// There are several ways only where the text itself has an introducer. Taking the
	// earliest first lets those that meet be merged, so their number stays small.
	ways := append(make([]progress, 0, 2*maxNesting), progress{at: from})
	for len(ways) > 0 {
		var p progress
		switch p, ways = takeEarliest(ways); {
		case p.matched == len(text):
			end = p.at
			continue
		case p.at == len(data):
			open = true
			continue
		case data[p.at] == text[p.matched]:
			ways = append(ways, progress{p.at + 1, p.matched + 1})
		}
		all, count, cut := readings(data, p.at)
		open = open || cut
		for _, r := range all[:count] {
			// An escape may stand for one byte, or for a character in UTF-8.
			if r.char == rune(text[p.matched]) {
				ways = append(ways, progress{r.end, p.matched + 1})
			}
			if char, size := utf8.DecodeRune(text[p.matched:]); size > 1 && char == r.char {
				ways = append(ways, progress{r.end, p.matched + size})
			}
		}
	}
	return end, open
}

// takeEarliest removes the way that has read least, and its duplicates.
func takeEarliest(ways []progress) (earliest progress, rest []progress) {
	earliest, rest = ways[0], ways[:0]
	for _, way := range ways {
		if way.at < earliest.at {
			earliest = way
		}
	}
	for _, way := range ways {
		if way != earliest {
			rest = append(rest, way)
		}
	}
	return earliest, rest
}
