package limit

import (
	"context"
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

// TakeParseMemory raises what a parser holds to what it needs, and returns what it then
// holds. One that needs more than the limit gets all of it, and so runs alone.
func (s *Share) TakeParseMemory(ctx context.Context, need, held int64) (int64, error) {
	limits := s.table.limits()
	more := min(need, limits.ParseMemoryBytes, limits.TotalParseMemoryBytes) - held
	if more <= 0 {
		return held, nil
	}
	wait := parseWait
	if held > 0 {
		// Two that each held some while they waited for more would block one another.
		wait = 0
	}
	var refusal *mission.Refusal
	switch {
	case !s.parseMemory.await(ctx, more, limits.ParseMemoryBytes, wait):
		refusal = reached("parse_memory_bytes", "%d bytes of memory for parsing", limits.ParseMemoryBytes, retrySoon)
	case !s.table.parseMemory.await(ctx, more, limits.TotalParseMemoryBytes, wait):
		s.parseMemory.give(more)
		refusal = Busy("total_parse_memory_bytes", "parses in at most %d bytes of memory", limits.TotalParseMemoryBytes)
	default:
		return held + more, nil
	}
	if ctx.Err() != nil {
		return held, context.Cause(ctx)
	}
	return held, refusal
}

// GiveParseMemory undoes TakeParseMemory.
func (s *Share) GiveParseMemory(bytes int64) {
	s.parseMemory.give(bytes)
	s.table.parseMemory.give(bytes)
}
