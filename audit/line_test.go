package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"testing"
	"time"
)

const testKeyID = "0123456789abcdef"

func sealedLine(b body) []byte {
	line, _ := appendLine(nil, 7, b, genesis, testKeyID, hmac.New(sha256.New, []byte("key")))
	return bytes.TrimSuffix(line, []byte("\n"))
}

// FuzzParseLine shows that no input panics, and that only the sealed line passes as sealed.
func FuzzParseLine(f *testing.F) {
	saved := sealedLine(newBody(time.Unix(0, 0), "decision", `m"1`, []byte(`"a":[1]`)))
	for _, seed := range [][]byte{saved, saved[:len(saved)/2], saved[len(saved)-trailerBytes:], []byte(`{"v":2,`), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		r, err := parseLine(line)
		if passes := err == nil && r.matches(hmac.New(sha256.New, []byte("key"))); passes != bytes.Equal(line, saved) {
			t.Fatalf("passes = %t for %q", passes, line)
		}
	})
}

// FuzzEvent shows that our parser and a stock one read an accepted event alike.
func FuzzEvent(f *testing.F) {
	f.Add("decision", "", []byte(`{"a":{"seq":1},"b":"\"mac\":"}`))
	f.Add("a\nb", "m\\", []byte(`{}`))
	f.Add("t", "", []byte(`{"Mission_ID":"m"}`))
	f.Fuzz(func(t *testing.T, eventType, missionID string, members []byte) {
		b, err := encodeEvent(Event{eventType, missionID, members}, time.Unix(0, 0))
		if err != nil {
			t.Skip()
		}
		line := sealedLine(b)
		ours, err := parseLine(line)
		must(t, err)
		var stock struct {
			Seq       uint64
			Type      string `json:"event_type"`
			MissionID string `json:"mission_id"`
		}
		must(t, json.Unmarshal(line, &stock))
		if bytes.ContainsRune(line, '\n') || ours.Seq != 7 || stock.Seq != 7 ||
			ours.Type != eventType || stock.Type != eventType || ours.MissionID != missionID || stock.MissionID != missionID {
			t.Fatalf("%s read as %+v and %+v", line, ours.Entry, stock)
		}
	})
}
