package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

func readKeys(t *testing.T, o Options) (set keySet) {
	t.Helper()
	content, err := keyfile.Load(filepath.Join(o.KeysDir, keyFileName))
	must(t, err)
	must(t, json.Unmarshal(content, &set))
	return set
}

// The format is checked as the manual describes it, without the package's parser.
func TestLinesAreFlatJSONWithChainedMACs(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, standard)
	must(t, l.Append(Event{Type: "start"}))
	must(t, l.Commit(t.Context(), Event{Type: "decision", MissionID: `m"1`, Members: []byte("{\"a\": {\"seq\": 9},\n\"b\": \"mac\"}")}))
	all := entries(t, o, Query{})
	if len(all) != 2 || all[1].MissionID != `m"1` || all[1].Type != "decision" || all[1].Seq != 2 {
		t.Fatalf("entries = %+v", all)
	}
	prev := strings.Repeat("0", 64)
	for i, middle := range []string{`"start"`, `"decision","mission_id":"m\"1","a":{"seq":9},"b":"mac"`} {
		keys := readKeys(t, o)
		covered := fmt.Sprintf(`{"v":1,"seq":%d,"time":"%s","event_type":%s,"kid":"%s","prev":"%s"`,
			i+1, all[i].Time.Format("2006-01-02T15:04:05.000000Z"), middle, keys.CurrentMAC, prev)
		mac := hmac.New(sha256.New, keys.MAC[keys.CurrentMAC])
		mac.Write([]byte(covered))
		prev = hex.EncodeToString(mac.Sum(nil))
		if want := covered + `,"mac":"` + prev + `"}`; string(all[i].Line) != want {
			t.Errorf("line is\n%s\nwant\n%s", all[i].Line, want)
		}
	}
}

func TestBadEventsAreRefusedWhole(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, standard)
	bad := []Event{{}, {Type: typeBreak}, {Type: typeRepeated}, {Type: "\xff"}, {Type: "t", MissionID: strings.Repeat("m", 257)}}
	for _, members := range []string{
		`[]`, `null`, ` `, `{"a":1}{"b":2}`, `{"a":"hunter2`, "{\"a\":\"\xff\"}",
		`{"seq":1}`, `{"a":[{}],"MAC":"hunter2"}`, `{"a":"\\","mission\u005fid":"x"}`, `{"ſeq":1}`,
		`{"a":"` + strings.Repeat("x", maxLineBytes) + `"}`,
	} {
		bad = append(bad, Event{Type: "t", Members: []byte(members)})
	}
	for i, e := range bad {
		if err := l.Commit(t.Context(), numbered("m", i), e); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("event %d: error = %v", i, err)
		}
	}
	must(t, l.Close())
	if r := verified(t, o); r.Records != 0 {
		t.Errorf("report = %+v", r)
	}
}

func TestLongLinesPassThroughAFullQueue(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, standard)
	long := Event{Type: "t", Members: []byte(`{"a":"` + strings.Repeat("x", maxLineBytes-300) + `"}`)}
	for range 10 {
		must(t, l.Append(long))
	}
	must(t, l.Close())
	session(t, o, oneFile, 1)
	if r := verified(t, o); r.Records != 11 {
		t.Errorf("report = %+v", r)
	}
}

func TestFullQueueHoldsCallersBack(t *testing.T) {
	q := newQueue()
	large := job{bodies: []body{make(body, maxQueueBytes/2)}}
	must(t, q.push(t.Context(), large))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := q.push(ended, large); !errors.Is(err, context.Canceled) {
		t.Fatalf("push to a full queue = %v", err)
	}
	pushed := make(chan error)
	go func() { pushed <- q.push(t.Context(), large) }()
	q.take()
	must(t, <-pushed)
}

