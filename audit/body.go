package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The types of the records that the log writes about itself.
const (
	typeRepeated = "repeated"
	typeCrash    = "log_crash"
	typeOutage   = "log_outage"
	typeBreak    = "log_break"
	typeRotation = "log_key_rotation"
)

const timeLayout = "2006-01-02T15:04:05.000000Z"

var (
	ownTypes   = []string{typeRepeated, typeCrash, typeOutage, typeBreak, typeRotation}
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
	b = fmt.Appendf(b, `"time":"%s","event_type":%s`, timestamp(now), quote(eventType))
	if missionID != "" {
		b = append(append(b, `,"mission_id":`...), quote(missionID)...)
	}
	if len(members) > 0 {
		b = append(append(b, ','), members...)
	}
	return b
}

func timestamp(t time.Time) string { return t.UTC().Format(timeLayout) }

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // a string always marshals
	return quoted
}

// flatten returns an object's members, compact and without the braces.
func flatten(object []byte) ([]byte, error) {
	if len(object) == 0 {
		return nil, nil
	}
	var compact bytes.Buffer
	if !utf8.Valid(object) || json.Compact(&compact, object) != nil || compact.Bytes()[0] != '{' {
		return nil, errors.New("its members must be one JSON object in UTF-8")
	}
	members := compact.Bytes()[1 : compact.Len()-1]
	if name, found := findOwnMember(members); found {
		return nil, fmt.Errorf("the member name %q is the log's own; rename or nest it", name)
	}
	return members, nil
}

// findOwnMember looks through valid, compact members for a name that a reader
// could take for one of the chain's. encoding/json, for one, ignores case.
func findOwnMember(members []byte) (string, bool) {
	depth := 0
	for i := 0; i < len(members); i++ {
		switch members[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			end := i + stringLength(members[i:])
			if depth == 0 && end < len(members) && members[end] == ':' {
				name, _ := unquote(members[i:end])
				for _, own := range ownMembers {
					if strings.EqualFold(name, own) {
						return own, true
					}
				}
			}
			i = end - 1
		}
	}
	return "", false
}

// stringLength measures the JSON string that starts b, quotes included. It
// returns 0 if there is none.
func stringLength(b []byte) int {
	if len(b) == 0 || b[0] != '"' {
		return 0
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
