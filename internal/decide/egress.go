package decide

import (
	"iter"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
)

// headAllowance is how much of a request's path and headers is free in version 1.
const headAllowance = 1024

// byteLimits yields the counter and the limit of each egress_bytes that bounds a grant.
func byteLimits(spec *mission.Spec, grant *mission.Grant) iter.Seq2[string, mission.Limit] {
	return func(yield func(string, mission.Limit) bool) {
		if limit := spec.Budget.EgressBytes; limit != mission.Unlimited && !yield(counterEgressBytes, limit) {
			return
		}
		if limit := grant.EgressBytes; limit != nil && !yield("egress_bytes of "+safetext.Quote(grant.Name), *limit) {
			return
		}
		if entry := grant.Operation; entry != nil && entry.EntryBytes != nil {
			yield("egress_bytes of the entry "+safetext.Quote(entry.Profile), *entry.EntryBytes)
		}
	}
}

// byteLimits takes a place in the chain. A followed request is bounded as the one that led to it was.
func (p *Plan) byteLimits(at int) iter.Seq2[string, mission.Limit] {
	if p.Followed != nil {
		return byteLimits(p.missions.Chain[at].Spec, p.Followed.Sources[at])
	}
	return byteLimits(p.missions.Chain[at].Spec, p.Grants[at])
}

// egressBytes is what the request costs under the egress_bytes of a Mission.
func (p *Plan) egressBytes(spec *mission.Spec) int64 {
	r := &p.Request
	if spec.Version != 2 || r.Method == mission.MethodTCP {
		return r.Body.Size + max(r.HeadSize()-headAllowance, int64(len(r.URL.Query)))
	}
	// The method always counts, because the choice of one request among many is a message too.
	return int64(len(r.Method)) + p.chosenBytes()
}

// chosenBytes counts all of the request but the text that the service or a lockfile dictated.
func (p *Plan) chosenBytes() int64 {
	r, root := &p.Request, p.Root()
	size := r.HeadSize() + r.Body.Size
	switch {
	case p.Followed != nil:
		return int64(len(strings.Join(r.Header["Range"], "")))
	case root.Details().LFSAction:
		return size - int64(len(r.URL.Path())+len(r.URL.Query)+inspect.FieldBytes(inspect.SignedLFSHeaders(r.Header)))
	case !root.URL.Host.Exact():
		return size + int64(len(r.URL.Host))
	}
	return size - int64(root.Details().LockedBytes(r.URL))
}
