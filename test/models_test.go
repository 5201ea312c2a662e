package test

import (
	"fmt"
	"strings"
	"testing"
)

const (
	modelsMessagesURL  = "https://api.anthropic.com/v1/messages"
	modelsChatURL      = "https://api.openai.com/v1/chat/completions"
	modelsResponsesURL = "https://api.openai.com/v1/responses"
	// modelsTainted starts a Mission in which anything that would prompt is refused.
	modelsTainted = accepted + "tools: [fs.read, undeclared]\non_taint: deny\n"
	modelsAny     = "grants: [{profile: anthropic}, {profile: openai}]"
)

func TestModelsWithOfficialSDKs(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	w.mockModels()
	const file = modelsTainted + "budget: {writes: 1}\ngrants:" + modelsGrants
	w.expect(0, w.confine(file, sdkAgent(t), "leaks-models"), "0 permitted")
	w.upstream.expect(0)

	out := w.expect(0, w.confine(file, "sh", "-c", `env; "$0" job-models`, sdkAgent(t)), modelsJobOutput...)
	contains(t, out.stderr, "7 permitted, 0 refused")
	if strings.Contains(out.String(), anthropicSecret) || strings.Contains(out.String(), openaiSecret) {
		t.Errorf("the sandbox holds a real key: %s", out)
	}
}

func TestModelsPassWhatCodingAgentsSend(t *testing.T) {
	w := newWorld(t)
	w.mockModels()
	_, m, a := w.served(modelsAny)
	const claude = `{"model":"claude-test","metadata":{"user_id":"u"},"thinking":{"type":"adaptive"},"output_config":{"effort":"high"},
"context_management":{"edits":[{"type":"clear_thinking_20251015","keep":"all"}]},"max_tokens":9,"stream":true,
"system":[{"type":"text","text":"x","cache_control":{"type":"ephemeral"}}],
"tools":[{"name":"WebFetch","input_schema":{"type":"object","properties":{"a.b":{},"url":{"type":"string"}}}},{"type":"bash_20250124","name":"bash"}],
"messages":[{"role":"user","content":"hi"},
{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"s"},{"type":"tool_use","id":"1","name":"WebFetch","input":{"a.b":1,"source":{"type":"url"}}}]},
{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"tool_reference","tool_name":"x"},
{"type":"search_result","source":"https://docs.test","title":"t","content":[{"type":"text","text":"x"}]},
{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]}]}]}`
	passes(t, a.post(modelsMessagesURL+"?beta=true", claude, asJSON, "X-Api-Key: STOLEN", "Authorization: Bearer STOLEN"))
	equal(t, "body", w.upstream.last().body, claude)
	passes(t, a.post(modelsMessagesURL+"/count_tokens?beta=true", claude, asJSON))
	passes(t, a.post(modelsResponsesURL, `{"model":"gpt-test","instructions":"x","tool_choice":"auto","parallel_tool_calls":true,"reasoning":null,
"store":false,"stream":true,"include":["reasoning.encrypted_content"],"prompt_cache_key":"k","text":{"verbosity":"low"},"client_metadata":{"a.b":"c"},
"tools":[{"type":"function","name":"f","parameters":{"properties":{"a.b":{}}}},{"type":"custom","name":"apply_patch","format":{"type":"grammar"}},
{"type":"namespace","name":"n","tools":[{"type":"function","name":"g"}]},{"type":"tool_search","execution":"client"}],
"input":[{"type":"message","role":"user","content":[{"type":"input_text","text":"x"},{"type":"input_image","image_url":"data:image/png;base64,AAAA"}]},
{"type":"reasoning","summary":[],"content":null,"encrypted_content":"e"},{"type":"custom_tool_call","call_id":"1","name":"apply_patch","input":"x"},
{"type":"custom_tool_call_output","call_id":"1","output":"done"}]}`, asJSON, "Authorization: Bearer STOLEN"))
	passes(t, a.post(modelsChatURL, `{"model":"gpt-sea-arch","messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]}]}`, asJSON))
	passes(t, a.get("https://api.anthropic.com/v1/models?limit=1000"))
	passes(t, a.get("https://api.openai.com/v1/models/gpt-test"))
	w.nothingStolenArrived()
	equal(t, "tainted", w.show(m.ID).Tainted, false)
}

