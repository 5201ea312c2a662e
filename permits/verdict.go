package permits

import (
	"context"

	"github.com/egress-pep/egress-pep/mission"
)

// Verdict sums up one request or DNS query. An agent may have chosen its text.
type Verdict struct {
	MissionID    string
	EvaluationID string
	// Method is "DNS" for a query, and Destination then the name; otherwise
	// Destination is the origin.
	Method, Destination string
	// Path is the request's, without its query.
	Path      string
	Permitted bool
	// Left is set if any of the request may have reached the upstream.
	Left bool
	// Refusal is why the request was refused or, if it was permitted, failed.
	Refusal *mission.Refusal
}

// Ruling is a decision that was not acted on.
type Ruling struct {
	Grant *mission.Grant
	// Write is set for a request that needs a permit.
	Write bool
	Legs  mission.Legs
	// Approval says why a person must approve the request first, if one must.
	Approval string
	// Answer is set when the gateway would respond by itself.
	Answer *mission.Answer
}

// Meter bounds what one family uses of a gateway. Its errors are refusals.
type Meter interface {
	// Query charges a DNS query.
	Query() error
	// Logged charges bytes that were written to the audit log or the store.
	Logged(bytes int)
	// TakeParseMemory raises what a parser has to what it needs, or to all that there
	// is, and returns that. GiveParseMemory is owed the same amount.
	TakeParseMemory(ctx context.Context, need, held int64) (int64, error)
	GiveParseMemory(bytes int64)
}
