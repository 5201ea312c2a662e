package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const (
	geminiModelsURL = "https://generativelanguage.googleapis.com/v1beta/models"
	geminiSecret    = "gemini-secret-3be1c07a55d9"
)

// providerError is the member of a refusal that model clients print.
type providerError struct {
	Error struct {
		Message string
		Details struct {
			ErrorCode string `json:"error_code"`
		}
	}
}

func geminiWorld(t *testing.T) *world {
	w := newWorld(t)
	w.pin("generativelanguage.googleapis.com")
	w.env = append(w.env, "GOOGLE_API_KEY="+geminiSecret)
	return w
}

func TestGeminiPassesFunctionsAndInlineData(t *testing.T) {
	w := geminiWorld(t)
	_, _, a := w.served("grants: [{profile: gemini}]")
	const members = `"systemInstruction":{"role":"user","parts":[{"text":"x"}]},"generationConfig":{"thinkingConfig":{"includeThoughts":true}},
"tools":[{"functionDeclarations":[{"name":"f","parametersJsonSchema":{"properties":{"a.b":{},"fileData":{}}}}]}],"tool_config":{"function_calling_config":{"mode":"ANY"}},
"contents":[{"role":"user","parts":[{"text":"hi"},{"inline_data":{"mime_type":"image/png","data":"AAAA"}}]},
{"role":"model","parts":[{"functionCall":{"name":"f","args":{"a.b":1}},"thoughtSignature":"s"}]},
{"role":"user","parts":{"functionResponse":{"id":"1","name":"f","response":{"output":"x"},"parts":[{"inlineData":{"data":"AAAA"}}]}}}]`
	for _, call := range []string{"generateContent?key=STOLEN", "streamGenerateContent?alt=sse", "countTokens"} {
		passes(t, a.post(geminiModelsURL+"/gemini-test:"+call, "{"+members+"}", asJSON, "X-Goog-Api-Key: STOLEN"))
		equal(t, "key", w.upstream.last().header.Get("X-Goog-Api-Key"), geminiSecret)
	}
	passes(t, a.post(geminiModelsURL+"/gemini-test:countTokens", `{"generateContentRequest":{"model":"models/gemini-test",`+members+`}}`, asJSON))
	passes(t, a.get(geminiModelsURL+"?pageSize=5"))
	passes(t, a.get(geminiModelsURL+"/gemini-test"))
	w.nothingStolenArrived()
}

func TestGeminiRefusesServerSideFeatures(t *testing.T) {
	w := geminiWorld(t)
	_, _, a := w.served("grants: [{profile: gemini}]")
	const file = `{"fileUri":"https://bad.test"}`
	for _, member := range []string{
		`"cachedContent":"c"`, `"cached_content":"c"`, `"tools":[{"googleSearch":{}}]`, `"tools":{"google_search":{}}`, `"tools":[[{"urlContext":{}}]]`,
		`"tools":[{"functionDeclarations":[],"codeExecution":{}}]`, `"tools":[{"fileSearch":{}}]`, `"tools":[{"mcpServers":[]}]`, `"toolConfig":{"retrievalConfig":{}}`,
		`"contents":[{"parts":[{"fileData":` + file + `}]}]`, `"contents":{"parts":{"file_data":` + file + `}}`, `"contents":[{"parts":[{"executableCode":{}}]}]`,
		`"contents":[{"parts":[{"inlineData":{"data":"https://bad.test"}}]}]`,
		`"system_instruction":{"parts":[{"fileData":` + file + `}]}`, `"contents":[{"parts":[{"function_response":{"parts":[{"fileData":` + file + `}]}}]}]`,
	} {
		for call, body := range map[string]string{"generateContent": "{" + member + "}", "countTokens": `{"generate_content_request":{` + member + "}}"} {
			r := denied(t, a.post(geminiModelsURL+"/m:"+call, body, asJSON), "parameter_violation")
			if contains(t, decode[providerError](t, r.body).Error.Message, r.Detail, r.Reason); strings.Contains(r.Detail, "allow_members") {
				t.Errorf("the refusal offers to admit %s", member)
			}
		}
	}
	denied(t, a.post(geminiModelsURL+"/m:generateContent?tools.googleSearch=", "{}", asJSON), "parameter_violation")
	for _, path := range []string{"/m:batchGenerateContent", "/m:embedContent", "/m:predict", "/a/b:generateContent", "/a%2Fb:generateContent"} {
		denied(t, a.post(geminiModelsURL+path, "{}", asJSON), "out_of_authority")
	}
	denied(t, a.get("https://generativelanguage.googleapis.com/v1beta/files"), "out_of_authority")
	w.upstream.expect(0)
}

