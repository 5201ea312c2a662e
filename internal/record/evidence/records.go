package evidence

import (
	"net/url"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// The values of event_type.
const (
	TypeDecision      = "decision"
	TypeRefusal       = "refusal"
	TypeExecution     = "execution"
	TypeEgress        = "egress"
	TypeLifecycle     = "lifecycle"
	TypeAdmission     = "admission"
	TypeMatrixRefusal = "capability_matrix_refusal"
	TypeTaint         = "taint"
	TypeTrust         = "trust"
	TypeApproval      = "approval"
	TypeAdminToken    = "admin_token"
	TypeRevision      = "revision"
	TypeRemembered    = "remembered_grant"
	TypeFiles         = "files"
	TypeStorePrune    = "store_prune"
)

// The values of event_type that the log writes about itself, and that bear on
// every Mission.
const (
	TypeCrash       = "log_crash"
	TypeOutage      = "log_outage"
	TypeLogPrune    = "log_prune"
	TypeKeyRotation = "log_key_rotation"
)

// The values of decision.
const (
	Permit = "permit"
	Deny   = "deny"
)

// The values of an execution's outcome.
const (
	Completed = "completed"
	Failed    = "failed"
	// Suppressed means that no byte of the request left.
	Suppressed = "suppressed"
)

// Emitter is the process that wrote a record, and its role in doing so.
type Emitter struct {
	ID   string `json:"id"`
	Role string `json:"role"`
}

// Header starts a decision, a refusal and an execution.
type Header struct {
	Audience string  `json:"audience"`
	Emitter  Emitter `json:"emitter"`
	// Sequence counts one emitter's records for one Mission.
	Sequence     uint64 `json:"sequence,omitempty"`
	EvaluationID string `json:"evaluation_id"`
}

// MissionRef pins the authority that a record was judged under.
type MissionRef struct {
	ID            string `json:"id"`
	Issuer        string `json:"issuer"`
	AuthorityHash string `json:"authority_hash"`
	PolicyViewID  string `json:"policy_view_id"`
}

// Entity is a subject or a resource.
type Entity struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Action is the request's method.
type Action struct {
	Name string `json:"name"`
}

// Attempt is what decisions and refusals both say of a request.
type Attempt struct {
	Header
	Mission                 *MissionRef    `json:"mission,omitempty"`
	Subject                 Entity         `json:"subject,omitzero"`
	Resource                Entity         `json:"resource,omitzero"`
	Action                  Action         `json:"action"`
	Decision                string         `json:"decision"`
	DenialReason            mission.Reason `json:"denial_reason,omitempty"`
	Detail                  string         `json:"detail,omitempty"`
	EvaluatedAt             time.Time      `json:"evaluated_at"`
	ParameterDigest         string         `json:"parameter_digest,omitempty"`
	EvaluationRequestDigest string         `json:"evaluation_request_digest,omitempty"`
}

// Refusal is a "no" that came before any Mission could decide.
type Refusal struct {
	RefusalID string `json:"refusal_id"`
	Attempt
}

// Decision is a Mission's answer to one request.
type Decision struct {
	EvidenceID string `json:"evidence_id"`
	Attempt
	ActionClass             string     `json:"action_class"`
	ClassSource             string     `json:"class_source"`
	MissionStateVersion     int64      `json:"mission_state_version"`
	Grant                   string     `json:"grant,omitempty"`
	EntryDigest             string     `json:"entry_digest,omitempty"`
	Conditions              Conditions `json:"conditions,omitzero"`
	ContributingConstraints []string   `json:"contributing_constraints,omitempty"`
	ParameterNames          []string   `json:"parameter_names,omitempty"`
	// These three name what the gateway took out of the request, or rewrote.
	DroppedHeaders []string     `json:"dropped_headers,omitempty"`
	DroppedParams  []string     `json:"dropped_params,omitempty"`
	Rewritten      []string     `json:"rewritten,omitempty"`
	Legs           mission.Legs `json:"legs"`
	Taint          TaintState   `json:"taint"`
	Credential     *Credential  `json:"credential,omitempty"`
	Approval       *ApprovalRef `json:"approval,omitempty"`
	// PresentedPermit is the id of the permit that was issued or presented.
	PresentedPermit string `json:"presented_permit,omitempty"`
	// ExternalID is the external PDP's own id for its answer.
	ExternalID string `json:"outside_evaluation_id,omitempty"`
	// Revision is the Mission's, once something has been added to it.
	Revision int64 `json:"revision,omitempty"`
	// Allow is set on a refusal that a new grant would lift.
	Allow *Allow `json:"allow,omitempty"`
	// Captured says where the request's captured values came from.
	Captured []Origin `json:"captured,omitempty"`
}

// Origin is the response that first gave the family a value of a request.
type Origin struct {
	Parameter string `json:"parameter"`
	// Name is the capture's, and Grant and EvaluationID are of the request that the response answered.
	Name         string `json:"name"`
	Grant        string `json:"grant"`
	EvaluationID string `json:"evaluation_id"`
	// Trusted is set if the value names a destination after taint. Planted is set if the family may have sent it first.
	Trusted bool `json:"trusted"`
	Planted bool `json:"planted,omitempty"`
}

// Allow says what would let a refused request through. An agent chose its words.
type Allow struct {
	// Kind is "url", "operation" or "package", and Words are the arguments for `egress-pep allow`.
	Kind    string   `json:"kind"`
	Words   []string `json:"words"`
	Summary string   `json:"summary"`
	// Params and Headers name all that a URL's grant would have to list. Params is nil if that is not known.
	Params  []Shape  `json:"params,omitzero"`
	Headers []string `json:"headers,omitempty"`
}

// Shape is a parameter without its value.
type Shape struct {
	Name    string `json:"name"`
	InQuery bool   `json:"in_query,omitempty"`
	// MaxBytes is a power of two that the value fits in.
	MaxBytes int `json:"max_bytes"`
}

// Revision is an addition to a running Mission.
type Revision struct {
	Revision int64  `json:"revision"`
	Summary  string `json:"summary"`
	// GrantsHash is to the added grants what authority_hash is to those of the file.
	GrantsHash string `json:"grants_hash"`
	Actor      string `json:"actor"`
	ApprovalID string `json:"approval_id,omitempty"`
	// RememberedID is set if the grant was remembered from an earlier run.
	RememberedID string `json:"remembered_id,omitempty"`
}

// Remembered is the keeping or forgetting of a grant for a project's later runs.
type Remembered struct {
	RememberedID string `json:"remembered_id"`
	State        string `json:"state"`
	Project      string `json:"project"`
	Summary      string `json:"summary"`
	Actor        string `json:"actor"`
}

// StorePrune names the families whose Missions were deleted from the store.
type StorePrune struct {
	Families []string `json:"families"`
	Actor    string   `json:"actor"`
}

// Files is what a run left in its copy of the project.
type Files struct {
	Changed int `json:"changed"`
	Commits int `json:"commits"`
}

// Conditions bound a permit.
type Conditions struct {
	ValidUntil time.Time `json:"valid_until"`
	UseLimit   int       `json:"use_limit"`
}

// TaintState is the taint that a decision saw.
type TaintState struct {
	Tainted bool `json:"tainted"`
	// Granularity is "parameter" when vouched or captured values named the destination, and
	// "session" otherwise.
	Granularity string `json:"granularity"`
}

// Credential names a credential of the config.
type Credential struct {
	Name string `json:"name"`
}

// ApprovalRef joins a decision to an approval.
type ApprovalRef struct {
	ID       string `json:"id"`
	Approver string `json:"approver,omitempty"`
}

// Execution is what became of one permit.
type Execution struct {
	ExecutionID string `json:"execution_id"`
	Header
	Outcome                   string        `json:"outcome"`
	OutcomeAt                 time.Time     `json:"outcome_at"`
	AuthorizedParameterDigest string        `json:"authorized_parameter_digest,omitempty"`
	EffectiveParameterDigest  string        `json:"effective_parameter_digest,omitempty"`
	AttemptedAt               time.Time     `json:"attempted_at"`
	ResultSummary             ResultSummary `json:"result_summary"`
	Error                     string        `json:"error,omitempty"`
	Detail                    string        `json:"detail,omitempty"`
}

// ResultSummary sizes up an exchange.
type ResultSummary struct {
	Status        int   `json:"status,omitempty"`
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	// Tokens is what a model reported, and Done what the grant's profile says of a write that took effect.
	Tokens int64  `json:"tokens,omitempty"`
	Done   string `json:"done,omitempty"`
	// Captured counts the values that were kept of the response, and CaptureFault says why others were not.
	Captured     int64  `json:"captured,omitempty"`
	CaptureFault string `json:"capture_fault,omitempty"`
}

// Egress is the verdict on a DNS query.
type Egress struct {
	Mission       *MissionRef    `json:"mission,omitempty"`
	ChannelClass  string         `json:"channel_class"`
	Destination   string         `json:"destination"`
	AskedID       string         `json:"asked_id,omitempty"`
	Outcome       string         `json:"outcome"`
	RefusalReason mission.Reason `json:"refusal_reason,omitempty"`
	Emitter       Emitter        `json:"emitter"`
	OccurredAt    time.Time      `json:"occurred_at"`
}

// Lifecycle is a Mission's creation or change of state.
type Lifecycle struct {
	State         mission.State `json:"state"`
	PriorState    mission.State `json:"prior_state,omitempty"`
	Version       int64         `json:"version"`
	Cause         string        `json:"cause"`
	AuthorityHash string        `json:"authority_hash"`
	FileDigest    string        `json:"file_digest,omitempty"`
	ExpiresAt     time.Time     `json:"expires_at"`
	Parent        string        `json:"parent,omitempty"`
	Successor     string        `json:"successor,omitempty"`
	// EvaluationID is the denial that on_violation acted on.
	EvaluationID string `json:"evaluation_id,omitempty"`
}

// Admission is one check against the capability matrix, with its manifest.
type Admission struct {
	// Occasion is "create", "resume", "replace", "allow", "once" or "emit".
	Occasion     string `json:"occasion"`
	Decision     string `json:"decision"`
	Actor        string `json:"actor,omitempty"`
	EvaluationID string `json:"evaluation_id,omitempty"`
	registry.Manifest
}

// Taint is the arrival of untrusted content in a family.
type Taint struct {
	Cause        string `json:"cause"`
	EvaluationID string `json:"evaluation_id,omitempty"`
	// Actor is who reported it, when the gateway did not see it for itself.
	Actor string `json:"actor,omitempty"`
}

// Trust is a value that the harness vouched for.
type Trust struct {
	Parameter   string `json:"parameter"`
	ValueDigest string `json:"value_digest"`
	Actor       string `json:"actor"`
}

// Approval is a change in an approval's state.
type Approval struct {
	ApprovalID      string `json:"approval_id"`
	State           string `json:"state"`
	Actor           string `json:"actor,omitempty"`
	Audience        string `json:"audience"`
	Action          Action `json:"action"`
	Grant           string `json:"grant"`
	ParameterDigest string `json:"parameter_digest"`
}

// AdminToken is the making or revoking of a token for the admin API.
type AdminToken struct {
	TokenID        string    `json:"token_id"`
	Name           string    `json:"name"`
	Role           string    `json:"role"`
	State          string    `json:"state"`
	Actor          string    `json:"actor"`
	ExpiresAt      time.Time `json:"expires_at,omitzero"`
	Templates      []string  `json:"templates,omitempty"`
	NoSelfApproval bool      `json:"no_self_approval,omitempty"`
}

// HostOf returns the host of an origin as a record spells it.
func HostOf(origin string) string {
	_, authority, _ := strings.Cut(origin, "://")
	return (&url.URL{Host: authority}).Hostname()
}
