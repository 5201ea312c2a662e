package decide

import (
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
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
	if !plan.Legs.Has(mission.ExternalComm) || (!plan.Write && !family.Legs.Has(mission.PrivateData)) || e.namedByApprover() {
		return nil, nil
	}
	if family.TaintedBy == "" {
		// A stale "untainted" would let the request pass. Taint that arrives after the request is
		// whole cannot have shaped it.
		if !e.facts.FamilyFresh && !e.facts.Complete {
			return nil, &Missing{Family: true}
		}
		return nil, nil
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
	return namesURL(root) && (root.Params.Content() || (root.Params.Ruled() && len(e.unnamed) == 0))
}

func namesURL(grant *mission.Grant) bool { return grant.URL.Exact() || grant.Details().Named }

// parsesAfterTaint reports a grant with params: any, whose values the user can still vouch for.
func parsesAfterTaint(g *mission.Grant) bool {
	return namesURL(g) && g.Params != nil && !g.Params.Ruled() && !g.Params.Content()
}

// unvouchedPart describes the part of the destination that nobody stands behind, or is "".
func (e *evaluation) unvouchedPart() (string, error) {
	plan, family := e.plan, e.facts.Family.ID
	if !plan.Write {
		host := plan.Request.URL.Host
		if at, err := e.facts.firstUnvouched([]string{HostDigest(family, host)}); at < 0 {
			return "", err
		}
		return "the host " + host.String(), nil
	}
	if !namesURL(plan.Root()) {
		return "this URL, which the grant covers by a wildcard", nil
	}
	params := e.unnamed
	if !plan.Root().Params.Ruled() {
		// A body that does not parse has no values to vouch for.
		if params, _ = e.parser.Params(&plan.Request, plan.Root().Details().DottedKeys); len(params) == 0 {
			return "what this request may address, since the grant has params: any", nil
		}
	}
	var digests, owners []string
	for _, param := range params {
		for digests = appendDigests(digests, family, param.Name, param.Value); len(owners) < len(digests); {
			owners = append(owners, param.Name)
		}
	}
	at, err := e.facts.firstUnvouched(digests)
	if at < 0 {
		plan.Vouched = err == nil
		return "", err
	}
	return "the value of the parameter " + safetext.Quote(safetext.Name(owners[at])), nil
}

// appendDigests adds the ValueDigest of each scalar in v, under the name that rules have for it.
// Nobody can vouch for a file, or for an empty list or object.
func appendDigests(digests []string, family, name string, v mission.Value) []string {
	if v.Scalar() {
		return append(digests, ValueDigest(family, name, v.Text))
	}
	if len(v.Members)+len(v.Items) == 0 {
		return append(digests, "")
	}
	for _, member := range v.Members {
		digests = appendDigests(digests, family, name+"."+member.Name, member.Value)
	}
	for _, item := range v.Items {
		digests = appendDigests(digests, family, name, item)
	}
	return digests
}

// firstUnvouched returns -1 if all are vouched for, and beside an error.
func (f *Facts) firstUnvouched(digests []string) (int, error) {
	for at, digest := range digests {
		if vouched, known := f.Vouched[digest]; !known && !f.Complete {
			return -1, &Missing{Vouched: digests[at:]}
		} else if !vouched {
			return at, nil
		}
	}
	return -1, nil
}