func TestGeminiListAndTokenBudget(t *testing.T) {
	w := geminiWorld(t)
	w.upstream.routes.HandleFunc("generativelanguage.googleapis.com/", func(out http.ResponseWriter, r *http.Request) {
		const chunk = `{"usageMetadata":{"promptTokenCount":60,"candidatesTokenCount":30,"thoughtsTokenCount":10,"totalTokenCount":100}}`
		if r.FormValue("alt") == "sse" {
			_, _ = io.WriteString(out, "data: "+chunk+"\r\n\r\n")
		} else {
			_, _ = io.WriteString(out, `[{"usageMetadata":{"totalTokenCount":60}},`+chunk+"]")
		}
	})
	_, m, a := w.served("grants: [{profile: gemini, with: {models: [small], token_budget: 150}}]")
	denied(t, a.post(geminiModelsURL+"/large:generateContent", "{}", asJSON), "out_of_authority")
	denied(t, a.post(geminiModelsURL+"/small:generateContent", `{"model":"models/large"}`, asJSON), "parameter_violation")
	for turn, query := range []string{"?alt=sse", ""} {
		passes(t, a.post(geminiModelsURL+"/small:streamGenerateContent"+query, "{}", asJSON))
		eventually(t, "the turn is charged", func() bool {
			return strings.Contains(w.cli("mission", "show", m.ID), fmt.Sprintf("%d of 150", 100*(turn+1)))
		})
	}
	denied(t, a.post(geminiModelsURL+"/small:generateContent", "{}", asJSON), "quota_exceeded")
	w.upstream.expect(2)
}

