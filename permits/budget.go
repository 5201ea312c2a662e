package permits

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// A counter is named after the key that limits it.
const (
	counterWrites      = "budget.writes"
	counterEgressBytes = "budget.egress_bytes"
	counterNames       = "budget.names"
	counterNameBytes   = "budget.name_bytes"
)

func callCounter(grant *mission.Grant) string { return "max_calls of " + safetext.Quote(grant.Name) }

func tokenCounter(grant *mission.Grant) string {
	return "token_budget of " + safetext.Quote(grant.Details().Profile)
}

// bytesPerToken is the usual ratio for text, used until a response says better.
const bytesPerToken = 4

// charge is an amount against one limit of one Mission.
type charge struct {
	missionID string
	counter   string
	limit     mission.Limit
	amount    int64
}

// metered keeps the charges that need the store.
func metered(charges ...charge) []charge {
	return slices.DeleteFunc(charges, func(c charge) bool { return c.limit == mission.Unlimited || c.amount == 0 })
}

// charges lists what the request costs the Mission and each ancestor, its
// host's name aside.
func (e *Evaluation) charges() (all []charge) {
	if e.probe {
		return nil
	}
	var writes int64
	if e.write {
		writes = 1
	}
	for i, l := range e.session.lineage {
		grant, budget := e.grants[i], l.spec.Budget
		// Asked first, since most requests are under no limit and these cost something to work out.
		if grant.MaxCalls != mission.Unlimited {
			all = append(all, charge{l.id, callCounter(grant), grant.MaxCalls, 1})
		}
		all = append(all, metered(charge{l.id, counterWrites, budget.Writes, writes})...)
		if budget.EgressBytes != mission.Unlimited {
			all = append(all, metered(charge{l.id, counterEgressBytes, budget.EgressBytes, e.action.egressBytes()})...)
		}
		if tokens := grant.Details().TokenBudget; tokens != mission.Unlimited {
			all = append(all, charge{l.id, tokenCounter(grant), tokens, e.estimatedTokens()})
		}
	}
	return all
}

func (e *Evaluation) estimatedTokens() int64 { return 1 + e.action.Body.Size/bytesPerToken }

// owesForName reports a host that the agent chose, and whose very lookup could
// carry private data out.
func (e *Evaluation) owesForName() bool {
	if e.rootGrant().URL.Host.Exact() || !e.session.family.Load().Legs.Has(mission.PrivateData) {
		return false
	}
	_, paid := e.session.paidNames.Load(e.url.Host)
	return !paid
}

// affordable returns all that the request costs, if every limit has room for it.
func (e *Evaluation) affordable(r store.Reader) ([]charge, error) {
	charges := e.charges()
	if e.owesForName() {
		for _, l := range e.session.lineage {
			if known, err := r.KnowsName(l.id, string(e.url.Host)); err != nil {
				return nil, err
			} else if !known {
				charges = append(charges,
					charge{l.id, counterNames, l.spec.Budget.Names, 1},
					charge{l.id, counterNameBytes, l.spec.Budget.NameBytes, int64(len(e.url.Host))})
			}
		}
	}
	used, err := readCounters(r, charges)
	if err != nil {
		return nil, err
	}
	return charges, e.checkRoom(used, charges)
}

func readCounters(r store.Reader, charges []charge) (map[store.Counter]int64, error) {
	var payers []string
	for _, c := range charges {
		if !slices.Contains(payers, c.missionID) {
			payers = append(payers, c.missionID)
		}
	}
	return r.Used(payers...)
}

func (c charge) key() store.Counter { return store.Counter{Mission: c.missionID, Name: c.counter} }

func (e *Evaluation) checkRoom(counters map[store.Counter]int64, charges []charge) error {
	for _, c := range charges {
		used := counters[c.key()]
		if used+c.amount <= int64(c.limit) {
			continue
		}
		whose := "this Mission"
		if c.missionID != e.session.row.ID {
			whose = "an ancestor Mission"
		}
		return mission.Refuse(mission.QuotaExceeded, "%s has used %d of its %d under %s, and this needs %d more",
			whose, used, c.limit, c.counter, c.amount).At(c.counter)
	}
	return nil
}

