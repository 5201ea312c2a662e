package store

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
	"github.com/egress-pep/egress-pep/mission"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(counterVariable); dir != "" {
		if err := countUntilEOF(dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
	pgtest.StopShared()
}

const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gives returns a check of a call's two results.
func gives[T any](t testing.TB, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func failsWith(t *testing.T, err error, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if err == nil || !strings.Contains(err.Error(), piece) || strings.Contains(err.Error(), pgtest.Password) {
			t.Errorf("want an error with %q and no password, got %v", piece, err)
		}
	}
}

func await[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatalf("never happened: %s", what)
		panic("unreachable")
	}
}

// place opens one store, each time as another process would.
type place func() (*Store, error)

func (p place) open(t testing.TB) *Store {
	t.Helper()
	s, err := p()
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func at(url string) place {
	return func() (*Store, error) {
		address, err := ParseAddress(url)
		if err != nil {
			return nil, err
		}
		return OpenPostgres(context.Background(), Postgres{Address: address})
	}
}

func onBoth(t *testing.T, test func(*testing.T, place)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		test(t, local(t.TempDir()))
	})
	t.Run("postgres", func(t *testing.T) {
		server := pgtest.Shared(t)
		name := server.NewDatabase(t)
		// No guarantee may rest on the server's defaults.
		server.Exec(t, name, fmt.Sprintf(`ALTER DATABASE %s SET default_transaction_isolation = 'repeatable read';
			ALTER DATABASE %[1]s SET synchronous_commit = off; ALTER DATABASE %[1]s SET client_encoding = 'LATIN1'`, name))
		test(t, at(pgtest.URL(server.Addr, name)))
	})
}

var epoch = time.UnixMilli(1_800_000_000_123).UTC()

func newMission(id string) Mission {
	return Mission{
		ID: id, Family: id, State: mission.Active, Version: 1, TokenDigest: "token of " + id, Source: "10.0.0.1",
		Goal: "Grüße, 世界 '; --", CreatedAt: epoch, ExpiresAt: epoch.Add(time.Hour),
	}
}

func insert(m Mission) func(Tx) error {
	return func(tx Tx) error {
		return errors.Join(tx.SaveFamily(Family{ID: m.Family, Tools: []string{"fs.read"}, Legs: mission.PrivateData}), tx.InsertMission(m, []byte("goal: \x00\xff"), nil))
	}
}

func charge(tx Tx) error { return tx.Charge("m", "calls", 1) }

func calls(r Reader) (int64, error) {
	used, err := r.Used("m")
	return used[Counter{"m", "calls"}], err
}

func TestMissionsComeBackAsTheyWereStored(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s, other := p.open(t), p.open(t)
		a, b := newMission("a"), newMission("b")
		b.Parent, b.Family, b.Paused, b.Source = "a", "a", true, ""
		must(t, s.Write(t.Context(), insert(a)))
		must(t, s.Write(t.Context(), insert(b)))
		must(t, s.Write(t.Context(), func(tx Tx) error { return tx.InsertOnce(Once{"name", "request", "a"}) }))

		gives(t, a)(other.Mission("a"))
		gives(t, b)(other.MissionByToken("token of b"))
		gives(t, a)(other.MissionBySource("10.0.0.1"))
		gives(t, []Mission{a, b})(other.Missions())
		gives(t, []Mission{b})(other.LiveChildren("a"))
		gives(t, []Mission{b})(other.MissionsSince(1))
		gives(t, []Mission(nil))(other.OverdueMissions(epoch))
		gives(t, []byte("goal: \x00\xff"))(other.MissionFile("a"))
		gives(t, []byte(nil))(other.CompiledGrants("a"))
		gives(t, Once{"name", "request", "a"})(other.Once("name"))
		gives(t, []Family{{ID: "a", Tools: []string{"fs.read"}, Legs: mission.PrivateData}})(other.Families([]string{"a", "none"}))

		gives(t, []Mission{b})(other.FindMissions(MissionFilter{States: []mission.State{mission.Suspended}, Text: "GR", Tainted: new(false)}, Page{After: "a", Limit: 5}, epoch))
		gives(t, []Mission{a})(other.FindMissions(MissionFilter{Root: new(true)}, Page{Limit: 5, NewestFirst: true}, epoch))
		gives(t, []Tally{{Key: "a", Count: 1}})(other.CountChildren([]string{"a", "b"}))
		gives(t, []Tally{{Key: "expired", Count: 2}})(other.CountMissions(a.ExpiresAt))

		a.State = mission.Revoked
		must(t, s.Write(t.Context(), func(tx Tx) error { return tx.UpdateMission(&a) }))
		gives(t, []Mission{a})(other.MissionsSince(2))
		gives(t, []Mission{b})(other.OverdueMissions(b.ExpiresAt))
	})
}

