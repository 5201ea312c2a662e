package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Problem is the RFC 9457 body of every answer that is not a success.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// Decision is "deny" when the decision point refused, and Reason is then a mission.Reason.
	Decision string `json:"decision,omitempty"`
	// Line and Key place a mistake in a Mission file.
	Line int    `json:"line,omitempty"`
	Key  string `json:"key,omitempty"`
}

const (
	reasonBadRequest = "bad_request"
	reasonBadFile    = "invalid_mission_file"
	reasonTooLarge   = "too_large"
	reasonNotFound   = "not_found"
	problemMediaType = "application/problem+json"
	statusClientLeft = 499 // nginx's; only metrics and the log see it
)

func (p *Problem) Error() string { return p.Detail }

// BadInput reports a mistake in what was asked, as against a refusal or a fault.
func (p *Problem) BadInput() bool {
	return p.Reason == reasonBadRequest || p.Reason == reasonBadFile || p.Reason == reasonTooLarge
}

// NewProblem returns a Problem with a formatted detail.
func NewProblem(status int, reason, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// WriteProblem answers a request that did not get as far as the API.
func WriteProblem(w http.ResponseWriter, problem *Problem) { newCall(w, nil).refuse(problem) }

func badRequest(format string, args ...any) *Problem {
	return NewProblem(http.StatusBadRequest, reasonBadRequest, format, args...)
}

// refusalStatus leaves 401 and 403 to the caller's own token and role.
func refusalStatus(refusal *mission.Refusal) int {
	switch refusal.Reason {
	case mission.StateUnavailable, mission.StaleState, mission.PDPUnreachable, mission.ChannelFailure:
		return http.StatusServiceUnavailable
	case mission.MissionInactive, mission.ParentNotActive, mission.FanoutExceeded, mission.MissionReferenceConflict, mission.PolicyDenied:
		return http.StatusConflict
	}
	return http.StatusUnprocessableEntity
}

// problemOf keeps a fault's own text, which may name local files, for the log.
func (s *server) problemOf(c *call, err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		problem := NewProblem(refusalStatus(refusal), string(refusal.Reason), "%s", refusal.Detail)
		problem.Decision = evidence.Deny
		return problem
	}
	if mistake, ok := errors.AsType[*yamlfile.Error](err); ok && c.fileName != "" {
		problem := NewProblem(http.StatusBadRequest, reasonBadFile, "%s", mistake)
		problem.Line, problem.Key = mistake.Line, mistake.Key
		return problem
	}
	switch {
	case errors.Is(err, permits.ErrNotFound):
		return NewProblem(http.StatusNotFound, reasonNotFound, "%s", err)
	case errors.Is(err, context.Canceled) && c.request.Context().Err() != nil:
		return NewProblem(statusClientLeft, "client_left", "the caller hung up")
	}
	fault := evidence.NewID("flt_")
	s.Logger.Error("the admin API cannot answer", zap.String("fault", fault), zap.String("operation", cmp.Or(c.route.name, "none")),
		zap.String("cause", safetext.Message(err.Error())))
	if errors.Is(err, permits.ErrUnrecorded) {
		return NewProblem(http.StatusInternalServerError, "unrecorded", "%s; the gateway's log has the cause, under %s", permits.ErrUnrecorded, fault)
	}
	return NewProblem(http.StatusServiceUnavailable, string(mission.StateUnavailable),
		"the gateway cannot use its store, its audit log or its keys; its log has the cause, under %s", fault)
}