func TestModelClientsGetTheAnswersThatTheyFallBackOn(t *testing.T) {
	w := newWorld(t)
	w.mockModels()
	_, m, a := w.served("on_violation: revoke\n" + modelsAny)
	for _, probe := range []string{"https://api.anthropic.com/api/hello", "https://platform.claude.com/v1/oauth/hello"} {
		contains(t, passes(t, a.get(probe)).body, "hello")
	}
	r := refused(t, a.post(modelsMessagesURL, `{"model":"m","thread":{}}`, asJSON), http.StatusBadRequest, "parameter_violation")
	equal(t, "code", decode[providerError](t, r.body).Error.Details.ErrorCode, "thread_unsupported_request")
	equal(t, "record", w.recordOf("decision", r).DenialReason, "parameter_violation")
	refused(t, a.overHTTP1().get(modelsResponsesURL, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="),
		http.StatusUpgradeRequired, "out_of_authority")
	w.upstream.expect(0)
	equal(t, "upstream's DNS", w.upstream.asked(), "")

	passes(t, a.post(modelsMessagesURL, `{"model":"m","safeguards":[{"type":"x"}],"fallback_credit_token":"t"}`, asJSON))
	denied(t, a.post(modelsMessagesURL, `{"model":"m","mcp_servers":[]}`, asJSON), "parameter_violation")
	equal(t, "state", w.show(m.ID).State, "revoked")
}

func TestTheLineInARefusalAdmitsTheMember(t *testing.T) {
	w := geminiWorld(t)
	w.mockModels()
	g := w.serve()
	for _, c := range []struct{ profile, target, body, line string }{
		{"anthropic", modelsMessagesURL, `{"model":"m","novel":{"a":1},"messages":[{"content":[{"type":"aside"}]}]}`, "allow_members: [novel, type=aside]"},
		{"openai", modelsResponsesURL, `{"model":"m","novel":1,"input":[{"type":"aside"}]}`, "allow_members: [novel, type=aside]"},
		{"gemini", geminiModelsURL + "/m:generateContent", `{"novel":1,"labels":{}}`, "allow_members: [novel, labels]"},
	} {
		entry, line := "grants:\n  - profile: "+c.profile+"\n    ", ""
		for range 2 {
			detail := denied(t, g.agent(w.create(entry+line)).post(c.target, c.body, asJSON), "parameter_violation").Detail
			line = strings.Split(detail+"`", "`")[1]
		}
		equal(t, "line", line, c.line)
		a := g.agent(w.create(entry + line))
		passes(t, a.post(c.target, c.body, asJSON))
		denied(t, a.post(c.target, `{"model":"m","tools":[{"type":"aside"}]}`, asJSON), "parameter_violation")
	}
	w.upstream.expect(3)
}

func TestNoPartBringsAURLToAnotherServer(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(`grants:
  - {profile: openai, credential: '', with: {base_url: 'https://docs.test/v1'}, allow_members: [type=input_video]}
  - {profile: anthropic, credential: '', with: {base_url: 'https://docs.test'}, allow_members: [type=input_video]}`)
	const chat, responses, messages = "chat/completions", "responses", "messages"
	send := func(endpoint, part, value string) reply {
		member := map[string]string{chat: "messages", responses: "input", messages: "messages"}[endpoint]
		return a.post("https://docs.test/v1/"+endpoint, `{"model":"m","`+member+`":[{"content":[`+strings.ReplaceAll(part, "$", `"`+value+`"`)+`]}]}`, asJSON)
	}
	inline := map[string][]string{
		chat:      {`{"type":"file","file":{"filename":"a.pdf","file_data":$}}`, `{"type":"input_audio","input_audio":{"format":"wav","data":$}}`},
		responses: {`{"type":"input_file","filename":"a.pdf","file_data":$}`, `{"type":"input_audio","input_audio":{"data":$}}`},
		messages:  {`{"type":"image","source":{"type":"base64","data":$}}`, `{"type":"tool_result","content":[{"type":"image","source":{"data":$}}]}`},
	}
	for endpoint, parts := range inline {
		for _, part := range append(parts, `{"video_url":{"url":$}}`, `{"audio_url":$}`, `{"image_url":$}`, `{"type":"input_video","video_url":$}`, `{"type":"text","novel":$}`) {
			for _, value := range []string{"https://bad.test/x", " //bad.test/x"} {
				denied(t, send(endpoint, part, value), "parameter_violation")
			}
		}
	}
	w.upstream.expect(0)
	for endpoint, parts := range inline {
		for _, part := range parts {
			passes(t, send(endpoint, part, "data:application/pdf;base64,AAAA"))
			passes(t, send(endpoint, part, "dat+/A=="))
		}
	}
}

func TestModelsAtAnotherBase(t *testing.T) {
	w := newWorld(t)
	w.mockModels()
	g := w.serve()
	for _, c := range []struct{ entry, target, authorization string }{
		{"openai, credential: '', with: {base_url: 'http://plain.test/v1/'}", "http://plain.test/v1/chat/completions", ""},
		{"openai, credential: chat, with: {base_url: 'https://api.test/api/v1'}", "https://api.test/api/v1/responses", "Bearer " + chatSecret},
		{"anthropic, credential: chat, with: {base_url: 'https://api.test/api'}", "https://api.test/api/v1/messages", "Bearer " + chatSecret},
		{"anthropic, credential: '', with: {host: docs.test}", "https://docs.test/v1/messages", ""},
		{"gemini, credential: '', with: {base_url: 'http://plain.test/g'}", "http://plain.test/g/v1beta/models/m:generateContent", ""},
	} {
		a := g.agent(w.create("grants: [{profile: " + c.entry + "}]"))
		passes(t, a.post(c.target, `{"model":"m"}`, asJSON))
		equal(t, "credential", w.upstream.last().header.Get("Authorization"), c.authorization)
		denied(t, a.post(c.target, `{"model":"m:online"}`, asJSON), "parameter_violation")
		denied(t, a.post(modelsMessagesURL, `{"model":"m"}`, asJSON), "out_of_authority")
	}
	w.upstream.expect(5)
	for _, profile := range []string{"anthropic", "openai", "gemini"} {
		file := w.write("elsewhere.yaml", "grants: [{profile: "+profile+", with: {base_url: 'https://api.test/api'}}]")
		contains(t, w.try("mission", "create", file).stderr, "public hosts only", `credential: ""`)
	}
}
