package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

// relayed returns two clients of a new store, the first of them behind a relay.
func relayed(t *testing.T) (relay *pgtest.Relay, behind, direct *Store) {
	t.Parallel()
	server := pgtest.Shared(t)
	name := server.NewDatabase(t)
	relay = server.NewRelay(t)
	behind = at(pgtest.URL(relay.Addr(), name)).open(t)
	must(t, behind.Write(t.Context(), func(tx Tx) error { return tx.Charge("m", "calls", 0) }))
	return relay, behind, at(pgtest.URL(server.Addr, name)).open(t)
}

// atCommit gives the client's next commit a fate. Only that has its receipt's name in it.
func atCommit(relay *pgtest.Relay, s *Store, fate pgtest.Fate, after pgtest.Fate) (met <-chan struct{}) {
	reached, done := make(chan struct{}), false
	relay.Judge(func(sent []byte) pgtest.Fate {
		if done {
			return after
		}
		if done = bytes.Contains(sent, []byte(s.engine.(*postgres).writer)); !done {
			return pgtest.Pass
		}
		close(reached)
		return fate
	})
	return reached
}

func TestAnInterruptedCommitCountsOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fate pgtest.Fate
		runs int
	}{"its answer is lost": {pgtest.LoseAnswer, 1}, "it is reset": {pgtest.Reset, 2}, "it is dropped": {pgtest.BlackHole, 2}} {
		t.Run(name, func(t *testing.T) {
			relay, s, direct := relayed(t)
			met, runs := atCommit(relay, s, c.fate, pgtest.Pass), 0
			must(t, s.Write(t.Context(), func(tx Tx) error {
				runs++
				return charge(tx)
			}))
			await(t, "the commit is interrupted", met)
			gives(t, c.runs)(runs, nil)
			gives(t, int64(1))(calls(direct.Reader))
		})
	}
}

func TestACommitThatCannotBeTracedIsSaidToBeInDoubt(t *testing.T) {
	relay, s, direct := relayed(t)
	atCommit(relay, s, pgtest.LoseAnswer, pgtest.Reset)
	if err := s.Write(t.Context(), charge); !errors.Is(err, ErrInDoubt) {
		t.Errorf("got %v", err)
	}
	relay.Mend()
	must(t, s.Write(t.Context(), charge))
	gives(t, int64(2))(calls(direct.Reader))
}

func TestAStalledWriterLosesTheLockAndHoldsUpNoLease(t *testing.T) {
	_, frozen, other := relayed(t)
	holding, thaw, done := make(chan struct{}), make(chan struct{}), make(chan error)
	stall := sync.OnceFunc(func() {
		close(holding)
		<-thaw
	})
	var saw int64
	go func() {
		done <- frozen.Write(t.Context(), func(tx Tx) (err error) {
			saw, err = calls(tx.Reader)
			stall()
			return errors.Join(err, charge(tx))
		})
	}()
	await(t, "the writer has the lock", holding)
	// With this process's turn taken, too.
	must(t, frozen.Beat(t.Context(), Gateway{ID: "g", Beats: 1}, 0))
	must(t, other.Write(t.Context(), charge))
	close(thaw)
	must(t, await(t, "the writer ends", done))
	gives(t, int64(1))(saw, nil)
	gives(t, int64(2))(calls(other.Reader))
}

func TestAWriterCutOffInMidMessageIsEvicted(t *testing.T) {
	relay, s, other := relayed(t)
	// Without its Sync, the exchange never ends, and the server starts no timer.
	cut := make(chan struct{})
	relay.Judge(func(sent []byte) pgtest.Fate {
		select {
		case <-cut:
			return pgtest.BlackHole
		default:
		}
		if !bytes.Contains(sent, []byte("marked")) {
			return pgtest.Pass
		}
		close(cut)
		return pgtest.CutShort
	})
	done := make(chan error)
	go func() {
		done <- s.Write(t.Context(), func(tx Tx) error { return errors.Join(charge(tx), second(tx.Setting("marked"))) })
	}()
	await(t, "the writer is cut off", cut)
	for size := false; !size; {
		var err error
		size, err = other.exists("SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND datname = current_database()")
		must(t, err)
	}
	must(t, other.Write(t.Context(), charge))
	failsWith(t, await(t, "the writer gives up", done), "did not answer in time")
	gives(t, int64(1))(calls(other.Reader))
}

