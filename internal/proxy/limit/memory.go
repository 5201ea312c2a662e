package limit

import (
	"context"
	"time"
)

// parseWait is long, since many large bodies may be ahead on a busy machine.
const parseWait = 5 * time.Minute

// memoryUse is one of the uses that each have limits.parse_memory_bytes to themselves. Parsing ends
// soon, and so must not wait for memory that is kept until a person answers or a client reads.
type memoryUse int

const (
	parsing memoryUse = iota
	heldRequests
	responses
	memoryUses
)

// TakeParseMemory raises what a parser has to what it needs, and returns what it then
// has. One that needs more than the limit gets all of it, and so runs alone.
func (s *Share) TakeParseMemory(ctx context.Context, need, has int64) (int64, error) {
	return s.takeMemory(ctx, parsing, need, has, parseWait)
}

// GiveParseMemory undoes TakeParseMemory.
func (s *Share) GiveParseMemory(bytes int64) { s.giveMemory(parsing, bytes) }

// TakeResponseMemory is TakeParseMemory for decoding or filtering a response.
func (s *Share) TakeResponseMemory(ctx context.Context, need, has int64) (int64, error) {
	return s.takeMemory(ctx, responses, need, has, parseWait)
}

// GiveResponseMemory undoes TakeResponseMemory.
func (s *Share) GiveResponseMemory(bytes int64) { s.giveMemory(responses, bytes) }

// TakeHeldMemory counts a parsed request while it is held for a person. It does not wait.
func (s *Share) TakeHeldMemory(need int64) (give func(), ok bool) {
	taken, err := s.takeMemory(context.Background(), heldRequests, need, 0, 0)
	return func() { s.giveMemory(heldRequests, taken) }, err == nil
}

func (s *Share) takeMemory(ctx context.Context, use memoryUse, need, has int64, wait time.Duration) (int64, error) {
	limits := s.table.limits()
	more := min(need, limits.ParseMemoryBytes, limits.TotalParseMemoryBytes) - has
	if more <= 0 {
		return has, nil
	}
	if has > 0 {
		// Two that each kept some while they waited for more would block one another.
		wait = 0
	}
	var refusal error
	switch {
	case !s.memory[use].await(ctx, more, limits.ParseMemoryBytes, wait):
		refusal = reached("parse_memory_bytes", "%d bytes of memory for parsing", limits.ParseMemoryBytes, retrySoon)
	case !s.table.memory[use].await(ctx, more, limits.TotalParseMemoryBytes, wait):
		s.memory[use].give(more)
		refusal = Busy("total_parse_memory_bytes", "parses in at most %d bytes of memory", limits.TotalParseMemoryBytes)
	default:
		return has + more, nil
	}
	if ctx.Err() != nil {
		return has, context.Cause(ctx)
	}
	return has, refusal
}

func (s *Share) giveMemory(use memoryUse, bytes int64) {
	s.memory[use].give(bytes)
	s.table.memory[use].give(bytes)
}
