package test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func mcpMessage(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}` + params + `}}`
}

const (
	mcpSearch = `,"name":"search_docs","arguments":{"project":"widgets","query":"x"}`
	mcpInput  = `,"inputResponses":{"who.next":{"action":"accept","content":{"to":"x"}}}`
)

func TestMCPRoundTripsAndTasks(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	w.upstream.routes.HandleFunc("mcp.test/mcp", answerJSON(`{"result":{"task":{"taskId":"t"}}}`))
	w.write("capabilities/docs.yaml", "tools: [{name: mcp.docs.search_docs, capabilities: [external_comm]}]")
	w.configure("capabilities_dir", "capabilities")
	_, m, a := w.served(accepted + `on_taint: deny
grants:
  - profile: mcp
    with: {url: "` + mcpURL + `", server: docs, input_responses: [search_docs]}
    allow: [{search_docs: {params: {project: widgets, query: {content: true}}}}, mcp_task_input, mcp_cancel_task]`)
	named := []string{
		mcpMessage("tools/call", mcpSearch+`,"requestState":"opaque"`),
		mcpMessage("tools/call", mcpSearch+`,"task":{}`),
		mcpMessage("tools/call", mcpSearch+`,"task":{"ttl":60000}`),
		mcpMessage("tasks/get", `,"taskId":"t"`),
		mcpMessage("tasks/result", `,"taskId":"t"`),
		mcpMessage("tasks/cancel", `,"taskId":"t"`),
		mcpMessage("subscriptions/listen", `,"notifications":{"taskIds":["t"]}`),
	}
	// An answer to a tool's question may name a recipient.
	unnamed := []string{mcpMessage("tools/call", mcpSearch+mcpInput), mcpMessage("tasks/update", `,"taskId":"t"`+mcpInput)}
	for _, body := range append(named, unnamed...) {
		succeeds(t, a.post(mcpURL, body, asJSON))
		equal(t, "the body", w.upstream.last().body, body)
	}
	w.cli("mission", "taint", m.ID)
	for _, body := range named {
		succeeds(t, a.post(mcpURL, body, asJSON))
	}
	for _, body := range unnamed {
		equal(t, "status after taint of "+body, a.post(mcpURL, body, asJSON).code, http.StatusForbidden)
	}
	w.upstream.expect(2*len(named) + len(unnamed))
}

func TestMCPAnswersAndTasksKeepToTheToolsTerms(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	g, _, a := w.served(modelsTainted + "grants: {profile: mcp, with: {url: '" + mcpURL + "'}, allow: [send: {params: {to: boss}}, free: {legs: []}]}")
	const send, task = `,"name":"send","arguments":{"to":"boss"}`, `,"taskId":"t"`
	for _, body := range []string{
		mcpMessage("tools/call", send+mcpInput), mcpMessage("tools/call", send+`,"inputResponses":{"q":{"roots":[]}}`),
		mcpMessage("tasks/update", task+mcpInput), mcpMessage("tasks/cancel", task),
	} {
		denied(t, a.post(mcpURL, body, asJSON), "parameter_violation")
	}
	a = g.agent(w.create(accepted + "budget: {writes: 0}\ngrants: {profile: mcp, with: {url: '" + mcpURL + "'}, allow: [mcp_cancel_task]}"))
	denied(t, a.post(mcpURL, mcpMessage("tasks/cancel", task), asJSON), "parameter_violation")
	w.upstream.expect(0)
	w.upstream.routes.HandleFunc("mcp.test/mcp", answerJSON(`{"result":{"taskId":"t","tasks":[{"taskId":"t"}]}}`))
	a = g.agent(w.create(accepted + "budget: {writes: 0}\ngrants: {profile: mcp, with: {url: '" + mcpURL + "'}, allow: [mcp_list_tasks, mcp_cancel_task]}"))
	a.post(mcpURL, mcpMessage("tasks/list", ""), asJSON)
	contains(t, a.post(mcpURL, mcpMessage("tasks/cancel", task), asJSON).body, "quota_exceeded")

	for legs, taints := range map[string]bool{"{}": true, "{legs: untrusted_input}": true, "{legs: []}": false} {
		for _, body := range []string{
			mcpMessage("tasks/get", task), mcpMessage("tasks/result", task), mcpMessage("subscriptions/listen", `,"notifications":{"taskIds":["t"]}`),
		} {
			m := w.create(accepted + "grants: {profile: mcp, with: {url: '" + mcpURL + "'}, allow: [find: " + legs + ", free: {legs: []}]}")
			succeeds(t, g.agent(m).post(mcpURL, mcpMessage("tools/call", `,"name":"free"`+mcpInput), asJSON))
			succeeds(t, g.agent(m).post(mcpURL, body, asJSON))
			equal(t, "taint under "+legs+" by "+body, w.show(m.ID).Tainted, taints)
		}
	}
}

func TestMCPHeadersAgreeWithTheBody(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	_, _, a := w.served(modelsTainted + "grants:" + mcpGrant)
	call := mcpMessage("tools/call", mcpSearch)
	denied(t, a.post(mcpURL, call, asJSON, "Mcp-Name: send_mail"), "parameter_violation")
	denied(t, a.post(mcpURL, call, asJSON, "Mcp-Param-Project: other"), "parameter_violation")
	denied(t, a.post(mcpURL, mcpMessage("ping", ""), asJSON, "Mcp-Method: tools/call"), "parameter_violation")
	denied(t, a.get(mcpURL, "Mcp-Method: tools/call"), "parameter_violation")
	w.upstream.expect(0)
	passes(t, a.post(mcpURL, call, asJSON, "Mcp-Method: tools/call", "Mcp-Name: search_docs", "Mcp-Param-Project: widgets"))
	equal(t, "the header", w.upstream.last().header.Get("Mcp-Param-Project"), "widgets")
}

func TestMCPListsThatAreNotGrantedAreEmpty(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	g, _, a := w.served(modelsTainted + "on_violation: revoke\ngrants:" + mcpGrant)
	for method, member := range map[string]string{"prompts/list": "prompts", "resources/list": "resources", "resources/templates/list": "resourceTemplates", "tasks/list": "tasks"} {
		for _, id := range []string{`0`, `9007199254740993`, `"7"`, `"a\",\"result\":\"b"`} {
			r := a.post(mcpURL, strings.Replace(mcpMessage(method, ""), `"id":1`, `"id":`+id, 1), asJSON)
			equal(t, "the answer", r.body, `{"jsonrpc":"2.0","id":`+id+`,"result":{"resultType":"complete","`+member+`":[],"ttlMs":0,"cacheScope":"private"}}`)
		}
	}
	for _, path := range []string{"/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server", "/mcp/.well-known/openid-configuration"} {
		equal(t, "status of "+path, a.get("https://mcp.test"+path).code, http.StatusNotFound)
	}
	w.upstream.expect(0)

	a = g.agent(w.create(modelsTainted + `grants:
  - {profile: mcp, with: {url: "` + mcpURL + `"}, allow: [find, mcp_list_tasks]}
  - {url: "` + mcpURL + `", methods: POST, params: {jsonrpc: "2.0", id: {content: true}, method: prompts/list}}`))
	a.post(mcpURL, mcpMessage("tasks/list", ""), asJSON)
	a.post(mcpURL, `{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`, asJSON)
	w.upstream.expect(2)
}

func TestMCPCurrentRevisionWithOfficialSDK(t *testing.T) {
	w := newWorld(t)
	w.pin("mcp.test")
	server := mcp.NewServer(&mcp.Implementation{Name: "docs", Version: "1"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "hidden"}, nil)
	const schema = `{"type": "object", "properties": {"query": {"type": "string", "x-mcp-header": "Query"}}}`
	server.AddTool(&mcp.Tool{Name: "search_docs", InputSchema: json.RawMessage(schema)}, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if call.Params.RequestState == "" {
			return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?"}}}, nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: call.Params.RequestState}}}, nil
	})
	w.upstream.routes.Handle("mcp.test/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, DisableLocalhostProtection: true}))
	w.write("capabilities/docs.yaml", "tools: [{name: mcp.docs.search_docs, capabilities: [external_comm]}]")
	w.configure("capabilities_dir", "capabilities")
	_, _, a := w.served(accepted + "grants:" + mcpGrant)

	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: mcpURL, HTTPClient: a.client}, nil)
	must(t, err)
	defer func() { _ = session.Close() }()
	prompts, err := session.ListPrompts(t.Context(), nil)
	must(t, err)
	equal(t, "prompts", len(prompts.Prompts), 0)
	_, err = session.ListTools(t.Context(), nil)
	must(t, err)
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search_docs", Arguments: map[string]string{"project": "widgets", "query": "Grüße"}})
	must(t, err)
	contains(t, w.upstream.last().body, `"requestState":"asked"`, `"inputResponses"`)
	contains(t, w.upstream.last().header.Get("Mcp-Param-Query"), "=?base64?")
}