func TestAnyBytesMayBeGivenAsText(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s, m := p.open(t), newMission("a")
		m.Goal = "before\x00\xffafter"
		must(t, s.Write(t.Context(), insert(m)))
		if got, err := s.Mission("a"); err != nil || !strings.HasPrefix(got.Goal, "before") {
			t.Errorf("got %q, %v", got.Goal, err)
		}
		for _, id := range []string{"a\x00", "a\xff", "", "' OR ''='"} {
			if _, err := s.Mission(id); !errors.Is(err, ErrNotFound) {
				t.Errorf("%q: %v", id, err)
			}
		}
	})
}

func TestAnApprovalLosesItsContentWhenItEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s := p.open(t)
		a := Approval{ID: "apr", Mission: "a", State: ApprovalPending, CreatedAt: epoch, ExpiresAt: epoch.Add(time.Minute), WaitsUntil: time.UnixMilli(0).UTC()}
		content := ApprovalContent{URL: "https://a.test/", Header: map[string][]string{"A": {"\x00"}}, Body: []byte(strings.Repeat("\x00\xff", 1<<20))}
		must(t, s.Write(t.Context(), insert(newMission("a"))))
		must(t, s.Write(t.Context(), func(tx Tx) error { return tx.InsertApproval(a, content, Offers{}) }))
		gives(t, []Approval{a})(s.OpenApprovals("a"))
		gives(t, []Approval{a})(s.OverdueApprovals(a.ExpiresAt))
		gives(t, []Approval{a})(s.FindApprovals([]string{ApprovalPending}, "a", Page{Limit: 1}))
		gives(t, int64(1))(s.CountPendingApprovals(epoch))
		if got, err := s.ApprovalContent("apr"); err != nil || !reflect.DeepEqual(got, content) {
			t.Errorf("the content differs: %v", err)
		}

		a.State, a.DecidedBy = ApprovalDenied, "alice"
		must(t, s.Write(t.Context(), func(tx Tx) error { return tx.UpdateApproval(a) }))
		must(t, errors.Join(s.Purge(t.Context()), s.FinishPurge(t.Context())))
		gives(t, a)(s.Approval("apr"))
		gives(t, []Approval(nil))(s.Approvals(false))
		if _, err := s.ApprovalContent("apr"); !errors.Is(err, ErrNotFound) {
			t.Errorf("the content stays: %v", err)
		}
	})
}

