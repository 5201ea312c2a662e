package toolfilter

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/sse"
)

const (
	asJSON   = "application/json; charset=utf-8"
	asEvents = "text/event-stream"
	both     = `{"id":1.0,"result":{"tools":[{"name":"b"},{"name":"a","n":1e2}],"nextCursor":"c"}}`
	onlyA    = `{"id":1.0,"result":{"tools":[{"name":"a","n":1e2}],"nextCursor":"c"}}`
)

func filtered(contentType string, body io.Reader) (io.Reader, error) {
	r := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(body)}
	err := Response(r, func(name string) bool { return name == "a" })
	return r.Body, err
}

func TestResponse(t *testing.T) {
	for name, c := range map[string]struct {
		contentType, body, want string
		err                     error
	}{
		"JSON":          {asJSON, both, onlyA, nil},
		"batch":         {asJSON, " [" + both + ", " + both + "]", "[" + onlyA + "," + onlyA + "]", nil},
		"other result":  {asJSON, `{"result": {"content": {"tools": [1]}}}`, `{"result": {"content": {"tools": [1]}}}`, nil},
		"unclear names": {asJSON, `{"Result": {"TOOLS": [{"name":"a","Name":"b"}, {}, 1, {"name":2}] }}`, `{"Result": {"TOOLS": [] }}`, nil},
		"no body":       {"", "", "", nil},
		"events":        {asEvents, ": hi\n\nid: 1\ndata:\n\nevent: message\r\ndata:" + both + "\r\n\r\n", ": hi\n\nid: 1\ndata: \n\nevent: message\ndata: " + onlyA + "\n\n", nil},
		"data in lines": {asEvents, "\uFEFFdata: {\"result\":\rdata: {\"tools\":[{}]}}\r\r", "data: {\"result\":\ndata: {\"tools\":[]}}\n\n", nil},
		"cut event":     {asEvents, "data: " + both, "", nil},
		"repeated key":  {asJSON, `{"result":{},"result":{}}`, "", errMalformed},
		"bad event":     {asEvents, "data: {\n\n", "", errMalformed},
		"other type":    {"text/plain", both, "", errType},
		"large body":    {asJSON, strings.Repeat(" ", maxMessage+1), "", errTooLarge},
		"large event":   {asEvents, strings.Repeat("data: "+strings.Repeat(" ", 1<<20)+"\n", 17), "", sse.ErrTooLarge},
	} {
		var got []byte
		body, err := filtered(c.contentType, strings.NewReader(c.body))
		if err == nil {
			got, err = io.ReadAll(body)
		}
		if string(got) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestEventsPassBeforeTheStreamEnds(t *testing.T) {
	source, server := io.Pipe()
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.WriteString(server, "data: "+both+"\n\n") }()
	body, err := filtered(asEvents, source)
	if err != nil {
		t.Fatal(err)
	}
	const want = "data: " + onlyA + "\n\n"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}