func TestCloseKeepsWhatRacingCallersWerePromised(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(8<<10))
	var accepted atomic.Uint64
	var callers sync.WaitGroup
	for i := range 8 {
		write := l.Append
		if i > 0 {
			write = func(e Event) error { return l.Commit(t.Context(), e) }
		}
		callers.Go(func() {
			for n := 0; n < 500 && write(numbered("m", n)) == nil; n++ {
				accepted.Add(1)
			}
		})
	}
	eventually(t, "writes", func() bool { return accepted.Load() > 600 })
	must(t, l.Close())
	callers.Wait()
	if r := verified(t, o); r.Records != accepted.Load() || r.Checkpoint != r.Records {
		t.Errorf("%d accepted, report = %+v", accepted.Load(), r)
	}
	wantError(t, l.Append(numbered("m", 0)), "closed")
	wantError(t, l.AppendRepeatable("x", numbered("m", 0)), "closed")
	must(t, l.Close())
}

func TestLockWaitIsBounded(t *testing.T) {
	o := optionsIn(t.TempDir())
	tune := quiet(oneFile)
	tune.lockWait = 10 * time.Millisecond
	l := openLog(t, o, tune)
	locked, done := make(chan struct{}), make(chan struct{})
	unlock := func() { close(done) }
	go func() {
		_ = underLock(t.Context(), o.Dir, filelock.Exclusive, func(logLock) error {
			close(locked)
			<-done
			return nil
		})
	}()
	<-locked
	must(t, l.Append(numbered("kept", 0)))
	wantError(t, l.Commit(t.Context(), numbered("refused", 0)), "locked")
	wantError(t, l.Append(numbered("refused", 0)), "locked")
	unlock()
	eventually(t, "recovery", func() bool { return l.Commit(t.Context(), numbered("kept", 1)) == nil })
	if kept, refused := entries(t, o, Query{MissionID: "kept"}), entries(t, o, Query{MissionID: "refused"}); len(kept) != 2 || len(refused) != 0 {
		t.Errorf("%d kept and %d refused records", len(kept), len(refused))
	}
}

type flakyAnchor struct {
	Anchor
	down     atomic.Bool
	refusals atomic.Int64
}

func (a *flakyAnchor) SaveCheckpoint(ctx context.Context, log string, seq uint64, signed string) error {
	if a.down.Load() {
		a.refusals.Add(1)
		return errors.New("store is down")
	}
	return a.Anchor.SaveCheckpoint(ctx, log, seq, signed)
}

func TestCheckpointsFollowTheLogThroughAStoreOutage(t *testing.T) {
	o := optionsIn(t.TempDir())
	anchor := &flakyAnchor{Anchor: o.Anchor}
	o.Anchor = anchor
	tune := quiet(oneFile)
	tune.checkpointInterval = time.Millisecond
	l := openLog(t, o, tune)

	anchor.down.Store(true)
	must(t, l.Append(numbered("m", 0)))
	eventually(t, "a refused checkpoint", func() bool { return anchor.refusals.Load() > 0 })
	anchor.down.Store(false)
	eventually(t, "a checkpoint", func() bool { return verified(t, o).Checkpoint == 1 })

	anchor.down.Store(true)
	commitEach(t, l, 1)
	wantError(t, l.Close(), "store is down")
}

func TestWrongKeysRefuseAndLeaveTheLogAlone(t *testing.T) {
	o, other := optionsIn(t.TempDir()), optionsIn(t.TempDir())
	session(t, o, oneFile, 2)

	wrong := o
	wrong.KeysDir = other.KeysDir
	_, err := Open(wrong)
	wantError(t, err, "is missing")
	if _, err := os.Stat(other.KeysDir); err == nil {
		t.Error("new keys were made for an old log")
	}
	must(t, openLog(t, other, standard).Close())
	_, err = Open(wrong)
	wantError(t, err, "signed by an unknown key")
	wrong.Anchor = other.Anchor
	_, err = Open(wrong)
	wantError(t, err, "names the unknown key")

	verified(t, o)
}
