package evidence

import (
	"encoding/json"
	"strconv"
	"time"
)

// Every request has a Decision and an Execution, and encoding/json took a tenth of the
// gateway's time over them. A test compares these encoders with its output.

// JSON returns the record as json.Marshal would.
func (d *Decision) JSON() []byte {
	o := make(object, 0, 1280).text(`{"evidence_id":`, d.EvidenceID).header(&d.Header)
	if m := d.Mission; m != nil {
		o = o.text(`,"mission":{"id":`, m.ID).text(`,"issuer":`, m.Issuer).text(`,"authority_hash":`, m.AuthorityHash).text(`,"policy_view_id":`, m.PolicyViewID).raw("}")
	}
	o = o.entity(`,"subject":{"type":`, d.Subject).entity(`,"resource":{"type":`, d.Resource).text(`,"action":{"name":`, d.Action.Name).
		text(`},"decision":`, d.Decision).textIfAny(`,"denial_reason":`, string(d.DenialReason)).textIfAny(`,"detail":`, d.Detail).
		time(`,"evaluated_at":`, d.EvaluatedAt).textIfAny(`,"parameter_digest":`, d.ParameterDigest).textIfAny(`,"evaluation_request_digest":`, d.EvaluationRequestDigest).
		text(`,"action_class":`, d.ActionClass).text(`,"class_source":`, d.ClassSource).number(`,"mission_state_version":`, d.MissionStateVersion).
		textIfAny(`,"grant":`, d.Grant).textIfAny(`,"entry_digest":`, d.EntryDigest)
	if d.Conditions != (Conditions{}) {
		o = o.time(`,"conditions":{"valid_until":`, d.Conditions.ValidUntil).number(`,"use_limit":`, int64(d.Conditions.UseLimit)).raw("}")
	}
	o = o.listIfAny(`,"contributing_constraints":`, d.ContributingConstraints).listIfAny(`,"parameter_names":`, d.ParameterNames).
		listIfAny(`,"dropped_headers":`, d.DroppedHeaders).listIfAny(`,"dropped_params":`, d.DroppedParams).listIfAny(`,"rewritten":`, d.Rewritten).list(`,"legs":`, d.Legs.Names()).
		raw(`,"taint":{"tainted":`).raw(strconv.FormatBool(d.Taint.Tainted)).text(`,"granularity":`, d.Taint.Granularity).raw("}")
	if d.Credential != nil {
		o = o.text(`,"credential":{"name":`, d.Credential.Name).raw("}")
	}
	if d.Approval != nil {
		o = o.text(`,"approval":{"id":`, d.Approval.ID).textIfAny(`,"approver":`, d.Approval.Approver).raw("}")
	}
	o = o.textIfAny(`,"presented_permit":`, d.PresentedPermit).textIfAny(`,"outside_evaluation_id":`, d.ExternalID).numberIfAny(`,"revision":`, d.Revision)
	if d.Allow != nil {
		allow, _ := json.Marshal(d.Allow) // it is plain data
		o = append(o.raw(`,"allow":`), allow...)
	}
	if len(d.Captured) > 0 {
		captured, _ := json.Marshal(d.Captured) // likewise
		o = append(o.raw(`,"captured":`), captured...)
	}
	return o.raw("}")
}

// JSON returns the record as json.Marshal would.
func (e *Execution) JSON() []byte {
	o := make(object, 0, 640).text(`{"execution_id":`, e.ExecutionID).header(&e.Header).text(`,"outcome":`, e.Outcome).time(`,"outcome_at":`, e.OutcomeAt).
		textIfAny(`,"authorized_parameter_digest":`, e.AuthorizedParameterDigest).textIfAny(`,"effective_parameter_digest":`, e.EffectiveParameterDigest).
		time(`,"attempted_at":`, e.AttemptedAt).raw(`,"result_summary":{`)
	result := e.ResultSummary
	if result.Status != 0 {
		o = o.number(`"status":`, int64(result.Status)).raw(",")
	}
	return o.number(`"bytes_sent":`, result.BytesSent).number(`,"bytes_received":`, result.BytesReceived).
		numberIfAny(`,"tokens":`, result.Tokens).textIfAny(`,"done":`, result.Done).
		numberIfAny(`,"captured":`, result.Captured).textIfAny(`,"capture_fault":`, result.CaptureFault).raw("}").
		textIfAny(`,"error":`, e.Error).textIfAny(`,"detail":`, e.Detail).raw("}")
}

// object is JSON in the making. Each method adds its lead as it is, and then a value.
type object []byte

func (o object) raw(lead string) object { return append(o, lead...) }

func (o object) text(lead, value string) object { return appendString(o.raw(lead), value) }

func (o object) textIfAny(lead, value string) object {
	if value == "" {
		return o
	}
	return o.text(lead, value)
}

func (o object) number(lead string, value int64) object {
	return strconv.AppendInt(o.raw(lead), value, 10)
}

func (o object) numberIfAny(lead string, value int64) object {
	if value == 0 {
		return o
	}
	return o.number(lead, value)
}

func (o object) time(lead string, value time.Time) object {
	return append(value.AppendFormat(o.raw(lead).raw(`"`), time.RFC3339Nano), '"')
}

func (o object) list(lead string, values []string) object {
	o, separator := o.raw(lead).raw("["), ""
	for _, value := range values {
		o, separator = o.text(separator, value), ","
	}
	return o.raw("]")
}

func (o object) listIfAny(lead string, values []string) object {
	if len(values) == 0 {
		return o
	}
	return o.list(lead, values)
}

func (o object) entity(lead string, e Entity) object {
	if e == (Entity{}) {
		return o
	}
	return o.text(lead, e.Type).text(`,"id":`, e.ID).raw("}")
}

func (o object) header(h *Header) object {
	o = o.text(`,"audience":`, h.Audience).text(`,"emitter":{"id":`, h.Emitter.ID).text(`,"role":`, h.Emitter.Role).raw("}")
	if h.Sequence != 0 {
		o = strconv.AppendUint(o.raw(`,"sequence":`), h.Sequence, 10)
	}
	return o.text(`,"evaluation_id":`, h.EvaluationID)
}

var needsCare = func() (set [256]bool) {
	for c := range set {
		set[c] = c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&'
	}
	return set
}()

// appendString adds text as json.Marshal would spell it.
func appendString(to []byte, text string) []byte {
	for i := range len(text) {
		if needsCare[text[i]] {
			quoted, _ := json.Marshal(text) // a string always encodes
			return append(to, quoted...)
		}
	}
	return append(append(append(to, '"'), text...), '"')
}
