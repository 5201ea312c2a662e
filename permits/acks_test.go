package permits

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/pgtest"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

func fatalIn(t *testing.T) func(error) {
	return func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

// A gateway joins before each message of the revoker's, up to the commit itself. Each
// reads the Mission as active and never confirms, so each must be waited out.
func TestARevocationWaitsForALeaseThatBeganDuringItsTransaction(t *testing.T) {
	must := fatalIn(t)
	server, keys := pgtest.Private(t), t.TempDir()
	database, relay := server.NewDatabase(t), server.NewRelay(t)
	open := func(url string) *Authority {
		a, err := Open(t.Context(), Options{StateDir: t.TempDir(), KeysDir: keys, Database: Database{URL: url}})
		must(err)
		t.Cleanup(func() { must(a.Close()) })
		return a
	}
	revoker, fleet := open(pgtest.URL(relay.Addr(), database)), open(pgtest.URL(server.Addr, database))
	created, err := fleet.Create(t.Context(), Proposal{File: []byte("{accept_trifecta: true, tools: [], grants: [{url: 'https://a.test'}]}"), Approver: "alice"})
	must(err)

	joined := 0
	relay.Judge(func([]byte) pgtest.Fate {
		if row, err := state.Of(fleet).Store.Mission(created.ID); err == nil && row.State == mission.Active {
			joined++
			if err := state.Of(fleet).Store.Beat(t.Context(), store.Gateway{ID: fmt.Sprint(joined), Lease: 200 * time.Millisecond, Beats: 1}, 0); err != nil {
				t.Error(err)
			}
		}
		return pgtest.Pass
	})
	_, err = revoker.Revoke(t.Context(), created.ID, "alice")
	must(err)
	relay.Mend()
	// Only a lease that has been waited out is forgotten.
	if left, err := state.Of(fleet).Store.GatewaysBehind(math.MaxInt64); err != nil || len(left) > 0 || joined < 3 {
		t.Errorf("of %d gateways, these were not waited for: %v (%v)", joined, left, err)
	}
}

// The first call may have been given up before the gateways had confirmed it.
func TestARepeatedReplacementWaitsForTheGatewaysToo(t *testing.T) {
	must := fatalIn(t)
	a, err := Open(t.Context(), Options{StateDir: t.TempDir(), KeysDir: t.TempDir()})
	must(err)
	defer func() { must(a.Close()) }()
	proposal := Proposal{File: []byte("{accept_trifecta: true, tools: [], grants: [{url: 'https://a.test'}]}"), Approver: "alice"}
	old, err := a.Create(t.Context(), proposal)
	must(err)
	proposal.Once = "job"
	_, err = a.Replace(t.Context(), old.ID, proposal)
	must(err)

	must(state.Of(a).Store.Beat(t.Context(), store.Gateway{ID: "behind", Lease: 50 * time.Millisecond, Beats: 1}, 0))
	again, err := a.Replace(t.Context(), old.ID, proposal)
	must(err)
	if left, err := state.Of(a).Store.GatewaysBehind(math.MaxInt64); err != nil || len(left) > 0 || !again.Repeated {
		t.Errorf("the repeat (%t) did not wait for %v (%v)", again.Repeated, left, err)
	}
}
