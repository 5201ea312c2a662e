package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The types of the records that the log writes about itself.
const (
	typeRepeated = "repeated"
	typeCrash    = "log_crash"
	typeOutage   = "log_outage"
	typeBreak    = "log_break"
	typeRotation = "log_key_rotation"
	typePrune    = "log_prune"
)

var (
	ownTypes   = []string{typeRepeated, typeCrash, typeOutage, typeBreak, typeRotation, typePrune}
	ownMembers = []string{"v", "seq", "time", "event_type", "mission_id", "kid", "prev", "mac"}
)

// body is the part of a line that does not depend on its place in the chain:
// from "time" to the event's last member. It is made before any lock is taken.
type body []byte

// encodeEvent checks a caller's event. Its errors quote no value of a member.
func encodeEvent(e Event, now time.Time) (body, error) {
	if e.Type == "" || !validLabel(e.Type) || !validLabel(e.MissionID) {
		return nil, fmt.Errorf("audit event needs a type; it and the Mission id must be UTF-8 of at most %d bytes", maxLabelBytes)
	}
	if slices.Contains(ownTypes, e.Type) {
		return nil, fmt.Errorf("audit event type %q is the log's own; choose another", e.Type)
	}
	members, err := flatten(e.Members)
	if err != nil {
		return nil, fmt.Errorf("audit event %q: %w", e.Type, err)
	}
	b := newBody(now, e.Type, e.MissionID, members)
	if len(b)+maxFrameBytes > maxLineBytes {
		return nil, fmt.Errorf("audit event %q does not fit in a line of 1 MiB; record a digest of its large members", e.Type)
	}
	return b, nil
}

func validLabel(s string) bool { return len(s) <= maxLabelBytes && utf8.ValidString(s) }

func newBody(now time.Time, eventType, missionID string, members []byte) body {
	b := make([]byte, 0, 80+len(eventType)+len(missionID)+len(members))
	b = appendTimestamp(append(b, `"time":"`...), now)
	b = appendQuoted(append(b, `","event_type":`...), eventType)
	if missionID != "" {
		b = appendQuoted(append(b, `,"mission_id":`...), missionID)
	}
	if len(members) > 0 {
		b = append(append(b, ','), members...)
	}
	return b
}

func timestamp(t time.Time) string { return string(appendTimestamp(nil, t)) }

// appendTimestamp writes microseconds at a fixed width, by hand, because package time
// has no fast path for such a layout.
func appendTimestamp(to []byte, t time.Time) []byte {
	to = t.UTC().AppendFormat(to, time.RFC3339)
	point := len(to) - len("Z")
	to = strconv.AppendInt(to[:point], int64(1e6+t.Nanosecond()/1e3), 10)
	to[point] = '.'
	return append(to, 'Z')
}

func quote(s string) []byte { return appendQuoted(nil, s) }

func appendQuoted(to []byte, s string) []byte {
	to, _ = jsontext.AppendQuote(to, s) // invalid UTF-8 is replaced
	return to
}

// repeatedNames skips the costly check for duplicates. Only a duplicate of one of the
// log's own members could mislead a reader, and findOwnName looks for those.
var repeatedNames = jsontext.AllowDuplicateNames(true)

// flatten returns an object's members, compact and without the braces.
func flatten(object []byte) ([]byte, error) {
	if len(object) == 0 {
		return nil, nil
	}
	value := jsontext.Value(object)
	if !value.IsValid(repeatedNames) || value.Kind() != '{' {
		return nil, errors.New("its members must be one JSON object in UTF-8")
	}
	own, isCompact := findOwnName(value)
	if !isCompact {
		value = value.Clone()
		_ = value.Compact() // it is valid
		own, _ = findOwnName(value)
	}
	if own != "" {
		return nil, fmt.Errorf("the member name %q is the log's own; rename or nest it", own)
	}
	return value[1 : len(value)-1], nil
}

// findOwnName looks through a valid object for a name that a reader could take for one of the
// chain's: encoding/json, for one, ignores case. It stops at any space between tokens.
func findOwnName(object []byte) (own string, isCompact bool) {
	depth := 0
	for i := 0; i < len(object); i++ {
		switch object[i] {
		case ' ', '\t', '\r', '\n':
			return "", false
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			end := i + stringLength(object[i:])
			if depth == 1 && object[end] == ':' && isOwnName(object[i:end]) {
				own, _ = unquote(object[i:end])
			}
			i = end - 1
		}
	}
	return own, true
}

func isOwnName(quoted []byte) bool {
	name := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		decoded, _ := unquote(quoted)
		name = []byte(decoded)
	}
	// Lengths are compared in letters, because some letters of several bytes fold to ASCII.
	letters := utf8.RuneCount(name)
	return slices.ContainsFunc(ownMembers, func(own string) bool { return len(own) == letters && bytes.EqualFold(name, []byte(own)) })
}

// stringLength measures the JSON string that starts b, quotes included. It
// returns 0 if there is none.
func stringLength(b []byte) int {
	if len(b) == 0 || b[0] != '"' {
		return 0
	}
	if end := 1 + bytes.IndexByte(b[1:], '"'); end > 0 && b[end-1] != '\\' {
		return end + 1
	}
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

// unquote decodes a string that stringLength has measured.
func unquote(quoted []byte) (string, bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1]), true
	}
	var s string
	err := json.Unmarshal(quoted, &s)
	return s, err == nil
}
