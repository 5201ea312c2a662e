package decide

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/mission"
)

// ValueDigest is the key in Facts.Vouched of a parameter's value that the user vouched for.
func ValueDigest(family, name, value string) string {
	return digest.Printf("%s parameter %q %q", family, name, value)
}

// HostDigest is the key in Facts.Vouched of a host that a person let the family read from.
func HostDigest(family string, host mission.Host) string {
	return digest.Printf("%s host %s", family, host)
}

// checkTaint returns the approval that a request needs because untrusted content may have
// chosen its destination, or nil.
func (e *evaluation) checkTaint() (*Approval, error) {
	plan, family := e.plan, &e.facts.Family
	unreliable, err := e.traceOrigins()
	if err != nil || !plan.Legs.Has(mission.ExternalComm) || (!plan.Write && !family.Legs.Has(mission.PrivateData)) {
		return nil, err
	}
	if plan.Write {
		// This is left until now because a presented permit replaces the headers.
		e.unnamed = slices.Concat(unreliable, e.passed.Unnamed, plan.Root().UnnamedHeaders(plan.Request.Header), plan.Root().UnnamedHeaders(plan.Request.Trailer))
	}
	if e.namedByApprover() {
		plan.Vouched = plan.Write && plan.Origins != nil
		return nil, nil
	}
	if tainted, err := e.facts.tainted(); !tainted {
		return nil, err
	}
	approval := &Approval{}
	if !plan.Write {
		approval.NamesHost = plan.Request.URL.Host
	}
	unnamed, err := e.unvouchedPart()
	if unnamed == "" || err != nil {
		return nil, err
	}
	approval.Why = fmt.Sprintf("the Mission is tainted by %s, and the approver did not name %s", family.TaintedBy, unnamed)
	return approval, nil
}

// namedByApprover looks at the root's grant alone: an agent may have written the others.
func (e *evaluation) namedByApprover() bool {
	root := e.plan.Root()
	if !e.plan.Write {
		// A Location is the service's choice, among the hosts that the approver listed.
		return root.URL.Host.Exact() || e.plan.Followed != nil
	}
	return namesURL(root) && (root.Params.Content() || root.Params.Ruled()) && len(e.unnamed) == 0
}

func namesURL(grant *mission.Grant) bool { return grant.URL.Bound() || grant.Details().Named }

// parsesAfterTaint reports a grant with params: any, whose values the user can still vouch for.
func parsesAfterTaint(g *mission.Grant) bool {
	return namesURL(g) && g.Params != nil && !g.Params.Ruled() && !g.Params.Content()
}

// unvouchedPart describes the part of the destination that nobody stands behind, or is "".
func (e *evaluation) unvouchedPart() (string, error) {
	plan, family := e.plan, e.facts.Family.ID
	if !plan.Write {
		host := plan.Request.URL.Host
		if _, found, err := e.facts.firstUnvouched(maps.All(map[string]string{"": HostDigest(family, host)})); !found {
			return "", err
		}
		return "the host " + host.String(), nil
	}
	if !namesURL(plan.Root()) {
		return "this URL, which the grant covers by a wildcard", nil
	}
	params := e.unnamed
	if rules := plan.Root().Params; !rules.Ruled() && !rules.Content() {
		// A body that does not parse has no values to vouch for.
		all, _ := e.parser.Params(&plan.Request, plan.Root().Details().DottedKeys)
		if len(all) == 0 {
			return "what this request may address, since the grant has params: any", nil
		}
		params = slices.Concat(all, params)
	}
	owner, found, err := e.facts.firstUnvouched(valueDigests(family, params))
	if !found {
		plan.Vouched = err == nil
		return "", err
	}
	part := "the value of " + mission.DescribeParameter(owner)
	if at := slices.IndexFunc(e.doubts, func(o Origin) bool { return o.Parameter == owner }); at >= 0 {
		part += e.doubts[at].describe()
	}
	return part, nil
}

// valueDigests yields the name of a parameter with the ValueDigest of each scalar in it. It is
// lazy, since one long name over many values would take long to digest.
func valueDigests(family string, params []mission.Param) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		var walk func(owner, name string, v mission.Value) (more bool)
		walk = func(owner, name string, v mission.Value) bool {
			switch {
			case v.Scalar():
				return yield(owner, ValueDigest(family, name, v.Text))
			case len(v.Members)+len(v.Items) == 0:
				// Nobody can vouch for a file, or for an empty list or object.
				return yield(owner, "")
			}
			return !slices.ContainsFunc(v.Members, func(m mission.Param) bool { return !walk(owner, name+"."+m.Name, m.Value) }) &&
				!slices.ContainsFunc(v.Items, func(item mission.Value) bool { return !walk(owner, name, item) })
		}
		for _, param := range params {
			if !walk(param.Name, param.Name, param.Value) {
				return
			}
		}
	}
}

// maxVouchedAtOnce bounds the work on values that may lie behind one which is not vouched for.
const maxVouchedAtOnce = 16

// firstUnvouched returns the owner of the first digest that nobody has vouched for.
func (f *Facts) firstUnvouched(digests iter.Seq2[string, string]) (owner string, found bool, err error) {
	var unknown []string
	for owner, digest := range digests {
		vouched, known := f.Vouched[digest]
		if vouched {
			continue
		}
		if unknown == nil && (known || f.Complete) {
			return owner, true, nil
		}
		if unknown = append(unknown, digest); len(unknown) == maxVouchedAtOnce {
			break
		}
	}
	if unknown != nil {
		return "", false, &Missing{Vouched: unknown}
	}
	return "", false, nil
}
