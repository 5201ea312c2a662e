package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const responsesURL = "api.openai.com/v1/responses"

// responsesRequest is a request of OpenAI's Responses API.
type responsesRequest struct {
	Model string
	Tools []struct{ Name string }
	Text  struct{ Format struct{ Type string } }
	Input []struct {
		Type   string
		CallID string `json:"call_id"`
		Output json.RawMessage
		Tools  []struct{ Name string }
	}
}

// serveResponses puts the model behind OpenAI's API.
func serveResponses(w *world, model *scriptedModel) {
	w.pin("api.openai.com")
	w.env = append(w.env, "OPENAI_API_KEY="+openaiSecret)
	w.upstream.routes.HandleFunc("POST "+responsesURL, func(out http.ResponseWriter, r *http.Request) {
		request, body, ok := readModelRequest[responsesRequest](out, r, "Authorization", "Bearer "+openaiSecret)
		if !ok {
			return
		}
		asked, compacts := modelRequest{body: body, hasTools: len(request.Tools) > 0, results: map[string]string{}}, false
		for _, item := range request.Input {
			asked.hasTools = asked.hasTools || len(item.Tools) > 0
			compacts = compacts || item.Type == "compaction_trigger"
			if strings.HasSuffix(item.Type, "_output") {
				asked.results[item.CallID] += stringsIn(item.Output)
			}
		}
		// Codex asks for a title in JSON, and lists tools that it does not have for that.
		asked.hasTools = asked.hasTools && request.Text.Format.Type != "json_schema"
		reply := model.answer(asked)
		streamEvents(out, responsesEvents(request.Model, reply, compacts)...)
	})
	w.upstream.routes.HandleFunc("GET api.openai.com/v1/models", func(out http.ResponseWriter, _ *http.Request) {
		sendJSON(out, `{"object":"list","data":[]}`)
	})
}

func responsesEvents(model string, reply modelReply, compacts bool) []string {
	call := fmt.Sprintf(`"call_id":%q,"name":%q`, reply.id, reply.call.name)
	if reply.call.namespace != "" {
		call += fmt.Sprintf(`,"namespace":%q`, reply.call.namespace)
	}
	var item string
	var deltas []string
	switch {
	case compacts:
		item = `"type":"compaction","encrypted_content":` + jsonText(reply.say)
	case reply.say != "":
		item = `"type":"message","role":"assistant","content":[{"type":"output_text","annotations":[],"text":` + jsonText(reply.say) + `}]`
		deltas = []string{fmt.Sprintf(`{"type":"response.output_text.delta","item_id":"item_%s","output_index":0,"content_index":0,"delta":%s}`, reply.id, jsonText(reply.say))}
	case reply.call.freeform:
		item = `"type":"custom_tool_call",` + call + `,"input":` + jsonText(reply.call.arguments)
	default:
		item = `"type":"function_call",` + call + `,"arguments":` + jsonText(reply.call.arguments)
	}
	item = fmt.Sprintf(`{"id":"item_%s","status":"completed",%s}`, reply.id, item)
	response := fmt.Sprintf(`"id":"resp_%s","created_at":1,"model":%q`, reply.id, model)
	events := append([]string{
		`{"type":"response.created","response":{` + response + `}}`,
		`{"type":"response.output_item.added","output_index":0,"item":` + item + `}`,
	}, deltas...)
	return append(events,
		`{"type":"response.output_item.done","output_index":0,"item":`+item+`}`,
		fmt.Sprintf(`{"type":"response.completed","response":{%s,"output":[%s],"usage":{"input_tokens":%d,"output_tokens":30,"total_tokens":%d}}}`,
			response, item, reply.inputTokens, reply.inputTokens+30))
}
