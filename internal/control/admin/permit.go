package admin

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	maxPermitBodyBytes = 32 << 20
	// maxPermitRequestBytes has room for such a body in base64.
	maxPermitRequestBytes = 48 << 20
)

// permitRequest describes the request that the agent will send.
type permitRequest struct {
	Method     string              `json:"method,omitempty"`
	URL        string              `json:"url"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Body       string              `json:"body,omitempty"`
	BodyBase64 []byte              `json:"body_base64,omitempty"`
}

// Permit is a permit to present.
type Permit struct {
	Permit string `json:"permit"`
}

func (s *server) issuePermit(c *call) error {
	if s.Gateway == nil {
		return NewProblem(http.StatusNotImplemented, "no_gateway", "no gateway serves here; ask one that does, or run `egress-pep permit issue`")
	}
	asked, err := readJSON[permitRequest](c, maxPermitRequestBytes)
	if err != nil {
		return err
	}
	request, err := asked.build()
	if err != nil {
		return err
	}
	record, err := s.Authority.Mission(c.request.Context(), c.id)
	if err != nil {
		return err
	}
	permit, err := s.Gateway.IssuePermit(c.request.Context(), record.ID, request)
	return answer(c, Permit{permit}, err)
}

func (p permitRequest) build() (*http.Request, error) {
	var body io.Reader
	switch content := append([]byte(p.Body), p.BodyBase64...); {
	case p.Body != "" && len(p.BodyBase64) > 0:
		return nil, badRequest("body and body_base64 are both given; keep one")
	case len(content) > maxPermitBodyBytes:
		return nil, permitBodyTooLarge()
	case len(content) > 0:
		body = bytes.NewReader(content)
	}
	return NewRequest(p.Method, p.URL, p.Headers, body)
}

func permitBodyTooLarge() error {
	return NewProblem(http.StatusRequestEntityTooLarge, reasonTooLarge,
		"the request's body is larger than %d MiB; run `egress-pep permit issue` on the gateway's machine", maxPermitBodyBytes>>20)
}

// NewRequest builds a request that is described and not sent. The method may be
// WEBSOCKET, or empty for the usual one. body is nil if there is none.
func NewRequest(method, url string, headers map[string][]string, body io.Reader) (*http.Request, error) {
	usual := http.MethodGet
	if body != nil {
		usual = http.MethodPost
	}
	url, _, _ = strings.Cut(url, "#")
	request, err := http.NewRequest(strings.ToUpper(cmp.Or(method, usual)), url, body)
	if err != nil || !request.URL.IsAbs() {
		return nil, badRequest("the method or URL is not valid; write the URL whole, as https://host/path")
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		for _, value := range headers[name] {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, badRequest("the header %s has a character that HTTP does not allow; remove it", safetext.Quote(name))
			}
			request.Header.Add(name, value)
		}
	}
	if request.Method == "WEBSOCKET" {
		request.Method = http.MethodGet
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", "websocket")
		request.Header.Set("Sec-WebSocket-Version", "13")
		// The key is not part of what is judged, so any will do.
		request.Header.Set("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	}
	return request, nil
}
