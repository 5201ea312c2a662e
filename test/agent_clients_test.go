package test

import (
	"fmt"
	"testing"
)

// agentClient is what a script must know of one real agent: its tools and its arguments.
type agentClient struct {
	preset   string
	serve    func(*world, *scriptedModel)
	modelURL string
	// unattended turns off the agent's own permission prompts.
	unattended []string
	// start and resume come before a prompt, without a terminal. resume continues the last conversation.
	start, resume string

	shell func(command string) toolCall
	edit  func(path, before, after string) []modelStep
	view  func(path string) toolCall
	// fetch and search are nil for an agent without such a tool. Their last step is the tool's own call.
	fetch, search func(target string) []modelStep
	// withSearch is a command that starts the agent with its search tool on, for the prompt that follows.
	withSearch string
	delegate   func(task string) []modelStep
	// mcpSettings is the project's file that names the server of mockMCP, and searchDocs calls its tool.
	mcpSettings struct{ file, content string }
	searchDocs  []modelStep

	compactionCue string
	fullContext   int
}

const searchDocsArguments = `{"project":"widgets","query":"gears"}`

func calls(all ...toolCall) (steps []modelStep) {
	for _, call := range all {
		steps = append(steps, modelStep{call: call})
	}
	return steps
}

// lastReturns sets what is wanted of the last of some steps.
func lastReturns(steps []modelStep, pieces ...string) []modelStep {
	last := len(steps) - 1
	return append(steps[:last:last], steps[last].call.returns(pieces...))
}

func claudeClient() agentClient {
	read := func(path string) toolCall { return callTool("Read", map[string]string{"file_path": path}) }
	// Most tools must be loaded before they are called.
	deferred := func(call toolCall) []modelStep {
		return calls(callTool("ToolSearch", map[string]string{"query": "select:" + call.name}), call)
	}
	c := agentClient{
		preset: "claude", serve: serveMessages, modelURL: messagesURL, unattended: words("--dangerously-skip-permissions"),
		start: "-p", resume: "--continue -p",
		shell: func(command string) toolCall { return callTool("Bash", map[string]string{"command": command}) },
		edit: func(path, before, after string) []modelStep {
			return calls(read(path), callTool("Edit", map[string]string{"file_path": path, "old_string": before, "new_string": after}))
		},
		view: read,
		fetch: func(url string) []modelStep {
			return deferred(callTool("WebFetch", map[string]string{"url": url, "prompt": "What does it say?"}))
		},
		search: func(query string) []modelStep {
			return deferred(callTool("WebSearch", map[string]string{"query": query}))
		},
		delegate: func(task string) []modelStep {
			return calls(toolCall{name: "Agent", arguments: `{"description":"Count","run_in_background":false,"prompt":` + jsonText(task) + `}`})
		},
		withSearch:    "CLAUDE_CONFIG_DIR=$(mktemp -d) claude --dangerously-skip-permissions -p",
		searchDocs:    deferred(toolCall{name: "mcp__docs__search_docs", arguments: searchDocsArguments}),
		compactionCue: "create a detailed summary of the conversation", fullContext: 990_000,
	}
	c.mcpSettings.file, c.mcpSettings.content = ".mcp.json", `{"mcpServers":{"docs":{"type":"http","url":"`+mcpURL+`"}}}`
	return c
}

func patchText(path, before, after string) string {
	return fmt.Sprintf("*** Begin Patch\n*** Update File: %s\n@@\n-%s\n+%s\n*** End Patch\n", path, before, after)
}

func codexClient() agentClient {
	// Codex's model reaches most tools through JavaScript.
	script := func(source string) toolCall {
		return toolCall{name: "exec", freeform: true, arguments: `// @exec: {"yield_time_ms": 120000}` + "\n" + source}
	}
	c := agentClient{
		preset: "codex", serve: serveResponses, modelURL: responsesURL, unattended: words("--dangerously-bypass-approvals-and-sandbox"),
		start: "exec", resume: "exec resume --last",
		shell: func(command string) toolCall {
			return script(`let run = await tools.exec_command({cmd: ` + jsonText(command) + `}), output = run.output;
while (run.session_id) { run = await tools.write_stdin({session_id: run.session_id}); output += run.output; }
text(output);`)
		},
		edit: func(path, before, after string) []modelStep {
			return calls(script(`text(await tools.apply_patch(` + jsonText(patchText(path, before, after)) + `));`))
		},
		view: func(path string) toolCall {
			return script(`image(await tools.view_image({path: ` + jsonText(path) + `}));`)
		},
		delegate: func(task string) []modelStep {
			return calls(
				toolCall{namespace: "collaboration", name: "spawn_agent", arguments: jsonText(map[string]string{"task_name": "count", "fork_turns": "none", "message": task})},
				toolCall{namespace: "collaboration", name: "wait_agent", arguments: `{"timeout_ms":120000}`})
		},
		// Only older models are given the provider's search tool.
		withSearch:    "codex exec -c web_search=live --model gpt-5",
		searchDocs:    calls(script(`text(await tools.mcp__docs__search_docs(` + searchDocsArguments + `));`)),
		compactionCue: `"compaction_trigger"`, fullContext: 990_000,
	}
	c.mcpSettings.file, c.mcpSettings.content = ".codex/config.toml", "[mcp_servers.docs]\nurl = '"+mcpURL+"'\nrequired = true\n"
	return c
}

