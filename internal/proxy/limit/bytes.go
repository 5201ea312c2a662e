package limit

import (
	"net/http"

	"github.com/egress-pep/egress-pep/mission"
)

// TakeSpoolMemory reports whether more of a body may stay in memory.
func (s *Share) TakeSpoolMemory(bytes int64) bool {
	limits := s.table.limits()
	if !s.spoolMemory.take(bytes, limits.SpoolMemoryBytes) {
		return false
	}
	if !s.table.spoolMemory.take(bytes, limits.TotalSpoolMemoryBytes) {
		s.spoolMemory.give(bytes)
		return false
	}
	return true
}

// GiveSpoolMemory undoes TakeSpoolMemory.
func (s *Share) GiveSpoolMemory(bytes int64) {
	s.spoolMemory.give(bytes)
	s.table.spoolMemory.give(bytes)
}

// TakeSpool counts more bytes on disk, for a body that holds some already.
func (s *Share) TakeSpool(more, held int64) error {
	limits := s.table.limits()
	switch {
	case held+more > limits.SpoolBytes:
		return TooLarge("limits.spool_bytes", limits.SpoolBytes)
	case held+more > limits.TotalSpoolBytes:
		return TooLarge("limits.total_spool_bytes", limits.TotalSpoolBytes)
	case !s.spool.take(more, limits.SpoolBytes):
		return reached("spool_bytes", "%d bytes of bodies on disk", limits.SpoolBytes, retrySoon)
	case !s.table.spool.take(more, limits.TotalSpoolBytes):
		s.spool.give(more)
		return Busy("total_spool_bytes", "keeps at most %d bytes of bodies on disk", limits.TotalSpoolBytes)
	}
	return nil
}

// GiveSpool undoes TakeSpool.
func (s *Share) GiveSpool(bytes int64) {
	s.spool.give(bytes)
	s.table.spool.give(bytes)
}

// TooLarge is the refusal for a body that no retry can make fit.
func TooLarge(name string, limit int64) *mission.Refusal {
	return mission.Refuse(mission.PolicyDenied, "the body is larger than %d bytes, which is %s", limit, name).WithStatus(http.StatusRequestEntityTooLarge)
}