func second[T any](_ T, err error) error { return err }

func TestNoCallWaitsForEverInABlackHole(t *testing.T) {
	relay, s, _ := relayed(t)
	relay.Break(pgtest.BlackHole)
	failures := make(chan error)
	for range 4 {
		go func() { failures <- second(s.Revision()) }()
		go func() { failures <- s.Beat(t.Context(), Gateway{ID: "g"}, 0) }()
		go func() { failures <- s.Write(t.Context(), charge) }()
	}
	for range 12 {
		failsWith(t, await(t, "a call ends", failures), "check that", "server is up")
	}
	relay.Mend()
	must(t, s.Write(t.Context(), charge))
	gives(t, int64(1))(calls(s.Reader))
}

func TestSpendingTakesThreeRoundTrips(t *testing.T) {
	relay, s, _ := relayed(t)
	must(t, s.Write(t.Context(), insert(newMission("m"))))
	var before int64
	for range 2 { // the first prepares the statements
		before = relay.Sends.Load()
		must(t, s.Write(t.Context(), spend))
	}
	gives(t, int64(3))(relay.Sends.Load()-before, nil)
}

// spend asks what a request with three limits does.
func spend(tx Tx) error {
	return errors.Join(second(tx.Mission("m")), second(tx.Used("m", "parent")), charge(tx), tx.Charge("m", "bytes", 9), tx.Charge("parent", "calls", 1))
}

func BenchmarkSpending(b *testing.B) {
	server := pgtest.Private(b)
	server.Stop()
	server.Start(b, "fsync=on")
	dir := b.TempDir()
	for name, p := range map[string]place{
		"sqlite":   func() (*Store, error) { return Open(b.Context(), dir) },
		"postgres": at(pgtest.URL(server.Addr, server.NewDatabase(b))),
	} {
		s := p.open(b)
		must(b, s.Write(b.Context(), insert(newMission("m"))))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(b, s.Write(b.Context(), spend))
			}
		})
	}
}

func TestChangesAreHeardWithoutPollingAlsoAfterAReset(t *testing.T) {
	relay, s, other := relayed(t)
	s.engine = unpolled{s.engine}
	revisions := watch(t, s)
	for revision := int64(1); revision <= 4; revision++ {
		if revision == 3 {
			relay.Break(pgtest.Reset)
			relay.Mend()
		}
		must(t, other.Write(t.Context(), insert(newMission(fmt.Sprint(revision)))))
		awaitRevision(t, revisions, revision)
	}
}

func TestPollingFindsAChangeThatNobodyReported(t *testing.T) {
	_, s, other := relayed(t)
	revisions := watch(t, s)
	must(t, other.engine.writeUnordered(t.Context(), "UPDATE revision SET n = 9"))
	awaitRevision(t, revisions, 9)
}

