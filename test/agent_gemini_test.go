package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const (
	geminiAPIHost      = "generativelanguage.googleapis.com"
	generateContentURL = geminiAPIHost + "/v1beta/models/gemini-pro:generateContent"
)

// generateContentRequest is a request of the Gemini API.
type generateContentRequest struct {
	Tools    []struct{ FunctionDeclarations []struct{ Name string } }
	Contents []struct {
		Parts []struct {
			FunctionResponse struct {
				ID       string
				Response json.RawMessage
			}
		}
	}
	GenerationConfig struct{ ResponseMimeType string }
}

// Gemini CLI puts the tool's name before a call's id.
var scriptedCallID = regexp.MustCompile(`call_[a-z]+_[0-9]+`)

// geminiVerdict answers each question that Gemini CLI asks in JSON: which model to use, and who speaks next.
const geminiVerdict = `{"reasoning":"","model_choice":"pro","complexity_reasoning":"","complexity_score":90,"next_speaker":"user"}`

// serveGenerateContent puts the model behind the Gemini API.
func serveGenerateContent(w *world, model *scriptedModel) {
	w.pin(geminiAPIHost)
	w.env = append(w.env, "GEMINI_API_KEY="+geminiSecret)
	w.upstream.routes.HandleFunc("POST "+geminiAPIHost+"/v1beta/models/", func(out http.ResponseWriter, r *http.Request) {
		request, body, ok := readModelRequest[generateContentRequest](out, r, "X-Goog-Api-Key", geminiSecret)
		if !ok {
			return
		}
		_, method, _ := strings.Cut(r.URL.Path, ":")
		if method == "countTokens" {
			sendJSON(out, `{"totalTokens":100}`)
			return
		}
		asked := modelRequest{body: body, results: map[string]string{}}
		for _, tool := range request.Tools {
			asked.hasTools = asked.hasTools || len(tool.FunctionDeclarations) > 0
		}
		for _, content := range request.Contents {
			for _, part := range content.Parts {
				if result := part.FunctionResponse; result.Response != nil {
					// opencode sends no ids, so its results are known by their order.
					id := cmp.Or(scriptedCallID.FindString(result.ID), callID("main", len(asked.results)))
					asked.results[id] = stringsIn(result.Response)
				}
			}
		}
		reply := model.answer(asked)
		if request.GenerationConfig.ResponseMimeType == "application/json" {
			reply.say = geminiVerdict
		}
		if method == "streamGenerateContent" {
			streamEvents(out, generatedContent(reply))
		} else {
			sendJSON(out, generatedContent(reply))
		}
	})
}

func generatedContent(reply modelReply) string {
	part := `{"text":` + jsonText(reply.say) + `}`
	if reply.say == "" {
		part = fmt.Sprintf(`{"functionCall":{"id":%q,"name":%q,"args":%s},"thoughtSignature":"c2lnbmVk"}`, reply.id, reply.call.name, reply.call.arguments)
	}
	return fmt.Sprintf(`{"candidates":[{"index":0,"finishReason":"STOP","content":{"role":"model","parts":[%s]}}],`+
		`"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":30,"totalTokenCount":%d}}`, part, reply.inputTokens, reply.inputTokens+30)
}