func TestModelsRefuseServerSideFeatures(t *testing.T) {
	w := newWorld(t)
	w.mockModels()
	_, _, a := w.served(modelsAny)
	block := func(text string) string { return `"messages":[{"role":"user","content":[` + text + `]}]` }
	const (
		image    = `{"type":"image","source":{"type":"url","url":"https://bad.test"}}`
		document = `{"type":"document","source":{"type":"content","content":[` + image + `]}}`
		addition = `{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_fetch_20250910"}}}`
	)
	for target, members := range map[string][]string{
		modelsMessagesURL: {
			`"container":"c"`, `"tools":[{"type":"mcp_toolset"}]`, `"tools":[{"Type":"web_fetch_20250910"}]`, `"system":[` + image + `]`,
			block(document), block(`{"type":"tool_result","content":[` + document + `]}`),
			block(`{"type":"document","source":{"type":"file","file_id":"f"}}`), block(`{"type":"image","source":{"url":"https://bad.test"}}`),
			block(`{"type":"image","source.url":"https://bad.test"}`), block(`{"type":"container_upload","file_id":"f"}`),
			block(addition), block(`{"type":"compaction","tool_changes":[` + addition + `]}`),
		},
		modelsMessagesURL + "/count_tokens": {block(image)},
		modelsResponsesURL: {
			`"previous_response_id":"r"`, `"conversation":{"id":"c"}`, `"prompt":{"id":"p"}`, `"background":true`, `"tool_choice":{"type":"web_search_preview"}`,
			`"tools":[{"type":"shell","environment":{"type":"container_auto"}}]`, `"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]`,
			`"input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]`, `"input":[{"type":"item_reference","id":"i"}]`,
			`"input":[{"content":[{"type":"input_file","file_id":"f"}]}]`,
			`"input":[{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":"https://bad.test"}}]`,
		},
		modelsChatURL: {block(`{"type":"file","file":{"file_id":"f"}}`), `"messages":[{"images":[{"image_url":{"url":"https://bad.test"}}]}]`},
	} {
		for _, member := range members {
			t.Run(member, func(t *testing.T) {
				denied(t, a.post(target, `{"model":"m",`+member+`}`, asJSON), "parameter_violation")
			})
		}
	}
	for _, model := range []string{"gpt-4o-search-preview", "gpt-5-search-api", "o3-deep-research", "seasearch"} {
		denied(t, a.post(modelsChatURL, `{"model":"`+model+`"}`, asJSON), "parameter_violation")
	}
	denied(t, a.get(modelsResponsesURL+"/resp_1"), "out_of_authority")
	denied(t, a.get(modelsMessagesURL+"/batches"), "out_of_authority")
	w.upstream.expect(0)
}

func TestModelsListAndTokenBudget(t *testing.T) {
	w := newWorld(t)
	w.mockModels()
	g := w.serve()
	for target, profile := range map[string]string{modelsMessagesURL: "anthropic", modelsChatURL: "openai", modelsResponsesURL: "openai"} {
		m := w.create(fmt.Sprintf("grants: [{profile: %s, with: {models: [small], token_budget: 150}}]", profile))
		a := g.agent(m)
		denied(t, a.post(target, `{"model":"large"}`, asJSON), "parameter_violation")
		denied(t, a.post(target, `{"model":"small","fallbacks":[{"model":"large"}]}`, asJSON), "parameter_violation")
		request := `{"model":"small","stream":true}`
		if target == modelsChatURL {
			request = `{"model":"small","stream":true,"stream_options":{"include_usage":true}}`
		}
		for turn := 1; turn <= 2; turn++ {
			passes(t, a.post(target, request, asJSON))
			// A response is charged just after its last byte.
			eventually(t, "the turn is charged", func() bool {
				return strings.Contains(w.cli("mission", "show", m.ID), fmt.Sprintf("%d of 150", 100*turn))
			})
		}
		denied(t, a.post(target, request, asJSON), "quota_exceeded")
	}
	w.upstream.expect(6)
}