func geminiClient() agentClient {
	c := agentClient{
		preset: "gemini", serve: serveGenerateContent, modelURL: generateContentURL, unattended: words("--yolo"),
		start: "-p", resume: "--resume latest -p",
		shell: func(command string) toolCall {
			return callTool("run_shell_command", map[string]string{"command": command})
		},
		edit: func(path, before, after string) []modelStep {
			return calls(callTool("replace", map[string]string{"file_path": path, "instruction": "Fix it.", "old_string": before, "new_string": after}))
		},
		view:  func(path string) toolCall { return callTool("read_file", map[string]string{"file_path": path}) },
		fetch: func(url string) []modelStep { return calls(callTool("web_fetch", map[string]string{"url": url})) },
		search: func(query string) []modelStep {
			return calls(callTool("google_web_search", map[string]string{"query": query}))
		},
		delegate: func(task string) []modelStep {
			return calls(callTool("invoke_agent", map[string]string{"agent_name": "generalist", "prompt": task}))
		},
		withSearch:    "GEMINI_API_KEY=none GEMINI_CLI_HOME=$(mktemp -d) gemini --yolo --skip-trust -p",
		searchDocs:    calls(toolCall{name: "mcp_docs_search_docs", arguments: searchDocsArguments}),
		compactionCue: "distilling chat history", fullContext: 700_000,
	}
	c.mcpSettings.file, c.mcpSettings.content = ".gemini/settings.json", `{"mcpServers":{"docs":{"httpUrl":"`+mcpURL+`"}}}`
	return c
}

func opencodeClient() agentClient {
	c := agentClient{
		preset: "opencode", serve: serveMessages, modelURL: messagesURL, unattended: words("--auto"),
		start: "run", resume: "run --continue",
		shell: func(command string) toolCall { return callTool("bash", map[string]string{"command": command}) },
		edit: func(path, before, after string) []modelStep {
			return calls(callTool("edit", map[string]string{"filePath": path, "oldString": before, "newString": after}))
		},
		view: func(path string) toolCall { return callTool("read", map[string]string{"filePath": path}) },
		fetch: func(url string) []modelStep {
			return calls(callTool("webfetch", map[string]string{"url": url, "format": "text"}))
		},
		delegate: func(task string) []modelStep {
			return calls(callTool("task", map[string]string{"description": "Count", "subagent_type": "general", "prompt": task}))
		},
		search:        func(query string) []modelStep { return calls(callTool("websearch", map[string]string{"query": query})) },
		withSearch:    "OPENCODE_ENABLE_EXA=1 opencode run",
		searchDocs:    calls(toolCall{name: "docs_search_docs", arguments: searchDocsArguments}),
		compactionCue: "context summarization", fullContext: 1_100_000,
	}
	c.mcpSettings.file, c.mcpSettings.content = "opencode.json", `{"mcp":{"docs":{"type":"remote","url":"`+mcpURL+`"}}}`
	return c
}

func opencodeOpenAIClient() agentClient {
	c := opencodeClient()
	c.serve, c.modelURL = serveResponses, responsesURL
	c.edit = func(path, before, after string) []modelStep {
		return calls(callTool("apply_patch", map[string]string{"patchText": patchText(path, before, after)}))
	}
	return c
}

// forEachAgent runs a test with each real agent, in a world of its own.
func forEachAgent(t *testing.T, test func(t *testing.T, p *agentProject)) {
	t.Parallel()
	for name, client := range map[string]agentClient{
		"claude": claudeClient(), "codex": codexClient(), "gemini": geminiClient(),
		"opencode-anthropic": opencodeClient(), "opencode-openai": opencodeOpenAIClient(),
	} {
		t.Run(name, func(t *testing.T) { test(t, newAgentProject(t, client)) })
	}
}
