package mission

import (
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const (
	maxReplyBytes   = 64 << 10
	maxRefusalForms = 32
	anyConstraint   = "*"
)

// Answer is a response that the gateway gives in the service's place.
type Answer struct {
	Status      int    `json:"status"`
	ContentType string `json:"content_type"`
	Body        string `json:"body"`
	// JSONRPCResult stands in place of Body, for an answer that needs the request's id.
	JSONRPCResult string `json:"jsonrpc_result,omitempty"`
}

// To returns the answer with the body for a JSON-RPC request that has these parameters.
func (a Answer) To(params []Param) *Answer {
	id := []byte("null")
	for _, param := range params {
		switch {
		case param.Name != "id":
		case param.Value.Kind == Number:
			id = []byte(param.Value.Text)
		case param.Value.Kind == String:
			id, _ = json.Marshal(param.Value.Text) // a string always encodes
		}
	}
	a.Body = `{"jsonrpc":"2.0","id":` + string(id) + `,"result":` + a.JSONRPCResult + `}`
	return &a
}

// RefusalForm is how a profile has some refusals presented. It never turns one into a permit.
type RefusalForm struct {
	// At is a constraint, which also matches those nested under it, or "*" for all.
	At string `json:"at"`
	// Status is 0 to keep the refusal's own.
	Status int `json:"status,omitempty"`
	// Body is a JSON object, whose members join those of the problem document.
	Body string `json:"body,omitempty"`
	// Expected marks what an honest client tries before it falls back, so on_violation does not apply.
	Expected bool `json:"expected,omitempty"`
}

func readAnswer(n yamlfile.Node) (*Answer, error) {
	a := &Answer{Status: http.StatusOK, ContentType: "application/json"}
	err := n.Decode(yamlfile.Fields{
		"status":         yamlfile.Into(&a.Status, readStatus),
		"content_type":   yamlfile.Into(&a.ContentType, yamlfile.Parsed(parseContentType)),
		"body":           yamlfile.Into(&a.Body, yamlfile.Parsed(parseReplyBody)),
		"jsonrpc_result": yamlfile.Into(&a.JSONRPCResult, yamlfile.Parsed(parseReplyBody)),
	})
	if err == nil && a.JSONRPCResult != "" && (a.Body != "" || !json.Valid([]byte(a.JSONRPCResult))) {
		return nil, n.Fail("jsonrpc_result is not JSON, or comes with a body", "give it alone, in single quotes")
	}
	if err == nil && a.Status == http.StatusNoContent && a.Body+a.JSONRPCResult != "" {
		return nil, n.Fail("a response with the status 204 has no body", "remove body, or use 200")
	}
	return a, err
}

// readStatus leaves out redirects, which need a Location, and 407, which is the proxy's own.
func readStatus(n yamlfile.Node) (int, error) {
	status, err := n.Count()
	if class := status / 100; err == nil && ((class != 2 && class != 4 && class != 5) || status == http.StatusProxyAuthRequired) {
		return 0, n.Fail("the gateway cannot give this status", "use one from 200 to 299 or from 400 to 599, other than 407")
	}
	return int(status), err
}

func parseContentType(text string) (string, error) {
	kind, attributes, err := mime.ParseMediaType(text)
	if err != nil || !strings.Contains(kind, "/") {
		return "", errors.New("not a media type; write one such as application/json")
	}
	return mime.FormatMediaType(kind, attributes), nil
}

func parseReplyBody(text string) (string, error) {
	if len(text) > maxReplyBytes {
		return "", errors.New("the body is longer than 64 KiB; shorten it")
	}
	return text, nil
}

func readRefusalForm(n yamlfile.Node) (form RefusalForm, err error) {
	err = n.Decode(yamlfile.Fields{
		"at":       yamlfile.Into(&form.At, yamlfile.Parsed(parseName)),
		"status":   yamlfile.Into(&form.Status, readStatus),
		"body":     yamlfile.Into(&form.Body, yamlfile.Parsed(parseReplyBody)),
		"expected": yamlfile.Into(&form.Expected, yamlfile.Node.Bool),
	})
	var members map[string]json.RawMessage
	switch {
	case err != nil:
	case form.Status != 0 && form.Status < http.StatusBadRequest:
		err = n.Fail("a refusal cannot look like a success", "use a status from 400 to 599, or give the grant an answer")
	case form.Body != "" && (json.Unmarshal([]byte(form.Body), &members) != nil || members == nil):
		err = n.Fail("the body is not a JSON object", `write one in single quotes, such as '{"error": {"message": "{detail}"}}'`)
	}
	return form, err
}

func (o *Operation) readRefusals(n yamlfile.Node) error {
	if err := yamlfile.ListInto(&o.Refusals, readRefusalForm)(n); err != nil {
		return err
	}
	switch {
	case len(o.Refusals) > maxRefusalForms:
		return n.Fail("more than 32 entries", "list fewer")
	case len(o.Refusals) > 1 && slices.ContainsFunc(o.Refusals, func(f RefusalForm) bool { return f.At == "" }):
		return n.Fail("an entry without at refuses the whole endpoint, so no other applies", "give each entry an at, or keep that one alone")
	}
	return nil
}

// refusesAll reports a profile's entry that grants nothing, and only says how to
// present the refusal of its endpoint.
func (o *Operation) refusesAll() bool { return len(o.Refusals) == 1 && o.Refusals[0].At == "" }

// Present returns the refusal in the first of the profile's forms that is for its constraint.
func (o *Operation) Present(refusal *Refusal) *Refusal {
	for i, form := range o.Refusals {
		if form.At == anyConstraint || form.At == refusal.Constraint || strings.HasPrefix(refusal.Constraint, form.At+".") {
			// Some refusals are shared between requests.
			presented := *refusal
			presented.Form = &o.Refusals[i]
			return &presented
		}
	}
	return refusal
}

// uncovered is the refusal of a request that no grant covers.
func (s *Spec) uncovered(method string, u URL, refusal *Refusal) *Refusal {
	for _, entry := range s.refusing {
		if entry.covers(method, u, literal) {
			return entry.Operation.Present(refusal)
		}
	}
	return refusal
}
