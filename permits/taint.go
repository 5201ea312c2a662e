package permits

import (
	"context"
	"fmt"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// Taint tells the gateway that untrusted content has reached a Mission's family
// by a path of the harness's own. Taint is never cleared.
func (a *Authority) Taint(ctx context.Context, id, why string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		return c.taintFamily(row, evidence.Taint{Cause: why})
	})
}

// Trust vouches that a parameter's value is the user's own, so that it names a
// destination for the Mission's family. It widens no rule.
func (a *Authority) Trust(ctx context.Context, id, name, value, actor string) (mission.Record, error) {
	if _, err := a.openLog(); err != nil {
		return mission.Record{}, err
	}
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		if row.State.Ended() {
			return inactive(row, row.State)
		}
		digest := valueDigest(row.Family, name, value)
		c.record(event(evidence.TypeTrust, row.ID, evidence.Trust{Parameter: safetext.Clip(name), ValueDigest: digest, Actor: actor}))
		return c.Vouch(row.Family, digest)
	})
}

func valueDigest(family, name, value string) string {
	return evidence.DigestBytes(fmt.Appendf(nil, "%s parameter %q %q", family, name, value))
}

func hostDigest(family string, host mission.Host) string {
	return evidence.DigestBytes(fmt.Appendf(nil, "%s host %s", family, host))
}

func (c *change) taintFamily(row *store.Mission, record evidence.Taint) error {
	family, err := c.Family(row.Family)
	if err != nil || !c.taint(&family, row.ID, record) {
		return err
	}
	return c.SaveFamily(family)
}

// taint keeps the first cause, and reports whether this is it.
func (c *change) taint(family *store.Family, missionID string, record evidence.Taint) bool {
	if family.TaintedBy != "" {
		return false
	}
	if record.Cause = safetext.Clip(record.Cause); record.Cause == "" {
		record.Cause = "the harness"
	}
	family.TaintedBy = record.Cause
	c.record(event(evidence.TypeTaint, missionID, record))
	return true
}

// Receive must succeed before any part of the response is passed on: it commits
// the taint that the response brings.
func (p *Permit) Receive(ctx context.Context) error {
	e, s := p.evaluation, p.evaluation.session
	if !e.legs.Has(mission.UntrustedInput) || s.family.Load().TaintedBy != "" {
		return nil
	}
	cause := fmt.Sprintf("a response from %s, under the grant %s", e.url.Origin, safetext.Quote(e.rootGrant().Name))
	err := e.point.apply(ctx, func(c *change) error {
		return c.taintFamily(&s.row, evidence.Taint{Cause: cause, EvaluationID: e.id})
	})
	if err != nil {
		return err
	}
	_, err = s.freshFamily()
	return err
}

// taintConcern says why taint stands in the request's way, or "" if it does not.
func (e *Evaluation) taintConcern() (string, error) {
	family := e.session.family.Load()
	if !e.legs.Has(mission.ExternalComm) || (!e.write && !family.Legs.Has(mission.PrivateData)) || e.namedByApprover() {
		return "", nil
	}
	// "Untainted" would let an unnamed destination pass, so it is read afresh.
	// The request is whole by now: taint that arrives later cannot have shaped it.
	if family.TaintedBy == "" {
		var err error
		if family, err = e.session.freshFamily(); err != nil || family.TaintedBy == "" {
			return "", err
		}
	}
	unnamed, err := e.unvouched(family.ID)
	if unnamed == "" || err != nil {
		return "", err
	}
	return fmt.Sprintf("the Mission is tainted by %s, and the approver did not name %s", family.TaintedBy, unnamed), nil
}

// namedByApprover looks at the root's grant alone: an agent may have written
// the others.
func (e *Evaluation) namedByApprover() bool {
	root := e.rootGrant()
	if !e.write {
		// A Location is the service's choice, among the hosts that the approver listed.
		return root.URL.Host.Exact() || e.followed != nil
	}
	return namesURL(root) && (root.Params.Content() || (root.Params.Ruled() && len(e.unnamed) == 0))
}

func namesURL(grant *mission.Grant) bool { return grant.URL.Exact() || grant.Details().Named }

// unvouched describes the part of the destination that nobody stands behind.
func (e *Evaluation) unvouched(family string) (string, error) {
	reader, root := e.point.store.Reader, e.rootGrant()
	if !e.write {
		if named, err := reader.Vouched(family, hostDigest(family, e.url.Host)); named || err != nil {
			return "", err
		}
		e.namesHost = true
		return "the host " + e.url.Host.String(), nil
	}
	if !namesURL(root) {
		return "this URL, which the grant covers by a wildcard", nil
	}
	params := e.unnamed
	if !root.Params.Ruled() {
		if params, _ = e.params(root.Details().DottedKeys); len(params) == 0 {
			return "what this request may address, since the grant has params: any", nil
		}
	}
	for _, param := range params {
		if vouched, err := isVouched(reader, family, param.Name, param.Value); !vouched || err != nil {
			return "the value of the parameter " + safetext.Quote(safetext.Name(param.Name)), err
		}
	}
	e.vouched = true
	return "", nil
}

func isVouched(r store.Reader, family, name string, v mission.Value) (vouched bool, err error) {
	if v.Scalar() {
		return r.Vouched(family, valueDigest(family, name, v.Text))
	}
	parts := slices.Clone(v.Members)
	for i := range parts {
		parts[i].Name = name + "." + parts[i].Name
	}
	for _, item := range v.Items {
		parts = append(parts, mission.Param{Name: name, Value: item})
	}
	for _, part := range parts {
		if vouched, err = isVouched(r, family, part.Name, part.Value); !vouched || err != nil {
			return false, err
		}
	}
	return vouched, nil
}
