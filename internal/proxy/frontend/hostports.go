package frontend

import (
	"cmp"
	"slices"

	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// HostPortName returns the name under which the root Mission grants a port of the host's
// localhost, for any of the three spellings. It returns "" for any other destination.
func HostPortName(session *lease.Session, to mission.Origin) (name mission.Host) {
	if session == nil || !to.Host.IsLocalhost() {
		return ""
	}
	for _, granted := range slices.Backward(session.Missions().Root().Spec.LocalOrigins()) {
		if granted.Port == to.Port && name != to.Host {
			name = granted.Host
		}
	}
	return name
}

// asGranted spells localhost as its grant does, so that one name is judged, recorded and sent.
func (s *Server) asGranted(claim lease.Claim, to mission.Origin) mission.Origin {
	if s.HostPorts && to.Host.IsLocalhost() {
		session, _ := s.Pipeline.Session(claim) // the request is refused for any error in its turn
		to.Host = cmp.Or(HostPortName(session, to), to.Host)
	}
	return to
}
