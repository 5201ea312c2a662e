package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"strconv"
	"time"
)

const (
	linePrefix = `{"v":1,"seq":`
	keyIDChars = 16
	macChars   = 2 * sha256.Size

	// A line ends in members of fixed width, so they are found from its end
	// and nothing in an event can stand in for them.
	macTrailerBytes = len(`,"mac":""}`) + macChars
	trailerBytes    = len(`,"kid":"","prev":""`) + keyIDChars + macChars + macTrailerBytes

	maxSeqDigits  = 19
	maxFrameBytes = len(linePrefix) + maxSeqDigits + len(",") + trailerBytes

	// genesis stands for the MAC before the first record.
	genesis = "0000000000000000000000000000000000000000000000000000000000000000"
)

var (
	errMalformed = errors.New("the line is not a record: it was edited or damaged")
	errVersion   = errors.New("the line is not in format version 1: it was edited, or needs a newer egress-pep")
	errEdited    = errors.New("the MAC does not match: the record was edited")
)

// record is a parsed line. It shares the line's memory.
type record struct {
	Entry
	keyID, prev, mac string
}

// appendLine adds the record that follows prev, and returns its MAC.
func appendLine(out []byte, seq uint64, b body, prev, keyID string, key hash.Hash) ([]byte, string) {
	start := len(out)
	out = strconv.AppendUint(append(out, linePrefix...), seq, 10)
	out = append(append(out, ','), b...)
	out = append(append(out, `,"kid":"`...), keyID...)
	out = append(append(out, `","prev":"`...), prev...)
	out = append(out, '"')
	mac := computeMAC(key, out[start:])
	return appendEnding(out, mac), mac
}

// appendEnding adds the part of a line that its MAC does not cover.
func appendEnding(out []byte, mac string) []byte {
	return append(append(append(out, `,"mac":"`...), mac...), "\"}\n"...)
}

func computeMAC(key hash.Hash, covered []byte) string {
	key.Reset()
	key.Write(covered)
	var text [macChars]byte
	hex.Encode(text[:], key.Sum(nil))
	return string(text[:])
}

func (r record) matches(key hash.Hash) bool {
	want := computeMAC(key, r.Line[:len(r.Line)-macTrailerBytes])
	return hmac.Equal([]byte(want), []byte(r.mac))
}

// parseLine reads the chain's own members from a line without its newline. The
// event's members are left unread: the MAC covers them.
func parseLine(line []byte) (record, error) {
	if bytes.HasPrefix(line, []byte(`{"v":`)) && !bytes.HasPrefix(line, []byte(`{"v":1,`)) {
		return record{}, errVersion
	}
	if len(line) < trailerBytes {
		return record{}, errMalformed
	}
	r := record{Entry: Entry{Line: line}}
	front := cursor{rest: line[:len(line)-trailerBytes]}
	r.Seq = front.number(linePrefix)
	stamp := front.text(`,"time":`)
	r.Type = front.text(`,"event_type":`)
	if bytes.HasPrefix(front.rest, []byte(`,"mission_id":`)) {
		r.MissionID = front.text(`,"mission_id":`)
	}
	back := cursor{rest: line[len(line)-trailerBytes:]}
	r.keyID = back.text(`,"kid":`)
	r.prev = back.text(`,"prev":`)
	r.mac = back.text(`,"mac":`)

	var err error
	r.Time, err = time.Parse(time.RFC3339Nano, stamp)
	if err != nil || front.failed || back.failed || string(back.rest) != "}" ||
		!isHex(r.keyID, keyIDChars) || !isHex(r.prev, macChars) || !isHex(r.mac, macChars) {
		return record{}, errMalformed
	}
	return r, nil
}

// cursor reads members that must come in a fixed order.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) text(label string) string {
	rest, found := bytes.CutPrefix(c.rest, []byte(label))
	n := stringLength(rest)
	if !found || n == 0 {
		c.failed = true
		return ""
	}
	s, ok := unquote(rest[:n])
	c.rest, c.failed = rest[n:], c.failed || !ok
	return s
}

func (c *cursor) number(label string) uint64 {
	rest, found := bytes.CutPrefix(c.rest, []byte(label))
	n := bytes.IndexByte(rest, ',')
	if !found || n < 1 || n > maxSeqDigits || rest[0] == '0' {
		c.failed = true
		return 0
	}
	value, err := strconv.ParseUint(string(rest[:n]), 10, 63)
	c.rest, c.failed = rest[n:], c.failed || err != nil
	return value
}

var hexDigits = func() (set [256]bool) {
	for _, c := range "0123456789abcdef" {
		set[c] = true
	}
	return set
}()

func isHex(s string, length int) bool {
	for i := range len(s) {
		if !hexDigits[s[i]] {
			return false
		}
	}
	return len(s) == length
}
