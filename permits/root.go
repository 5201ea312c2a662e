package permits

import "github.com/egress-pep/egress-pep/mission"

// RootSpec returns what the root of the session's family says, which a person approved.
func (s *Session) RootSpec() *mission.Spec { return s.lineage[len(s.lineage)-1].spec }
