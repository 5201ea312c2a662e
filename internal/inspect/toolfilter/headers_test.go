package toolfilter

import (
	"net/http"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
)

const sampleCall = `{"method": "tools/call", "params": {"name": "find", "taskId": "t",
	"arguments": {"region": "west", "query": "Grüße", "page": {"size": 20}, "tags": ["x"]}}}`

func agrees(t *testing.T, body string, header http.Header) bool {
	t.Helper()
	parsed, err := params.Parse("", map[string][]string{"Content-Type": {"application/json"}}, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return CheckHeaders(header, parsed) == nil
}

func TestHeadersMustAgreeWithTheBody(t *testing.T) {
	for _, c := range []struct {
		body, name, values string
		want               bool
	}{
		{sampleCall, "Mcp-Method", "tools/call", true},
		{sampleCall, "Mcp-Method", "ping", false},
		{sampleCall, "Mcp-Name", "find", true},
		{sampleCall, "Mcp-Name", "=?base64?ZmluZA==?=", true},
		{sampleCall, "Mcp-Name", "find send", false},
		{sampleCall, "Mcp-Name", "t", false},
		{sampleCall, "Mcp_name", "send", false},
		{sampleCall, "Mcp-Param-Region", "west", true},
		{sampleCall, "Mcp-Param-Region", "20", false},
		{sampleCall, "Mcp-Param-Limit", "20", true},
		{sampleCall, "Mcp-Param-Query", "=?base64?R3LDvMOfZQ==?=", true},
		{sampleCall, "Mcp-Param-Tenant", "x", false},
		{sampleCall, "Mcp-Session-Id", "any", true},
		{`{"method": "tasks/get", "params": {"taskId": "t"}}`, "Mcp-Name", "t", true},
		{`{"method": "resources/read", "params": {"uri": "file:///a"}}`, "Mcp-Name", "file:///a", true},
		{`{"method": "ping"}`, "Mcp-Name", "send", false},
		{`{"result": {}}`, "Mcp-Method", "tools/call", false},
	} {
		if got := agrees(t, c.body, http.Header{c.name: strings.Fields(c.values)}); got != c.want {
			t.Errorf("%s: %s on %s: got %v", c.name, c.values, c.body, got)
		}
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add("=?base64?ZmluZA==?=")
	f.Add("=?base64?=")
	f.Fuzz(func(t *testing.T, value string) {
		// No header holds a line break, which base64 would skip.
		honest := value == "find" || value == "=?base64?ZmluZA==?=" || strings.ContainsAny(value, "\r\n")
		if agrees(t, sampleCall, http.Header{"Mcp-Name": {value}}) && !honest {
			t.Errorf("%q passed for the tool's name", value)
		}
	})
}
