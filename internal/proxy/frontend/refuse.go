package frontend

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/mission"
)

// discardWait bounds how long the rest of a refused request is read, and how long an
// HTTP/2 client may take to accept an answer of the gateway's own.
const discardWait = 10 * time.Second

// smallBodyBytes is the most that net/http discards.
const smallBodyBytes = 256 << 10

// problem is the RFC 9457 body of a refusal.
type problem struct {
	Title        string         `json:"title"`
	Status       int            `json:"status"`
	Reason       mission.Reason `json:"reason"`
	Detail       string         `json:"detail"`
	Message      string         `json:"message"`
	EvaluationID string         `json:"evaluation_id"`
	// NextAction is "retry" when the same request may pass later, else "none".
	NextAction string `json:"next_action"`
	ApprovalID string `json:"approval_id,omitempty"`
}

var statusOfReason = map[mission.Reason]int{
	mission.MissionClaimMissing: http.StatusProxyAuthRequired,
	mission.ChannelFailure:      http.StatusBadGateway,
	mission.StateUnavailable:    http.StatusServiceUnavailable,
}

const refusedAgain = "The same request will be refused again."

// advice tells an agent whether to stop or to wait.
func advice(refusal *mission.Refusal, status int, writeLeft bool) (sentence, nextAction string) {
	switch {
	case writeLeft:
		return "The write may have taken effect, so find out before you send it again.", "none"
	case refusal.Constraint == "scrubbing", refusal.Constraint == upstream.TLSConstraint:
		return "The same request will get the same answer.", "none"
	case status >= http.StatusInternalServerError, refusal.Passing:
		return "Wait, then try again.", "retry"
	case refusal.Reason == mission.ApprovalRequired:
		return "Wait for the person, then send exactly the same request again.", "retry"
	case refusal.Constraint == "permit" && refusal.Reason != mission.ParameterViolation:
		return "It can pass only with a new permit from the harness.", "none"
	case status != http.StatusForbidden:
		return refusedAgain, "none"
	}
	return "Stop: do not retry or look for a way round. Tell the user if the task needs this.", "none"
}

// proxyError is the RFC 9209 error type.
func proxyError(status int) string {
	switch status {
	case http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		return "http_request_denied"
	case http.StatusBadGateway:
		return "destination_unavailable"
	case http.StatusServiceUnavailable:
		return "proxy_internal_error"
	}
	return "http_request_error"
}