func TestSmallTables(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s, ctx := p.open(t), t.Context()
		token := AdminToken{ID: "t", Name: "ci", Digest: "d", CreatedAt: epoch.UnixMilli(), RevokedAt: 1}
		must(t, s.Write(ctx, func(tx Tx) error {
			return errors.Join(tx.Vouch("f", "kept"), tx.Vouch("f", "kept"), tx.Vouch("f", "gone"), tx.Unvouch("f", "gone"),
				tx.AddName("m", "a.test"), tx.AddName("m", "a.test"), tx.Charge("m", "bytes", 1<<40), tx.Charge("m", "bytes", -1),
				tx.SpendPermit("old", epoch), tx.SpendPermit("new", epoch.AddDate(0, 1, 0)), tx.InsertAdminToken(token), tx.RevokeAdminToken(token))
		}))
		gives(t, true)(s.Vouched("f", "kept"))
		gives(t, false)(s.Vouched("f", "gone"))
		gives(t, true)(s.KnowsName("m", "a.test"))
		gives(t, map[Counter]int64{{"m", "bytes"}: 1<<40 - 1})(s.Used("m", "other"))
		gives(t, true)(s.PermitSpent("new"))
		gives(t, false)(s.PermitSpent("old"))
		gives(t, token)(s.AdminTokenByDigest("d"))

		must(t, errors.Join(s.SaveCheckpoint(ctx, "a", 5, "fifth"), s.SaveCheckpoint(ctx, "a", 4, "fourth"), s.SaveCheckpoint(ctx, "b", 1, "first")))
		gives(t, "fifth")(s.LoadCheckpoint(ctx, "a"))
		gives(t, "")(s.LoadCheckpoint(ctx, "c"))
		gives(t, map[string]string{"a": "fifth", "b": "first"})(s.Checkpoints())
	})
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s, refusal := p.open(t), errors.New("no")
		err := s.Write(t.Context(), func(tx Tx) error {
			must(t, errors.Join(charge(tx), insert(newMission("a"))(tx)))
			gives(t, int64(1))(calls(tx.Reader))
			gives(t, int64(0))(calls(s.Reader))
			return refusal
		})
		if !errors.Is(err, refusal) {
			t.Errorf("got %v", err)
		}
		if s.Write(t.Context(), func(tx Tx) error {
			return errors.Join(charge(tx), tx.SpendPermit("p", epoch), tx.SpendPermit("p", epoch))
		}) == nil {
			t.Error("a permit was spent twice")
		}
		gives(t, int64(0))(calls(s.Reader))
		gives(t, int64(0))(s.Revision())
		must(t, s.Write(t.Context(), charge))
		gives(t, int64(1))(calls(s.Reader))
	})
}

func TestALimitHoldsAcrossProcesses(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		const limit = 40
		spent, full := make(chan struct{}, 10*limit), errors.New("full")
		var racing sync.WaitGroup
		for range 4 {
			s := p.open(t)
			for range 2 {
				racing.Go(func() {
					for {
						err := s.Write(t.Context(), func(tx Tx) error {
							if used, err := calls(tx.Reader); err != nil || used >= limit {
								return errors.Join(err, full)
							}
							return charge(tx)
						})
						if err != nil {
							failsWith(t, err, "full")
							return
						}
						spent <- struct{}{}
					}
				})
			}
		}
		racing.Wait()
		gives(t, limit)(len(spent), nil)
		gives(t, int64(limit))(calls(p.open(t).Reader))
	})
}

func TestWhoeverReadsARevisionCanReadAllUpToIt(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		const writers, each = 3, 25
		var writing sync.WaitGroup
		defer writing.Wait()
		for w := range writers {
			s := p.open(t)
			writing.Go(func() {
				for i := range each {
					if err := s.Write(t.Context(), insert(newMission(fmt.Sprint(w, "-", i)))); err != nil {
						t.Error(err)
					}
				}
			})
		}
		reader, seen := p.open(t), map[string]bool{}
		for applied := int64(0); applied < writers*each && !t.Failed(); {
			revision, err := reader.Revision()
			must(t, err)
			rows, err := reader.MissionsSince(applied)
			must(t, err)
			for _, row := range rows {
				seen[row.ID] = true
			}
			if applied = revision; int64(len(seen)) < applied {
				t.Fatalf("at revision %d, only %d changes were seen", applied, len(seen))
			}
		}
	})
}

