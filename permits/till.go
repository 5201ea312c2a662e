package permits

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/store"
)

// maxBills keeps one transaction from holding up a revocation for long.
const maxBills = 256

// till has the bills that wait together share one transaction, and so one fsync. Each is
// still judged on its own, in order of arrival, and is on disk before its request leaves.
type till struct {
	mu      sync.Mutex
	waiting []*bill
	// busy is set while a goroutine is paying what waits.
	busy bool
}

type bill struct {
	evaluation *Evaluation
	charges    []charge
	since      time.Time
	refusal    error
	paid       chan error
}

// charge pays for a request that takes nothing else from the store.
func (p *Point) charge(e *Evaluation, charges []charge) error {
	b := &bill{evaluation: e, charges: charges, since: time.Now(), paid: make(chan error, 1)}
	p.till.mu.Lock()
	if p.till.waiting = append(p.till.waiting, b); !p.till.busy {
		p.till.busy = true
		go p.keepPaying()
	}
	p.till.mu.Unlock()
	return <-b.paid
}

func (t *till) next() []*bill {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := min(len(t.waiting), maxBills)
	bills := t.waiting[:n:n]
	if t.waiting, t.busy = t.waiting[n:], n > 0; n == 0 {
		t.waiting = nil
	}
	return bills
}

func (p *Point) keepPaying() {
	for bills := p.till.next(); len(bills) > 0; bills = p.till.next() {
		// Time in the queue counts, so that a locked store keeps nobody for two waits.
		ctx, cancel := context.WithDeadlineCause(context.Background(), bills[0].since.Add(storeWait), errStoreSlow)
		err := p.store.Write(ctx, func(tx store.Tx) error { return payAll(tx, bills) })
		cancel()
		for _, b := range bills {
			if err != nil {
				b.refusal = err
			}
			b.paid <- b.refusal
		}
	}
}

const storeWait = 10 * time.Second

var errStoreSlow = errors.New("the store took no charge for 10s; find what holds its lock")

func payAll(tx store.Tx, bills []*bill) error {
	var all []charge
	standing := map[*Session]error{}
	for _, b := range bills {
		session := b.evaluation.session
		if _, asked := standing[session]; !asked {
			standing[session] = session.stillCurrent(tx.Reader)
		}
		if b.refusal = standing[session]; b.refusal != nil && !isRefusal(b.refusal) {
			return b.refusal
		}
		all = append(all, b.charges...)
	}
	used, err := readCounters(tx.Reader, all)
	added := map[store.Counter]int64{}
	for _, b := range bills {
		if b.refusal = cmp.Or(err, b.refusal, b.evaluation.checkRoom(used, b.charges)); b.refusal != nil {
			continue
		}
		for _, c := range b.charges {
			used[c.key()] += c.amount
			added[c.key()] += c.amount
		}
	}
	for counter, amount := range added {
		err = cmp.Or(err, tx.Charge(counter.Mission, counter.Name, amount))
	}
	return err
}
