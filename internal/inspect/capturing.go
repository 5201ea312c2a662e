package inspect

import (
	"bytes"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/sse"
	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/mission"
)

// maxCapturedDocument bounds a JSON response, or an event, that values are taken from.
const maxCapturedDocument = 16 << 20

// Captured sums up what one response added to the family's captured values.
type Captured struct {
	Values int64
	// Fault says why some were not kept. The response is passed on all the same, since a write has taken effect.
	Fault string
}

// capturing keeps values from a successful response, before the agent gets the part that has them.
type capturing struct{}

func (capturing) Name() string { return "capture" }

func (capturing) Reads(g *mission.Grant) Part {
	return when(g.Capture != nil, RequestHead|ResponseHead) | when(slices.ContainsFunc(g.Capture, isOfBody), ResponseBody)
}

func isOfBody(c mission.Capture) bool { return c.Header == "" }

func (capturing) Request(r *Request) error {
	if r.Root && !r.IsWrite() {
		r.Header = unconditional(r.Header)
	}
	return nil
}

// unconditional keeps a service from answering "not modified", which leaves an inspector nothing to read.
func unconditional(header map[string][]string) map[string][]string {
	header = maps.Clone(header)
	delete(header, "If-None-Match")
	delete(header, "If-Modified-Since")
	return header
}

func (capturing) Response(r *Response) error {
	// With a range the agent could cut an inner object out of a document, and pass it for the whole.
	if r.To.Captures == nil || r.StatusCode/100 != 2 || r.StatusCode == http.StatusPartialContent {
		return nil
	}
	r.Captured = &Captured{}
	k := &keeper{response: r, result: r.Captured}
	for _, c := range r.To.Captures {
		if isOfBody(c) {
			k.ofBody = append(k.ofBody, c)
		}
		for _, value := range r.Header[c.Header] {
			if text, ok := (mission.Value{Kind: mission.Text, Text: value}).Captured(); ok {
				k.add(c, text)
			}
		}
	}
	if err := k.keep(); err != nil || k.ofBody == nil {
		return err
	}
	switch mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); { // an unknown type has no values
	case mediaType == "text/event-stream":
		counted, release := r.Gateway.CountMemory(r.Body)
		r.Body, r.ContentLength = sse.Filter(counted, maxCapturedDocument, func(data []byte) ([]byte, error) {
			defer release()
			return data, k.keepDocument(data)
		}), -1
		r.Header.Del("Content-Length")
	case mediaType == "application/json" || strings.HasSuffix(mediaType, "+json"):
		return k.keepBody()
	case r.ContentLength != 0:
		r.Captured.Fault = "the response's Content-Type is not JSON"
	}
	return nil
}

// keeper gathers the values of one response.
type keeper struct {
	response *Response
	ofBody   []mission.Capture
	found    map[[2]string]capture.Value
	result   *Captured
}

func (k *keeper) add(c mission.Capture, text string) {
	if k.found == nil {
		k.found = map[[2]string]capture.Value{}
	}
	if key := [2]string{c.Source + c.Name, text}; len(k.found) <= capture.MaxValues && k.found[key].Digest == "" {
		k.found[key] = capture.NewValue(k.response.To.Family, k.response.To.Request.URL.Host, c, text)
	}
}

func (k *keeper) keepBody() error {
	r := k.response
	counted, _ := r.Gateway.CountMemory(r.Body)
	document, err := io.ReadAll(io.LimitReader(counted, maxCapturedDocument+1))
	if err != nil {
		return mission.Refuse(mission.ChannelFailure, "the upstream broke off in mid-response")
	}
	if r.Body = (readCloser{io.MultiReader(bytes.NewReader(document), r.Body), r.Body}); len(document) > maxCapturedDocument {
		k.result.Fault = "the response is longer than 16 MiB"
		return nil
	}
	return k.keepDocument(document)
}

func (k *keeper) keepDocument(document []byte) error {
	if len(bytes.TrimSpace(document)) == 0 {
		return nil
	}
	if err := capture.InJSON(document, k.ofBody, k.add); err != nil {
		k.found, k.result.Fault = nil, err.Error()
	}
	return k.keep()
}

func (k *keeper) keep() error {
	values := slices.Collect(maps.Values(k.found))
	if k.found = nil; values == nil {
		return nil
	}
	dropped, err := k.response.Gateway.Capture(values)
	if k.result.Values += int64(len(values) - dropped); dropped > 0 {
		k.result.Fault = "the Mission has captured 100,000 values, which is the limit"
	}
	return err
}
