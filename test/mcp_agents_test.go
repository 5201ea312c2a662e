package test

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Each coding agent has a command that connects to its servers and needs no model.
func TestMCPWithCodingAgents(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"claude":   {"claude mcp add --transport http docs $MCP_URL; claude mcp list", "Connected"},
		"gemini":   {"gemini mcp add --scope user --transport http docs $MCP_URL; GEMINI_CLI_TRUST_WORKSPACE=true gemini mcp list", "Connected"},
		"opencode": {`echo '{"mcp": {"docs": {"type": "remote", "url": "'$MCP_URL'"}}}' > opencode.json; opencode mcp list`, "connected"},
		"codex": {`codex mcp add docs --url $MCP_URL; mkfifo answered
			{ echo '{"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}'
			  echo '{"method": "initialized"}'; echo '{"id": 2, "method": "mcpServerStatus/list", "params": {}}'; cat answered
			} | codex app-server | { grep -m1 '"id":2'; : > answered; }`, "search_docs"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.useTools("agents")
			w.needSandbox("node")
			// Claude Code speaks the revision without sessions, and the others older ones.
			w.mockMCPWith(&mcp.StreamableHTTPOptions{Stateless: name == "claude"})
			out := w.expect(0, w.confine(modelsTainted+"on_violation: revoke\ngrants:"+mcpGrant, "sh", "-ec", c.script), c.want)
			initLacks(t, out.stdout+out.stderr, "send_mail", "parameter_violation")
		})
	}
}
