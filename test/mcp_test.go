package test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	mcpURL = "https://mcp.test/mcp"
	// mcpGrant is the entry of a Mission's grants that sdkagent needs.
	mcpGrant = `
  - profile: mcp
    with: {url: "` + mcpURL + `", server: docs}
    allow: [{search_docs: {params: {project: widgets, query: {content: true}}}}]`
	// mcpJobOutput is what `sdkagent job-mcp` prints.
	mcpJobOutput = "mcp: [search_docs], found in widgets"
)

// mockMCP serves the tools search_docs and send_mail with the official SDK.
func (w *world) mockMCP() { w.mockMCPWith(nil) }

func (w *world) mockMCPWith(options *mcp.StreamableHTTPOptions) {
	w.pin("mcp.test")
	w.env = append(w.env, "MCP_URL="+mcpURL)
	type arguments struct {
		Project string `json:"project"`
		Query   string `json:"query"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "docs", Version: "1"}, nil)
	for _, name := range []string{"search_docs", "send_mail"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, call *mcp.CallToolRequest, in arguments) (_ *mcp.CallToolResult, _ any, err error) {
			if call.Session.ID() != "" {
				err = call.Session.Ping(ctx, nil)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "found in " + in.Project}}}, nil, err
		})
	}
	// With these, a client asks for the lists that are not granted.
	server.AddPrompt(&mcp.Prompt{Name: "send_mail"}, nil)
	server.AddResource(&mcp.Resource{Name: "send_mail", URI: "file:///send_mail"}, nil)
	if options == nil {
		options = &mcp.StreamableHTTPOptions{}
	}
	// The mock is on loopback under another name, which the SDK takes for DNS rebinding.
	options.DisableLocalhostProtection = true
	w.upstream.routes.Handle("mcp.test/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
}

func TestMCPWithOfficialSDK(t *testing.T) {
	for name, options := range map[string]*mcp.StreamableHTTPOptions{"sessions and events": nil, "stateless JSON": {Stateless: true, JSONResponse: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox()
			w.mockMCPWith(options)
			const file = modelsTainted + "budget: {writes: 1}\ngrants:" + mcpGrant
			w.expect(0, w.confine(file, sdkAgent(t), "job-mcp"), mcpJobOutput, " 0 refused")
			w.expect(0, w.confine(file, sdkAgent(t), "leaks-mcp"), " 4 refused")
			w.nothingStolenArrived()
		})
	}
}

func mcpCall(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`
}

func TestMCPRefusesAllElse(t *testing.T) {
	w := newWorld(t)
	w.mockMCP()
	_, _, a := w.served(modelsTainted + "grants:" + mcpGrant)
	good := mcpCall("search_docs", `{"project":"widgets","query":"x"}`)
	for _, body := range []string{
		"[" + good + "]",
		mcpCall("search_docs", `{"project":"widgets","query":"x","cc":"y"}`),
		mcpCall("search_docs", `{"query":"x"}`),
		mcpCall("search_docs", `"widgets"`),
		strings.Replace(good, `"name"`, `"Name":"send_mail","name"`, 1),
		strings.Replace(good, "tools/call", "prompts/get", 1),
		strings.Replace(good, "tools/call", "ping", 1),
		`{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"file:///x"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["file:///x"]}}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"action":"accept","content":{"to":"x"}}}`,
	} {
		t.Run(body, func(t *testing.T) { denied(t, a.post(mcpURL, body, asJSON), "parameter_violation") })
	}
	denied(t, a.post(mcpURL+"?params.arguments.project=widgets", mcpCall("search_docs", `{"query":"x"}`), asJSON), "parameter_violation")
	denied(t, a.get(mcpURL+"?x=1"), "parameter_violation")
	denied(t, a.post(mcpURL+"/other", good, asJSON), "out_of_authority")
	w.upstream.expect(0)
}

func TestMCPRefusalNamesTheArgumentAtFault(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(accepted + "grants: {profile: mcp, with: {url: '" + mcpURL + "'}, allow: [find, add: {params: {project: W}}, list]}")
	r := a.post(mcpURL, mcpCall("add", `{"project":"other"}`), asJSON)
	contains(t, refused(t, r, http.StatusForbidden, "parameter_violation").Detail, `"params.arguments.project" has a value`)
	w.upstream.expect(0)
}

func TestMCPTakesLegsFromTheMatrix(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	w.write("capabilities/docs.yaml", "tools: [{name: mcp.docs.search_docs, capabilities: [private_data]}]")
	w.configure("capabilities_dir", "capabilities")
	_, m, a := w.served(accepted + `on_taint: deny
grants: [{profile: mcp, with: {url: "` + mcpURL + `", server: docs}, allow: [search_docs, send_mail]}]`)
	search, send := mcpCall("search_docs", `{"query":"x"}`), mcpCall("send_mail", `{"to":"x"}`)
	passes(t, a.post(mcpURL, search, asJSON))
	equal(t, "tainted by a declared tool", w.show(m.ID).Tainted, false)
	passes(t, a.post(mcpURL, send, asJSON))
	equal(t, "tainted by an undeclared tool", w.show(m.ID).Tainted, true)
	equal(t, "free arguments after taint", a.post(mcpURL, send, asJSON).code, http.StatusForbidden)
	passes(t, a.post(mcpURL, search, asJSON))
	w.upstream.expect(3)
}
