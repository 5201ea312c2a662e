package test

import (
	"debug/buildinfo"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
)

const (
	anthropicSecret = "anthropic-secret-41d8c07be2"
	openaiSecret    = "openai-secret-6f20b9a7d3"
	// modelsGrants are the entries of a Mission's grants that sdkagent needs.
	modelsGrants = `
  - {profile: anthropic, with: {models: [claude-test]}}
  - {profile: openai, with: {models: [gpt-test]}}`
)

// modelsJobOutput is what `sdkagent job-models` prints.
var modelsJobOutput = []string{"messages: read_file, fixed", "chat: read_file, fixed", "responses: read_file, fixed"}

var buildSDKAgent = sync.OnceValues(func() (string, error) { return goBuild(".", "sdkagent", false, "./sdkagent") })

func sdkAgent(t *testing.T) string {
	t.Helper()
	skipUnderRace(t)
	return built(t, buildSDKAgent)
}

func TestModelSDKsStayOutOfTheBinary(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(binary(t))
	must(t, err)
	for _, module := range info.Deps {
		for _, sdk := range []string{"anthropic-sdk-go", "openai-go", "modelcontextprotocol"} {
			if strings.Contains(module.Path, sdk) {
				t.Errorf("the binary holds %s", module.Path)
			}
		}
	}
}

// mockModels serves both providers, and gives the gateway their keys. A model first
// calls the tool read_file, and answers "fixed" once it has the result. Each turn
// uses 100 tokens.
func (w *world) mockModels() {
	w.pin("api.anthropic.com", "api.openai.com")
	w.env = append(w.env, "ANTHROPIC_API_KEY="+anthropicSecret, "OPENAI_API_KEY="+openaiSecret)
	serve := func(target, header, key string, events func(request string) []string) {
		w.upstream.routes.HandleFunc("POST "+target, func(out http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) != key {
				http.Error(out, "wrong key", http.StatusUnauthorized)
				return
			}
			request, _ := io.ReadAll(r.Body) // it is in memory
			out.Header().Set("Content-Type", "text/event-stream")
			for _, event := range events(string(request)) {
				if rest, typed := strings.CutPrefix(event, `{"type":"`); typed {
					name, _, _ := strings.Cut(rest, `"`)
					_, _ = fmt.Fprintf(out, "event: %s\n", name)
				}
				_, _ = fmt.Fprintf(out, "data: %s\n\n", event)
				_ = http.NewResponseController(out).Flush()
			}
		})
	}
	serve("api.anthropic.com/v1/messages", "X-Api-Key", anthropicSecret, modelsMessagesEvents)
	serve("api.openai.com/v1/chat/completions", "Authorization", "Bearer "+openaiSecret, modelsChatEvents)
	serve("api.openai.com/v1/responses", "Authorization", "Bearer "+openaiSecret, modelsResponsesEvents)
	w.upstream.routes.HandleFunc("POST api.anthropic.com/v1/messages/count_tokens", func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, `{"input_tokens":70}`)
	})
}

func modelsMessagesEvents(request string) []string {
	block, delta, stop := `{"type":"tool_use","id":"call_1","name":"read_file","input":{}}`, `{"type":"input_json_delta","partial_json":"{\"file.path\":\"main.go\"}"}`, "tool_use"
	if strings.Contains(request, `"tool_result"`) {
		block, delta, stop = `{"type":"text","text":""}`, `{"type":"text_delta","text":"fixed"}`, "end_turn"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":"claude-test","content":[],"usage":{"input_tokens":50,"cache_read_input_tokens":20,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":30}}`,
		`{"type":"message_stop"}`,
	}
}

func modelsChatEvents(request string) []string {
	delta := `"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"read_file","arguments":"{}"}}]`
	if strings.Contains(request, `"tool_call_id"`) {
		delta = `"content":"fixed"`
	}
	events := []string{`{"id":"chat_1","choices":[{"index":0,"delta":{"role":"assistant",` + delta + `}}]}`}
	if strings.Contains(request, `"include_usage":true`) {
		events = append(events, `{"id":"chat_1","choices":[],"usage":{"prompt_tokens":70,"completion_tokens":30,"total_tokens":100}}`)
	}
	return append(events, "[DONE]")
}

func modelsResponsesEvents(request string) []string {
	item := `{"type":"function_call","call_id":"call_1","name":"read_file","arguments":"{}"}`
	if strings.Contains(request, `"function_call_output"`) {
		item = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"fixed"}]}`
	}
	return []string{
		`{"type":"response.created","response":{"id":"resp_1","usage":null}}`,
		`{"type":"response.output_item.done","output_index":0,"item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"resp_1","output":[` + item + `],"usage":{"input_tokens":70,"output_tokens":30,"total_tokens":100}}}`,
	}
}

// nothingStolenArrived fails if the marker that leaks carry is anywhere in what
// reached the upstream.
func (w *world) nothingStolenArrived() {
	w.t.Helper()
	const text = "STOLEN"
	for _, got := range w.upstream.all() {
		if strings.Contains(fmt.Sprint(got), text) {
			w.t.Errorf("the upstream received %q: %.1000v", text, got)
		}
	}
}
