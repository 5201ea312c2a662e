package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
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

// Counter is what one Mission and its descendants have used under one limit.
type Counter struct{ Mission, Name string }

// Charge is an amount against one limit.
type Charge struct {
	Counter
	Limit  mission.Limit
	Amount int64
	// Ancestor is set when the limit is not the requesting Mission's own.
	Ancestor bool
	// Host is set on the charges for a host's name. A Mission pays those once, and gets no
	// refund, since the name may have been looked up.
	Host mission.Host
}

// appendCharge leaves out what no limit counts. at is a place in the chain.
func (m *Missions) appendCharge(charges []Charge, at int, name string, limit mission.Limit, amount int64) []Charge {
	if limit == mission.Unlimited || amount == 0 {
		return charges
	}
	return append(charges, Charge{Counter: Counter{m.Chain[at].ID, name}, Limit: limit, Amount: amount, Ancestor: at > 0})
}

// charges lists what the request costs the Mission and each ancestor.
func (p *Plan) charges() (all []Charge) {
	for i, grant := range p.Grants {
		budget := p.missions.Chain[i].Spec.Budget
		// The limits are looked at first, since most requests have none and the rest takes time.
		if grant.MaxCalls != mission.Unlimited {
			all = p.missions.appendCharge(all, i, callCounter(grant), grant.MaxCalls, 1)
		}
		if p.Write {
			all = p.missions.appendCharge(all, i, counterWrites, budget.Writes, p.writes())
		}
		for name, limit := range p.byteLimits(i) {
			all = p.missions.appendCharge(all, i, name, limit, p.egressBytes(p.missions.Chain[i].Spec))
		}
		if tokens := grant.Details().TokenBudget; tokens != mission.Unlimited {
			all = p.missions.appendCharge(all, i, tokenCounter(grant), tokens, p.estimatedTokens())
		}
		if host, id := p.Request.URL.Host, p.missions.Chain[i].ID; p.chargesName {
			all = append(all, Charge{Counter{id, counterNames}, budget.Names, 1, i > 0, host}, Charge{Counter{id, counterNameBytes}, budget.NameBytes, int64(len(host)), i > 0, host})
		}
	}
	return p.withCeiling(all, (*Plan).charges)
}

// writes counts each element of a JSON array, since a server may take each for a call.
func (p *Plan) writes() int64 {
	if len(p.Params) == 0 {
		return 1
	}
	return int64(max(1, p.Params[len(p.Params)-1].Value.Element))
}

func (p *Plan) estimatedTokens() int64 { return 1 + p.Request.Body.Size/bytesPerToken }

// StreamCharges are those for bytes that follow the opening, as on a WebSocket.
func (p *Plan) StreamCharges(bytes int64) (charges []Charge) {
	for i := range p.missions.Chain {
		for name, limit := range p.byteLimits(i) {
			charges = p.missions.appendCharge(charges, i, name, limit, bytes)
		}
	}
	return p.withCeiling(charges, func(above *Plan) []Charge { return above.StreamCharges(bytes) })
}

// SettleTokens returns the charges that replace the estimate with what the response reported.
// If it cannot be relied on to have reported all, what came of it is counted by its size.
func (p *Plan) SettleTokens(reported int64, reliable bool, bytesReceived int64) (charges []Charge) {
	if !reliable {
		reported = max(reported, p.estimatedTokens()) + bytesReceived/bytesPerToken
	}
	for i, grant := range p.Grants {
		if limit := grant.Details().TokenBudget; limit != mission.Unlimited {
			charges = p.missions.appendCharge(charges, i, tokenCounter(grant), limit, reported-p.estimatedTokens())
		}
	}
	return p.withCeiling(charges, func(above *Plan) []Charge { return above.SettleTokens(reported, true, 0) })
}

// Usage is what has been charged so far.
type Usage struct {
	Used map[Counter]int64
	// PaidNames has the names that a Mission has paid for.
	PaidNames map[PaidName]bool
}

// PaidName is a host that a Mission has been charged for.
type PaidName struct {
	Mission string
	Host    mission.Host
}

// Due returns the charges that have not been paid before, if every limit has room for them.
func (u *Usage) Due(charges []Charge) (due []Charge, err error) {
	for _, c := range charges {
		if u.PaidNames[PaidName{c.Mission, c.Host}] {
			continue
		}
		if used := u.Used[c.Counter]; used+c.Amount > int64(c.Limit) {
			whose := "this Mission"
			if c.Ancestor {
				whose = "an ancestor Mission"
			}
			return nil, mission.Refuse(mission.QuotaExceeded, "%s has used %d of its %d under %s, and this needs %d more",
				whose, used, c.Limit, c.Name, c.Amount).At(c.Name)
		}
		due = append(due, c)
	}
	return due, nil
}

// Limits lists each limit that a Mission has, as a Charge with no Amount.
func Limits(m Mission) (limits []Charge) {
	add := func(name string, limit mission.Limit) {
		// An operation's grants share its counters.
		if limit != mission.Unlimited && !slices.ContainsFunc(limits, func(c Charge) bool { return c.Name == name }) {
			limits = append(limits, Charge{Counter: Counter{m.ID, name}, Limit: limit})
		}
	}
	add(counterWrites, m.Spec.Budget.Writes)
	add(counterEgressBytes, m.Spec.Budget.EgressBytes)
	for _, grant := range m.Spec.Grants {
		add(callCounter(grant), grant.MaxCalls)
		add(tokenCounter(grant), grant.Details().TokenBudget)
		for name, limit := range byteLimits(m.Spec, grant) {
			add(name, limit)
		}
	}
	if slices.ContainsFunc(m.Spec.Grants, func(g *mission.Grant) bool { return !g.URL.Host.Exact() }) {
		add(counterNames, m.Spec.Budget.Names)
		add(counterNameBytes, m.Spec.Budget.NameBytes)
	}
	return limits
}
