package evidence

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Summarize says in one line what a record of the log holds.
func Summarize(eventType string, line []byte) string {
	switch eventType {
	case TypeDecision, TypeRefusal:
		return summarize(line, func(r Decision) string {
			request := safetext.Line(r.Action.Name + " " + r.Resource.ID)
			if r.Decision == Permit {
				line := fmt.Sprintf("permit %s under %s", request, safetext.Quote(r.Grant))
				for _, origin := range r.Captured {
					if part := fmt.Sprintf(", %s from %s", safetext.Line(origin.Parameter), safetext.Quote(origin.Name)); !strings.Contains(line, part) {
						line += part
					}
				}
				return line
			}
			return fmt.Sprintf("deny %s: %s: %s", request, r.DenialReason, r.Detail)
		})
	case TypeExecution:
		return summarize(line, func(r Execution) string {
			if reason := r.RefusalReason(); reason != "" {
				return fmt.Sprintf("deny %s after its permit, and nothing left: %s: %s", r.Audience, reason, r.Detail)
			}
			result := r.ResultSummary
			return join(fmt.Sprintf("%s %s: status %d, %d bytes sent, %d received", r.Outcome, r.Audience, result.Status, result.BytesSent, result.BytesReceived), r.Error, r.Detail, result.summarizeCapture())
		})
	case TypeEgress:
		return summarize(line, func(r Egress) string {
			return join(fmt.Sprintf("%s %s %s", r.Outcome, strings.ToUpper(r.ChannelClass), safetext.Line(r.Destination)), string(r.RefusalReason))
		})
	case TypeLifecycle:
		return summarize(line, func(r Lifecycle) string { return join("Mission "+string(r.State), safetext.Line(r.Cause)) })
	case TypeAdmission, TypeMatrixRefusal:
		return summarize(line, func(r Admission) string {
			return join(fmt.Sprintf("%s (%s)", eventType, r.Occasion), r.Reason, "legs "+r.Legs.String())
		})
	case TypeCrash:
		return summarize(line, summarizeCrash)
	case TypeKeyRotation:
		return summarize(line, func(r struct {
			SigningKey string `json:"signing_key"`
		}) string {
			return "audit keys rotated; the signing key is now " + r.SigningKey
		})
	case TypeLogPrune:
		return summarize(line, func(r struct {
			ThroughSeq uint64 `json:"through_seq"`
			Actor      string
		}) string {
			return fmt.Sprintf("the records up to %d were pruned by %s", r.ThroughSeq, safetext.Line(r.Actor))
		})
	case TypeStorePrune:
		return summarize(line, func(r StorePrune) string {
			return join("pruned with all descendants and successors: "+safetext.Count(int64(len(r.Families)), "Mission"), safetext.Line(r.Actor))
		})
	case TypeTaint:
		return summarize(line, func(r Taint) string { return "tainted by " + r.Cause })
	case TypeTrust:
		return summarize(line, func(r Trust) string { return r.Actor + " vouched for a value of " + safetext.Quote(r.Parameter) })
	case TypeApproval:
		return summarize(line, func(r Approval) string {
			return join(fmt.Sprintf("approval %s %s", r.ApprovalID, r.State), r.Action.Name+" "+r.Audience, r.Actor)
		})
	case TypeRevision:
		return summarize(line, func(r Revision) string {
			return join(fmt.Sprintf("revision %d, by %s", r.Revision, r.Actor), r.Summary)
		})
	case TypeRemembered:
		return summarize(line, func(r Remembered) string {
			return join(fmt.Sprintf("grant %s for %s, by %s", r.State, r.Project, r.Actor), r.Summary)
		})
	case TypeFiles:
		return summarize(line, func(r Files) string {
			return fmt.Sprintf("the copy has %s and %s", safetext.Count(int64(r.Changed), "changed file"), safetext.Count(int64(r.Commits), "new commit"))
		})
	case TypeAdminToken:
		return summarize(line, func(r AdminToken) string {
			return join(fmt.Sprintf("admin token %s (%s) %s", safetext.Quote(r.Name), r.Role, r.State), r.Actor)
		})
	}
	// The chain's own records, and any that a later version adds.
	return summarize(line, func(r struct {
		Count    int64
		Likeness string
		Reason   string
	}) string {
		if r.Count > 0 {
			return fmt.Sprintf("%d more like: %s", r.Count, cmp.Or(r.Likeness, "various refusals"))
		}
		return join(eventType, r.Reason)
	})
}

type crash struct {
	Writers   []struct{ PID int }
	TornBytes int `json:"torn_bytes"`
}

func summarizeCrash(r crash) string {
	var losses []string
	for _, writer := range r.Writers {
		losses = append(losses, fmt.Sprintf("process %d ended without closing the log", writer.PID))
	}
	if r.TornBytes > 0 {
		losses = append(losses, "a line was torn after "+safetext.Count(int64(r.TornBytes), "byte"))
	}
	return join(TypeCrash, strings.Join(losses, "; "))
}

func summarize[T any](line []byte, words func(T) string) string {
	var record T
	if err := json.Unmarshal(line, &record); err != nil {
		return "a record that this version cannot read"
	}
	return words(record)
}

func join(first string, more ...string) string {
	for _, part := range more {
		if part != "" {
			first += ": " + part
		}
	}
	return first
}

func (r ResultSummary) summarizeCapture() string {
	switch {
	case r.CaptureFault != "":
		return "not all was captured, since " + r.CaptureFault
	case r.Captured > 0:
		return "captured " + safetext.Count(r.Captured, "value")
	}
	return ""
}