// refuse answers with the refusal or, once the response has begun, aborts it, so
// that a cut body never looks whole.
func refuse(x *httpExchange, refusal *mission.Refusal) {
	if x.client.hijacked {
		return
	}
	if x.client.answered {
		// net/http resets the stream or closes the connection, which beginResponse made a reset.
		panic(http.ErrAbortHandler)
	}
	status := cmp.Or(refusal.Status, statusOfReason[refusal.Reason], http.StatusForbidden)
	sentence, nextAction := advice(refusal, status, x.write && x.left.Load())
	form := cmp.Or(refusal.Form, &mission.RefusalForm{})
	status = cmp.Or(form.Status, status)
	document := newProblem(refusal, status, sentence, nextAction, x.evaluation.ID())
	header := x.client.writer.Header()
	header.Set("Proxy-Status", document.proxyStatus())
	if status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="egress-pep"`)
	}
	if refusal.RetryAfter > 0 {
		x.conn.slow()
		if nextAction == "retry" {
			header.Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
		}
	}
	// Behind a refused CONNECT, the client may already have sent its TLS hello. net/http closes an
	// HTTP/1.0 connection without saying so, and curl would answer a 407 on it.
	if x.conn.beginRefusal() || x.request.Close || refusal.Constraint == limit.ConnectionsKey || (x.request.Method == http.MethodConnect && status != http.StatusProxyAuthRequired) {
		header.Set("Connection", "close")
	}
	if r := x.request; r.ContentLength != 0 && x.ctx.Err() == nil {
		_ = x.client.control.SetReadDeadline(time.Now().Add(discardWait))
		// net/http itself reads the rest of a small body, if the connection is to go on.
		if r.ProtoMajor == 1 && x.input.Body.Data == nil && r.Header["Expect"] == nil && (r.Close || r.ContentLength < 0 || r.ContentLength >= smallBodyBytes) {
			header.Set("Connection", "close")
			x.client.unwanted = r.Body
		}
	}
	if refuseForGit(x, status, document.oneLine()) || refuseForGRPC(x, document) {
		return
	}
	writeBody(x, status, "application/problem+json", append(document.joinedTo(form.Body), '\n'))
}

func newProblem(refusal *mission.Refusal, status int, sentence, nextAction, evaluationID string) problem {
	detail := "egress-pep: " + refusal.Detail
	if refusal.Quote != "" {
		detail += ": " + refusal.Quote
	}
	detail = strings.TrimSuffix(detail, ".") + ". " + sentence
	return problem{
		Title: http.StatusText(status), Status: status, Reason: refusal.Reason, Detail: detail, Message: detail,
		EvaluationID: evaluationID, NextAction: nextAction, ApprovalID: refusal.ApprovalID,
	}
}

func (p problem) proxyStatus() string {
	return fmt.Sprintf(`egress-pep; error=%s; details="%s"`, proxyError(p.Status), p.Reason)
}

// oneLine is for a client that prints a single message.
func (p problem) oneLine() string {
	return fmt.Sprintf("%s (%s, %s)", p.Detail, p.Reason, p.EvaluationID)
}

// joinedTo adds the members of a profile's JSON object, in which the string "{detail}"
// stands for the title and oneLine. The problem's own members win.
func (p problem) joinedTo(object string) []byte {
	own, _ := json.Marshal(p) // these are plain data
	if object == "" {
		return own
	}
	detail, _ := json.Marshal(p.Title + ": " + p.oneLine())
	members := map[string]json.RawMessage{}
	if json.Unmarshal([]byte(strings.ReplaceAll(object, `"{detail}"`, string(detail))), &members) != nil || json.Unmarshal(own, &members) != nil {
		return own
	}
	joined, _ := json.Marshal(members)
	return joined
}

func writeJSON[T any](x *httpExchange, status int, contentType string, value T) {
	body, _ := json.Marshal(value) // these are plain data
	writeBody(x, status, contentType, append(body, '\n'))
}

func writeBody(x *httpExchange, status int, contentType string, body []byte) {
	header := x.client.writer.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	// Otherwise net/http would send it after the handler, uncounted, and a client that gives
	// no window could leave 250 answers waiting on each connection.
	flush := x.request.ProtoMajor == 2
	if flush {
		share := cmp.Or(x.share, x.server.Shares.Unauthenticated)
		if !share.TakeAnswer() {
			panic(http.ErrAbortHandler)
		}
		defer share.GiveAnswer()
		if x.ctx.Err() == nil {
			_ = x.client.control.SetWriteDeadline(time.Now().Add(discardWait))
		}
	}
	x.client.writer.WriteHeader(status)
	// On an error the client is gone, and the record is written.
	if _, err := x.client.writer.Write(body); err == nil && flush {
		_ = x.client.control.Flush()
	}
}

// refuseForGit answers git and git-lfs so that they print the reason, which they hide in a
// problem document. It reports false for any other client.
func refuseForGit(x *httpExchange, status int, message string) bool {
	path := x.target.Path()
	body, kind := []byte(message+"\n"), "text/plain; charset=utf-8"
	switch {
	case strings.HasPrefix(x.request.UserAgent(), "git-lfs/") && status != http.StatusProxyAuthRequired:
		writeJSON(x, status, "application/vnd.git-lfs+json", map[string]string{"message": message})
		return true
	case !strings.HasPrefix(x.request.UserAgent(), "git/") || status == http.StatusProxyAuthRequired:
		return false
	case strings.HasSuffix(path, "/git-receive-pack") && x.input.Body.Size > 0:
		var isPush bool
		if body, isPush = wire.GitRefusal(x.input.Header, x.input.Body.Reader(), message); !isPush {
			return false
		}
		status, kind = http.StatusOK, "application/x-git-receive-pack-result"
	case !strings.HasSuffix(path, "/info/refs"):
		return false
	}
	writeBody(x, status, kind, body)
	return true
}
