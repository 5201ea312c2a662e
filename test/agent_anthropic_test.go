package test

import (
	"encoding/json"
	"fmt"
	"net/http"
)

const messagesURL = "api.anthropic.com/v1/messages"

// messagesRequest is a request of Anthropic's Messages API.
type messagesRequest struct {
	Model    string
	Tools    []struct{ Name string }
	Messages []struct{ Content json.RawMessage }
}

func (r messagesRequest) results() map[string]string {
	results := map[string]string{}
	for _, message := range r.Messages {
		var blocks []struct {
			ToolUseID string `json:"tool_use_id"`
			Content   json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // content that is a string holds no result
		for _, block := range blocks {
			results[block.ToolUseID] = stringsIn(block.Content)
		}
	}
	return results
}

// serveMessages puts the model behind Anthropic's API.
func serveMessages(w *world, model *scriptedModel) {
	w.pin("api.anthropic.com")
	w.env = append(w.env, "ANTHROPIC_API_KEY="+anthropicSecret)
	w.upstream.routes.HandleFunc("POST "+messagesURL, func(out http.ResponseWriter, r *http.Request) {
		if request, body, ok := readModelRequest[messagesRequest](out, r, "X-Api-Key", anthropicSecret); ok {
			reply := model.answer(modelRequest{body: body, hasTools: len(request.Tools) > 0, results: request.results()})
			streamEvents(out, messagesEvents(request.Model, reply)...)
		}
	})
	// The key's organization has set no policy for Claude Code.
	w.upstream.routes.HandleFunc("GET api.anthropic.com/api/claude_code/", http.NotFound)
	w.upstream.routes.HandleFunc("POST "+messagesURL+"/count_tokens", func(out http.ResponseWriter, _ *http.Request) {
		sendJSON(out, `{"input_tokens":100}`)
	})
}

func messagesEvents(model string, reply modelReply) []string {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+jsonText(reply.say)+`}`, "end_turn"
	if reply.say == "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, reply.id, reply.call.name)
		delta, stop = `{"type":"input_json_delta","partial_json":`+jsonText(reply.call.arguments)+`}`, "tool_use"
	}
	return []string{
		fmt.Sprintf(`{"type":"message_start","message":{"id":"msg_%s","type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":%d,"output_tokens":1}}}`,
			reply.id, model, reply.inputTokens),
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":30}}`,
		`{"type":"message_stop"}`,
	}
}