func (e *Evaluation) pay(tx store.Tx, charges []charge) error {
	for _, c := range charges {
		if err := tx.Charge(c.missionID, c.counter, c.amount); err != nil {
			return err
		}
		if c.counter == counterNames {
			if err := tx.AddName(c.missionID, string(e.url.Host)); err != nil {
				return err
			}
		}
	}
	return nil
}

// refund gives back the charges of a request that never left. A name stays
// charged, since it may have been looked up.
func (p *Permit) refund(ctx context.Context) {
	var refunds []charge
	for _, c := range p.charges {
		if c.amount = -c.amount; c.counter != counterNames && c.counter != counterNameBytes {
			refunds = append(refunds, c)
		}
	}
	p.charges = nil
	p.evaluation.adjust(ctx, refunds)
}

// settleTokens replaces the estimate with what the response reported. One that was cut
// short has not reported it all, so what came of it is counted by its size.
func (e *Evaluation) settleTokens(ctx context.Context, result Result, whole bool) {
	used := result.Tokens
	if !whole || (used == 0 && result.Status < 400) {
		used = max(used, e.estimatedTokens()) + result.BytesReceived/bytesPerToken
	}
	var corrections []charge
	for i, l := range e.session.lineage {
		corrections = append(corrections, charge{l.id, tokenCounter(e.grants[i]), e.grants[i].Details().TokenBudget, used - e.estimatedTokens()})
	}
	e.adjust(ctx, metered(corrections...))
}

func (e *Evaluation) adjust(ctx context.Context, corrections []charge) {
	if len(corrections) == 0 {
		return
	}
	if err := e.point.store.Write(context.WithoutCancel(ctx), func(tx store.Tx) error { return e.pay(tx, corrections) }); err != nil {
		e.point.authority.logger.Warn("cannot correct what a request was charged", zap.Error(err))
	}
}

// ChargeStream charges bytes that follow the opening, as on a WebSocket, to
// budget.egress_bytes. Send them only if it succeeds.
func (p *Permit) ChargeStream(bytes int) error {
	e := p.evaluation
	var charges []charge
	for _, l := range e.session.lineage {
		charges = append(charges, metered(charge{l.id, counterEgressBytes, l.spec.Budget.EgressBytes, int64(bytes)})...)
	}
	if len(charges) == 0 {
		return nil
	}
	return e.point.charge(e, charges)
}

// Usage is how much of one limit a Mission and its descendants have used.
type Usage struct {
	Name  string `json:"name"`
	Used  int64  `json:"used"`
	Limit int64  `json:"limit"`
}

// Usage reports on each limit that a Mission has.
func (a *Authority) Usage(ctx context.Context, id string) ([]Usage, error) {
	spec, err := a.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	limits := []charge{{id, counterWrites, spec.Budget.Writes, 1}, {id, counterEgressBytes, spec.Budget.EgressBytes, 1}}
	for _, grant := range spec.Grants {
		limits = append(limits, charge{id, callCounter(grant), grant.MaxCalls, 1}, charge{id, tokenCounter(grant), grant.Details().TokenBudget, 1})
	}
	if slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return !g.URL.Host.Exact() }) {
		limits = append(limits, charge{id, counterNames, spec.Budget.Names, 1}, charge{id, counterNameBytes, spec.Budget.NameBytes, 1})
	}
	used, err := a.store.Used(id)
	if err != nil {
		return nil, err
	}
	usage := []Usage{}
	for _, c := range metered(limits...) {
		// An operation's grants share its counters.
		if slices.ContainsFunc(usage, func(u Usage) bool { return u.Name == c.counter }) {
			continue
		}
		usage = append(usage, Usage{c.counter, used[store.Counter{Mission: id, Name: c.counter}], int64(c.limit)})
	}
	return usage, nil
}
