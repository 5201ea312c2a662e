package mission

import (
	"fmt"
	"time"
)

// Reason says why a request was refused, in the words of the Mission drafts.
type Reason string

// The reasons that a refusal can carry.
const (
	OutOfAuthority     Reason = "out_of_authority"
	ParameterViolation Reason = "parameter_violation"
	ApprovalRequired   Reason = "approval_required"
	MissionInactive    Reason = "mission_inactive"
	QuotaExceeded      Reason = "quota_exceeded"
	StaleState         Reason = "stale_state"
	PolicyDenied       Reason = "policy_denied"
	ResourcePolicy     Reason = "resource_policy"
	CredentialInvalid  Reason = "credential_invalid"
	PermitExpired      Reason = "permit_expired"
	PermitConsumed     Reason = "permit_consumed"

	IdempotencyConflict Reason = "idempotency_conflict"

	TokenInvalid             Reason = "token_invalid"
	MissionClaimMissing      Reason = "mission_claim_missing"
	MissionReferenceConflict Reason = "mission_reference_conflict"
	StateUnavailable         Reason = "state_unavailable"
	PDPUnreachable           Reason = "pdp_unreachable"
	ChannelFailure           Reason = "channel_failure"

	CapabilityMatrixRefusal Reason = "capability_matrix_refusal"
	ParentNotActive         Reason = "parent_not_active"
	DelegationNotPermitted  Reason = "delegation_not_permitted"
	NotStrictSubset         Reason = "not_strict_subset"
	FanoutExceeded          Reason = "fanout_exceeded"
)

// Refusal says why something is not allowed. Its Detail is shown to the agent and written
// to the log, so it contains no parameter's value and no secret.
type Refusal struct {
	Reason Reason
	Detail string
	// Quote continues Detail with words from the request, for the client alone.
	Quote string
	// Constraint is the key that failed, such as "params.group" or "max_calls".
	Constraint string
	// Status is the HTTP status, where the reason's usual one does not fit.
	Status int
	// Passing is set for a 403 whose cause may go away, so that a retry makes sense.
	Passing bool
	// RetryAfter is set when one of the gateway's limits refused, and says when to try again.
	RetryAfter time.Duration
	// ApprovalID is the approval that the request waits for, if any.
	ApprovalID string
	// Form is set when a profile says how the client is to get this refusal.
	Form *RefusalForm
}

// Refuse returns a Refusal with a formatted detail.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// At sets the constraint that failed.
func (r *Refusal) At(constraint string) *Refusal {
	r.Constraint = constraint
	return r
}

// ForNow sets Passing.
func (r *Refusal) ForNow() *Refusal {
	r.Passing = true
	return r
}

// WithStatus sets the HTTP status.
func (r *Refusal) WithStatus(status int) *Refusal {
	r.Status = status
	return r
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Detail }