func TestACrashLosesNoBeatAndAStandbyIsRefused(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	name := server.NewDatabase(t)
	server.Exec(t, name, "ALTER DATABASE "+name+" SET synchronous_commit = off")
	p := at(pgtest.URL(server.Addr, name))
	s, g := p.open(t), Gateway{ID: "g", Beats: 1}
	must(t, errors.Join(s.Write(t.Context(), charge), s.Beat(t.Context(), g, 0)))
	server.Crash()
	failsWith(t, second(p()), "connection refused", "check that the server is up")
	server.Start(t)
	gives(t, []Gateway{g})(s.GatewaysBehind(1))
	must(t, s.Write(t.Context(), charge))
	gives(t, int64(2))(calls(s.Reader))

	server.Stop()
	server.MakeStandby(t)
	server.Start(t)
	failsWith(t, second(s.Revision()), "standby or read-only")
	failsWith(t, second(p()), "standby or read-only", "name the primary")

	primary := pgtest.Private(t)
	both := strings.Replace(pgtest.URL(primary.Addr, primary.NewDatabase(t)), "@", "@"+server.Addr.String()+",", 1)
	must(t, at(both).open(t).Write(t.Context(), charge))
}

func TestADatabaseThatWillNotDoIsRefusedWithARemedy(t *testing.T) {
	t.Parallel()
	server := pgtest.Shared(t)
	prepared := func(statement string) string {
		name := server.NewDatabase(t)
		server.Exec(t, name, strings.ReplaceAll(statement, "NAME", name))
		return pgtest.URL(server.Addr, name)
	}
	server.Exec(t, "postgres", "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	defer server.Exec(t, "postgres", "DROP DATABASE latin WITH (FORCE)")
	for url, remedy := range map[string]string{
		pgtest.URL(server.Addr, "missing"):                                                            "create the database",
		pgtest.URL(server.Addr, "latin"):                                                              "ENCODING 'UTF8'",
		strings.Replace(pgtest.URL(server.Addr, "postgres"), "@", "-wrong@", 1):                       "check the user and the password",
		prepared("REVOKE CREATE ON SCHEMA public FROM PUBLIC; ALTER DATABASE NAME OWNER TO postgres"): "make the user the owner",
		prepared("ALTER DATABASE NAME SET default_transaction_read_only = on"):                        "name the primary",
		prepared("CREATE TABLE settings ()"):                                                          "of its own",
		prepared("") + "&search_path=absent":                                                          "create the schema",
		prepared("") + "&sslmode=verify-full&sslrootcert=/missing.pem":                                "/missing.pem",
		strings.Replace(prepared(""), "=disable", "=require", 1):                                      "turn ssl on",
	} {
		failsWith(t, second(at(url)()), remedy)
	}

	address, err := ParseAddress(prepared(""))
	must(t, err)
	for range 2 {
		if _, err := OpenPostgres(context.Background(), Postgres{Address: address, Existing: true}); !errors.Is(err, ErrNoStore) {
			t.Errorf("an empty database: %v", err)
		}
	}
}

func TestAddressesNeverShowTheirPassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:hunter2@db/pep?sslmode=require":        "postgres://u@db/pep",
		"postgresql://u:hunter2%40%2F:@a:1,[::1]:2/pep":      "postgresql://u@a:1,[::1]:2/pep",
		"postgres:///pep?host=/run/postgresql":               "postgres:///pep",
		"postgres://u:1/hunter2@db/pep":                      "percent-encode",
		"postgres://u:a@hunter2@db/pep":                      "percent-encode",
		"postgres://u:a?hunter2@db/pep":                      "percent-encode",
		"postgres://u:a#hunter2@db/pep":                      "percent-encode",
		"postgres://u:%hunter2@db/pep":                       "percent-encode",
		"postgres://u:hunter2/pep":                           "not a PostgreSQL URL",
		"postgres://u:hunter2@db":                            "not a PostgreSQL URL",
		"host=db password=hunter2":                           "not a PostgreSQL URL",
		"mysql://u:hunter2@db/pep":                           "not a PostgreSQL URL",
		"postgres://db/pep?password=hunter2":                 "store.password",
		"postgres://db/pep?hunter2":                          "unknown parameter",
		"postgres://db/pep?sslrootcert=ca.pem":               "whole path",
		"postgres://u@db/pep?target_session_attrs=read-only": "takes writes",
	} {
		address, err := ParseAddress(url)
		if got := fmt.Sprint(address, err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}
