package decide

import (
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
)

// Mission is one approved Mission.
type Mission struct {
	ID   string
	Spec *mission.Spec
}

// Missions is one version of a Mission, with its ancestors. A request must pass under each
// of them. The zero value permits nothing.
type Missions struct {
	// Chain has the Mission, its parent, and so on up to the root.
	Chain []Mission
	// State, Version and ExpiresAt are the Mission's own. They follow any change of an ancestor.
	State     mission.State
	Version   int64
	ExpiresAt time.Time

	// formats is a cache, which changes no result.
	formats inspect.Formats
	// isCeiling is set on the Missions that stand for a ceiling, whose Chain has it under the family's id.
	isCeiling bool
}

// Own returns the Mission that the agent acts under.
func (m *Missions) Own() Mission { return m.Chain[0] }

// Root returns the Mission that a person approved. An agent may have written the others.
func (m *Missions) Root() Mission { return m.Chain[len(m.Chain)-1] }

func (m *Missions) checkActive(now time.Time) error {
	switch {
	case m.State != mission.Active || len(m.Chain) == 0:
		return mission.Refuse(mission.MissionInactive, "the Mission is not active")
	case !now.Before(m.ExpiresAt):
		return mission.Refuse(mission.MissionInactive, "the Mission is expired")
	}
	return nil
}

// Reach is the decision on a host, before there is a request for it.
type Reach struct {
	// Refusal is nil when each Mission has a grant for the host.
	Refusal *mission.Refusal
	// Proceed is set when the name may resolve to the gateway, or the tunnel may open. Neither
	// sends anything. Under on_ungranted: explain and ask it is set beside a Refusal too, so that the
	// client gets as far as a response that it can read.
	Proceed bool
}

// Connect decides a tunnel. Each request inside it is evaluated on its own.
func Connect(missions *Missions, now time.Time, to mission.Origin) (Reach, error) {
	if err := missions.checkActive(now); err != nil {
		return Reach{}, err
	}
	if missions.reach(to.Host, to.Port) {
		return Reach{Proceed: true}, nil
	}
	return Reach{mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers %s:%d", to.Host, to.Port), missions.Explains()}, nil
}

// Resolve decides a DNS query. The answer is always an address of the gateway's.
func Resolve(missions *Missions, now time.Time, name string) (Reach, error) {
	if err := missions.checkActive(now); err != nil {
		return Reach{}, err
	}
	host, err := mission.ParseHost(name)
	_, isAddr := host.Addr()
	isName := err == nil && !isAddr
	if isName && missions.reach(host, 0) {
		return Reach{Proceed: true}, nil
	}
	return Reach{mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers the name"), isName && missions.Explains()}, nil
}

func (m *Missions) reach(host mission.Host, port uint16) bool {
	return host == mission.InternalHost || !slices.ContainsFunc(m.Chain, func(each Mission) bool { return !each.Spec.Reaches(host, port) })
}

// Explains reports on_ungranted: explain or ask. The nearest Mission that has the key decides,
// since no value lets anything out.
func (m *Missions) Explains() bool {
	for _, each := range m.Chain {
		if each.Spec.OnUngranted != "" {
			return each.Spec.OnUngranted != mission.RefuseEarly
		}
	}
	return false
}

// Asks reports on_ungranted: ask. A child never asks, since whoever made it chose to narrow it.
func (m *Missions) Asks() bool { return len(m.Chain) == 1 && m.Own().Spec.OnUngranted == mission.Ask }

// Revised returns the Missions with a later revision of the one at a place in the chain.
func (m *Missions) Revised(at int, spec *mission.Spec) *Missions {
	next := &Missions{Chain: slices.Clone(m.Chain), State: m.State, Version: m.Version, ExpiresAt: m.ExpiresAt}
	next.Chain[at].Spec = spec
	return next
}

// FollowTo reports whether redirects may lead to the origin. The root's follow entries contain
// those of its descendants.
func (m *Missions) FollowTo(origin mission.Origin) bool {
	return len(m.Chain) > 0 && m.Root().Spec.FollowsTo(origin)
}
