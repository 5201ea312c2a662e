package lease

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// open returns a lease, and the session of a Mission that lasts for an hour.
func open(t *testing.T) (*Lease, *Session) {
	db := must(state.Open(t.Context(), state.Options{StateDir: t.TempDir(), KeysDir: t.TempDir()}))
	must(0, db.Apply(t.Context(), func(c *state.Change) error {
		row := store.Mission{ID: "m", Family: "m", State: mission.Active, Version: 1, CreatedAt: c.Now, ExpiresAt: c.Now.Add(time.Hour)}
		return errors.Join(c.SaveFamily(store.Family{ID: "m"}), c.InsertMission(row, []byte("grants: []"), nil))
	}))
	l := must(Take(t.Context(), db, time.Minute, func(string) Meter { return nil }))
	t.Cleanup(func() { must(0, errors.Join(l.Close(), db.Close())) })
	return l, must(l.Sessions.Identify(Claim{Sandbox: "m"}))
}

func reasonOf(err error) mission.Reason {
	if refusal, refused := errors.AsType[*mission.Refusal](err); refused {
		return refusal.Reason
	}
	return ""
}

func TestALapsedLeasePassesNothingAndCutsEverything(t *testing.T) {
	t.Parallel()
	l, session := open(t)
	l.stop()
	l.stopped.Wait()
	l.patient.Store(false) // as after a renewal that failed
	must(0, session.Check())
	earlier := time.Now().Add(-time.Minute)
	l.renewedAt.Store(&earlier)
	var checks sync.WaitGroup
	for _, check := range []func() error{session.Check, func() error { _, err := l.Sessions.Identify(Claim{Sandbox: "m"}); return err }} {
		checks.Go(func() {
			if err := check(); reasonOf(err) != mission.StaleState {
				t.Errorf("got %v", err)
			}
		})
	}
	checks.Wait()
	if l.cutIfLapsed(); session.Context().Err() == nil {
		t.Error("the session was not cut")
	}
}

func TestASessionEndsByTheWallClockToo(t *testing.T) {
	t.Parallel()
	_, session := open(t)
	if session.Row.ExpiresAt = time.Now(); reasonOf(session.Check()) != mission.MissionInactive {
		t.Errorf("got %v", session.Check())
	}
}

func TestARevocationReturnsOnlyAfterTheHooksHaveRun(t *testing.T) {
	t.Parallel()
	l, session := open(t)
	var closed atomic.Bool
	session.OnCut(func() {
		// A revocation that does not wait would return meanwhile.
		time.Sleep(100 * time.Millisecond)
		closed.Store(true)
	})
	must(l.db.Transition(t.Context(), "m", func(c *state.Change, row *store.Mission) error { return c.Stop(row, mission.Revoked, state.Cause{}) }))
	if !closed.Load() || reasonOf(session.Check()) != mission.MissionInactive {
		t.Errorf("the hook has run: %t; the session gives %v", closed.Load(), session.Check())
	}
}

func TestSequenceCountersAreBoundedAndNeverRepeatANumber(t *testing.T) {
	c := cache{sessions: map[string]*Session{"live": {}}, sequences: map[string]*atomic.Uint64{}}
	c.sequence("live").Store(3)
	c.sequence("ended").Store(7)
	for i := range 2 * maxCached {
		c.sequence(strconv.Itoa(i))
	}
	if len(c.sequences) > maxCached+1 || c.sequence("live").Load() != 3 || c.sequence("ended").Load() < 7 {
		t.Errorf("%d counters; live is at %d, and ended at %d", len(c.sequences), c.sequence("live").Load(), c.sequence("ended").Load())
	}
}

func TestALapsedLeaseStallsBrieflyForItsRenewal(t *testing.T) {
	for renewAfter, want := range map[time.Duration]mission.Reason{renewalWait - 1: "", renewalWait + 1: mission.StaleState} {
		synctest.Test(t, func(t *testing.T) {
			l := &Lease{self: store.Gateway{Lease: time.Second}}
			l.renewedAt.Store(&time.Time{})
			renewal := time.AfterFunc(renewAfter, func() {
				l.renewedAt.Store(new(time.Now()))
				l.renewed.wake()
			})
			defer renewal.Stop()
			if got := reasonOf(l.awaitValid()); got != want {
				t.Errorf("with a renewal after %s: got %q, want %q", renewAfter, got, want)
			}
		})
	}
}
