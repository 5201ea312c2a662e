package test

import (
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	killCalls     = 60
	killApprovals = 4
	// killClients is the number of clients for each of the other kinds of write.
	killClients = 4
)

// killRound is one Mission, whose gateway is killed once. Each of its writes has a
// name, by which the upstream's arrivals are matched with the log.
type killRound struct {
	w       *world
	m       issued
	base    string
	permit  string
	key     []byte
	permits atomic.Int64
}

func newKillRound(w *world, g *gateway, number int) *killRound {
	r := &killRound{w: w, base: fmt.Sprintf("https://api.test/%d", number)}
	r.m = w.create(fmt.Sprintf(accepted+`grants:
  - {url: '%[1]s/free/*', methods: POST, params: any, legs: []}
  - {url: '%[1]s/counted/*', methods: POST, params: any, legs: [], max_calls: %[2]d}
  - {url: '%[1]s/approved/*', methods: POST, params: any, legs: [], approval: always}
  - {url: '%[1]s/presented', methods: POST, params: any, legs: [], permit: presented}`, r.base, killCalls))
	r.permit = strings.TrimSpace(w.cli("permit", "issue", r.m.ID, r.base+"/presented", "-d", "n=1"))
	key, _ := pem.Decode([]byte(w.read("state/keys/permit.pem")))
	r.key = key.Bytes
	for _, held := range together(killApprovals, func(i int) reply { return r.post(g.agent(r.m), "approved", i) }) {
		w.cli("approvals", "approve", denied(w.t, held, "approval_required").ApprovalID)
	}
	return r
}

func (r *killRound) post(a *agent, kind string, n int) reply {
	return a.post(fmt.Sprintf("%s/%s/%d", r.base, kind, n), "n=1")
}

// present signs the nth permit itself, since `permit issue` could not keep up with the load.
func (r *killRound) present(a *agent, n int) reply {
	id := fmt.Sprintf("%s/permit/%d", r.base, n)
	claims := jwt.MapClaims{"jti": id, "exp": time.Now().Add(30 * time.Second).Unix()}
	claims["headers"] = http.Header{"X-Permit": {id}, "Content-Type": {strings.TrimPrefix(asForm, "Content-Type: ")}}
	return a.post(r.base+"/presented", "n=1", resign(r.w.t, r.permit, jwt.SigningMethodHS256, r.key, claims))
}

// loadAndKill kills the gateway a random time after a random number of writes.
func (r *killRound) loadAndKill(g *gateway, random *rand.Rand) {
	var arrived, next atomic.Int64
	killAt, late := 20+random.Int64N(130), time.Duration(random.IntN(3000))*time.Microsecond
	due, nearlyDue := make(chan struct{}), make(chan struct{})
	r.w.upstream.routes.HandleFunc(strings.TrimPrefix(r.base, "https://api.test")+"/", func(http.ResponseWriter, *http.Request) {
		switch arrived.Add(1) {
		case killAt - 10:
			close(nearlyDue)
		case killAt:
			close(due)
		}
	})
	var clients sync.WaitGroup
	for i := range killApprovals {
		a := g.agent(r.m)
		// Connected beforehand, so that the approvals are used close to the kill.
		passes(r.w.t, r.post(a, "free", int(next.Add(1))))
		clients.Go(func() {
			<-nearlyDue
			r.post(a, "approved", i)
		})
	}
	for range killClients {
		for _, write := range []func(*agent) reply{
			func(a *agent) reply { return r.post(a, "free", int(next.Add(1))) },
			func(a *agent) reply { return r.post(a, "counted", int(next.Add(1))) },
			// Each permit is presented twice, mostly by two clients at once.
			func(a *agent) reply { return r.present(a, int(r.permits.Add(1)/2)) },
		} {
			a := g.agent(r.m)
			clients.Go(func() {
				for alive := true; alive; {
					alive = write(a).err == nil
				}
			})
		}
	}
	receive(r.w.t, "the moment comes", due)
	time.Sleep(late)
	g.signal(syscall.SIGKILL)
	g.wait()
	clients.Wait()
}

// useUp tries all that can be spent once more, and then finds it spent.
func (r *killRound) useUp(g *gateway) {
	t, a := r.w.t, g.agent(r.m)
	for n := range int(r.permits.Load()/2) + 1 {
		if again := r.present(a, n); again.code != http.StatusOK {
			denied(t, again, "permit_consumed")
		}
	}
	for _, again := range together(killApprovals, func(i int) reply { return r.post(a, "approved", i) }) {
		if again.code != http.StatusOK {
			denied(t, again, "approval_required")
		}
	}
	for n := range killCalls {
		if r.post(a, "counted", -1-n).code != http.StatusOK {
			break
		}
	}
	denied(t, r.post(a, "counted", 0), "quota_exceeded")

	counted := 0
	for _, write := range r.w.upstream.all() {
		if strings.HasPrefix("https://api.test"+write.uri, r.base+"/counted/") {
			counted++
		}
	}
	// A crash may waste the calls that were under way, and no others.
	if counted > killCalls || counted < killCalls-killClients {
		t.Errorf("%d writes arrived under max_calls: %d", counted, killCalls)
	}
}

func TestKillsAtRandomMomentsLoseNoDecisionAndSpendNothingTwice(t *testing.T) {
	const rounds = 6
	w := impatientWorld(t)
	random := rand.New(rand.NewPCG(1, 9))
	g := w.serve()
	for number := range rounds {
		round := newKillRound(w, g, number)
		round.loadAndKill(g, random)
		w.expect(0, words("audit verify"), "unbroken")
		g = w.serve()
		round.useUp(g)
	}
	g.stop()
	w.wantCrashes(rounds, 0)

	decided := map[string]bool{}
	for line := range strings.Lines(w.cli("audit", "show", "--json")) {
		r := decode[struct {
			Decision string
			Permit   string `json:"presented_permit"`
			Resource struct{ ID string }
		}](t, line)
		if r.Decision == "permit" {
			decided[r.Resource.ID], decided[r.Permit] = true, true
		}
	}
	seen := map[string]bool{}
	for _, write := range w.upstream.all() {
		name := "https://api.test" + write.uri
		if permit := write.header.Get("X-Permit"); permit != "" {
			name = permit
		}
		if !decided[name] {
			t.Errorf("%s arrived, and has no decision", name)
		}
		if seen[name] {
			t.Errorf("%s arrived twice", name)
		}
		seen[name] = true
	}
}