func TestOnlyALaterBeatCounts(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s, ctx := p.open(t), t.Context()
		earlier, later := Gateway{"g", time.Minute, 1}, Gateway{"g", time.Minute, 2}
		must(t, errors.Join(s.Beat(ctx, later, 7), s.Beat(ctx, earlier, 3), s.ForgetGateway(ctx, earlier)))
		gives(t, []Gateway(nil))(s.GatewaysBehind(7))
		gives(t, []Gateway{later})(s.GatewaysBehind(8))
		must(t, s.ForgetGateway(ctx, later))
		gives(t, []Gateway(nil))(s.GatewaysBehind(8))
	})
}

func TestProcessesThatStartTogetherAgree(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		issuers := make([]string, 6)
		var starting sync.WaitGroup
		for i := range issuers {
			starting.Go(func() {
				s, err := p()
				if err == nil {
					issuers[i], err = s.SetOnce(t.Context(), Issuer, fmt.Sprint("issuer ", i))
					err = errors.Join(err, s.Close())
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		starting.Wait()
		s := p.open(t)
		for _, issuer := range issuers {
			gives(t, issuer)(s.Setting(Issuer))
		}
	})
}

func setVersion(t *testing.T, s *Store, version int) {
	t.Helper()
	statement := "PRAGMA user_version = %d"
	if _, isFleet := s.engine.(*postgres); isFleet {
		statement = "UPDATE store_format SET version = %d"
	}
	must(t, s.Write(t.Context(), func(tx Tx) error { return tx.exec(fmt.Sprintf(statement, version)) }))
}

func TestANewerFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		setVersion(t, p.open(t), formatVersion()+1)
		_, err := p()
		failsWith(t, err, "upgrade egress-pep")
	})
}

func TestAnOlderFormatIsMigratedWithItsRows(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s := p.open(t)
		must(t, s.Write(t.Context(), insert(newMission("a"))))
		created := regexp.MustCompile(`CREATE (TABLE|INDEX) (\w+)`)
		added := regexp.MustCompile(`ALTER TABLE (\w+) ADD COLUMN (\w+)`)
		dropped := map[string]bool{}
		must(t, s.Write(t.Context(), func(tx Tx) error {
			return migrateFrom(1, func(script string) (err error) {
				for _, made := range created.FindAllStringSubmatch(script, -1) {
					err = errors.Join(err, tx.exec("DROP "+made[1]+" IF EXISTS "+made[2]))
					dropped[made[2]] = true
				}
				for _, made := range added.FindAllStringSubmatch(script, -1) {
					if !dropped[made[1]] {
						err = errors.Join(err, tx.exec("ALTER TABLE "+made[1]+" DROP COLUMN "+made[2]))
					}
				}
				return err
			})
		}))
		setVersion(t, s, 1)
		s = p.open(t)
		gives(t, newMission("a"))(s.Mission("a"))
		gives(t, []AdminToken(nil))(s.AdminTokens())
	})
}

// unpolled leaves a watcher only what it is told.
type unpolled struct{ engine }

func (unpolled) pollInterval() time.Duration { return time.Hour }

// watch returns the revision at each wake-up.
func watch(t *testing.T, s *Store) <-chan int64 {
	revisions := make(chan int64, 1000)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		s.Watch(t.Context(), time.Hour, func() {
			if revision, err := s.Revision(); err == nil && len(revisions) < cap(revisions) {
				revisions <- revision
			}
		})
	})
	await(t, "the watch begins", revisions)
	return revisions
}

func awaitRevision(t *testing.T, revisions <-chan int64, want int64) {
	t.Helper()
	for seen := int64(-1); seen != want; {
		seen = await(t, "the watcher hears of the change", revisions)
	}
}

func TestWatchersHearOfChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		writer := p.open(t)
		writer.engine = unpolled{writer.engine}
		own, others := watch(t, writer), watch(t, p.open(t))
		must(t, writer.Write(t.Context(), insert(newMission("a"))))
		awaitRevision(t, own, 1)
		awaitRevision(t, others, 1)
	})
}
