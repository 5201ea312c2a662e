package tokencount

// scanner follows one JSON document a byte at a time. A decoder would hold each
// string whole, and would need a goroutine to be fed in chunks. It goes by
// position, so nothing that a model wrote, as text or as a tool's input, is
// taken for usage.
type scanner struct {
	usage usage

	depth int
	// path holds the current key of each open container, as deep as a count can
	// be: message.usage.iterations[].input_tokens.
	path [5]key

	inString, escaped bool
	text              [32]byte // the start of the last string; longer than any of keys
	textLen           int

	inNumber   bool
	number     int64
	iterations int64
}

func (s *scanner) step(b byte) {
	if s.inString {
		s.stepString(b)
		return
	}
	if '0' <= b && b <= '9' {
		s.inNumber, s.number = true, min(s.number*10+int64(b-'0'), maxCount)
		return
	}
	if s.inNumber {
		s.note(s.number)
		s.inNumber, s.number = false, 0
	}
	switch b {
	case '"':
		s.inString, s.textLen = true, 0
	case ':':
		s.setKey(keys[string(s.text[:s.textLen])])
	case '{', '[':
		s.depth++
		s.setKey(keyOther)
	case '}', ']':
		s.depth = max(s.depth-1, 0)
	}
}

func (s *scanner) stepString(b byte) {
	if b == '"' && !s.escaped {
		s.inString = false
		return
	}
	s.escaped = b == '\\' && !s.escaped
	if s.textLen < len(s.text) {
		s.text[s.textLen] = b
		s.textLen++
	}
}

func (s *scanner) setKey(k key) {
	if 0 < s.depth && s.depth <= len(s.path) {
		s.path[s.depth-1] = k
	}
}

// note records a number if it stands where the APIs put a count.
func (s *scanner) note(n int64) {
	if s.depth < 2 || s.depth > len(s.path) {
		return
	}
	path := s.path[:s.depth]
	if path[0] == keyEnvelope {
		path = path[1:]
	}
	count := path[len(path)-1]
	if path[0] != keyUsage || count < keyInput {
		return
	}
	switch {
	case len(path) == 2:
		s.usage.counts[count], s.usage.reported = max(s.usage.counts[count], n), true
	case len(path) == 4 && path[1] == keyIterations && count != keyTotal:
		s.iterations = min(s.iterations+n, maxCount)
		s.usage.iterations = max(s.usage.iterations, s.iterations)
	}
}
