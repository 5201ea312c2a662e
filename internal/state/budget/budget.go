// Package budget takes a Plan's charges from the counters in the store.
package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/stall"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxBatch keeps one transaction from delaying a revocation for long.
	maxBatch  = 256
	storeWait = 30 * time.Second
)

var errStoreSlow = errors.New("the store took no charge for 30s; check its disk or server, and the machine's load")

// Read returns what has been used of the limits that the charges count against.
func Read(r store.Reader, charges []decide.Charge) (*decide.Usage, error) {
	usage := &decide.Usage{Used: map[decide.Counter]int64{}, PaidNames: map[decide.PaidName]bool{}}
	var payers []string
	for _, c := range charges {
		if !slices.Contains(payers, c.Mission) {
			payers = append(payers, c.Mission)
		}
		name := decide.PaidName{Mission: c.Mission, Host: c.Host}
		if _, asked := usage.PaidNames[name]; c.Host != "" && !asked {
			paid, err := r.KnowsName(c.Mission, string(c.Host))
			if err != nil {
				return nil, err
			}
			usage.PaidNames[name] = paid
		}
	}
	used, err := r.Used(payers...)
	for counter, amount := range used {
		usage.Used[decide.Counter(counter)] = amount
	}
	return usage, err
}

// Check reports whether the charges would have room now. It takes nothing.
func Check(r store.Reader, charges []decide.Charge) error {
	usage, err := Read(r, charges)
	if err == nil {
		_, err = usage.Due(charges)
	}
	return err
}

// CheckAny is Check for several lists of charges, of which one must have room.
func CheckAny(r store.Reader, choices [][]decide.Charge) (err error) {
	for _, charges := range slices.Backward(choices) {
		if err = Check(r, charges); err == nil {
			break
		}
	}
	return err
}

// Adjust adds amounts to counters with no check of their limits, as for a refund.
func Adjust(ctx context.Context, shared *store.Store, charges []decide.Charge) error {
	if len(charges) == 0 {
		return nil
	}
	return shared.Write(ctx, func(tx store.Tx) (err error) {
		for _, c := range charges {
			err = cmp.Or(err, tx.Charge(c.Mission, c.Name, c.Amount))
		}
		return err
	})
}

// ChargeBatcher has the requests that wait together share one transaction, and so one fsync.
// Each is still checked on its own, in order of arrival.
type ChargeBatcher struct {
	Store *store.Store

	// mu guards the rest.
	mu    sync.Mutex
	queue []*request
	// running is set while a goroutine works through the queue.
	running bool
}

type request struct {
	session *lease.Session
	charges []decide.Charge
	// waiting ends when the request has waited for too long.
	waiting context.Context
	err     error
	done    chan struct{}
}

// Charge takes all of the charges or none, and returns once that is on disk.
func (b *ChargeBatcher) Charge(session *lease.Session, charges []decide.Charge) error {
	// Only a host's first request needs the store for its name.
	if !slices.ContainsFunc(charges, func(c decide.Charge) bool {
		_, paid := session.PaidNames.Load(c.Host)
		return !paid
	}) {
		return nil
	}
	waiting, cancel := stall.WithTimeout(context.Background(), storeWait, errStoreSlow)
	defer cancel()
	r := &request{session: session, charges: charges, waiting: waiting, done: make(chan struct{})}
	b.mu.Lock()
	if b.queue = append(b.queue, r); !b.running {
		b.running = true
		go b.run()
	}
	b.mu.Unlock()
	<-r.done
	for _, c := range charges {
		if c.Host != "" && r.err == nil {
			session.PaidNames.Store(c.Host, true)
		}
	}
	return r.err
}

func (b *ChargeBatcher) nextBatch() []*request {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(len(b.queue), maxBatch)
	batch := b.queue[:n:n]
	if b.queue, b.running = b.queue[n:], n > 0; n == 0 {
		b.queue = nil
	}
	return batch
}

func (b *ChargeBatcher) run() {
	for batch := b.nextBatch(); len(batch) > 0; batch = b.nextBatch() {
		// Time in the queue counts, so that a locked store keeps nobody for two waits.
		err := b.Store.Write(batch[0].waiting, func(tx store.Tx) error { return chargeAll(tx, batch) })
		for _, r := range batch {
			r.err = cmp.Or(err, r.err)
			close(r.done)
		}
	}
}

// chargeAll leaves each request's refusal in its err, and returns only a fault of the store.
func chargeAll(tx store.Tx, batch []*request) error {
	var all []decide.Charge
	checked := map[*lease.Session]error{}
	for _, r := range batch {
		if _, done := checked[r.session]; !done {
			checked[r.session] = r.session.CheckStore(tx.Reader)
		}
		r.err, all = checked[r.session], append(all, r.charges...)
		if _, refused := errors.AsType[*mission.Refusal](r.err); r.err != nil && !refused {
			return r.err
		}
	}
	usage, err := Read(tx.Reader, all)
	if err != nil {
		return err
	}
	added := map[decide.Counter]int64{}
	for _, r := range batch {
		var due []decide.Charge
		if r.err == nil {
			due, r.err = usage.Due(r.charges)
		}
		for _, c := range due {
			usage.Used[c.Counter] += c.Amount
			added[c.Counter] += c.Amount
			if name := (decide.PaidName{Mission: c.Mission, Host: c.Host}); c.Host != "" && !usage.PaidNames[name] {
				usage.PaidNames[name], err = true, cmp.Or(err, tx.AddName(c.Mission, string(c.Host)))
			}
		}
	}
	for counter, amount := range added {
		err = cmp.Or(err, tx.Charge(counter.Mission, counter.Name, amount))
	}
	return err
}
