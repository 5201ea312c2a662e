package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// toolCall is a model's call of one of the agent's tools.
type toolCall struct {
	namespace, name string
	// arguments is a JSON object, or plain text for a tool that is freeform.
	arguments string
	freeform  bool
}

func callTool(name string, arguments map[string]string) toolCall {
	return toolCall{name: name, arguments: jsonText(arguments)}
}

func jsonText[T string | map[string]string](value T) string {
	text, _ := json.Marshal(value) // strings always encode
	return string(text)
}

// modelStep is one answer of a scripted model: a call, or else words that end its turn.
type modelStep struct {
	call toolCall
	say  string
	// want are pieces of the result that the agent must send back.
	want []string
	// fillsContext reports so many tokens that the agent must compact its history.
	fillsContext bool
}

func (c toolCall) returns(pieces ...string) modelStep { return modelStep{call: c, want: pieces} }

// modelScript is the model's side of one conversation.
type modelScript struct {
	name  string
	steps []modelStep
	next  int
}

func callID(script string, step int) string { return fmt.Sprintf("call_%s_%03d", script, step) }

// modelRequest is what a script needs of a request, in any API.
type modelRequest struct {
	body     string
	hasTools bool
	// results are those of earlier calls, by the call's id.
	results map[string]string
}

// modelReply is a step as an API's mock sends it.
type modelReply struct {
	modelStep
	id          string
	inputTokens int
}

const (
	// subAgentTask starts a conversation that follows the sub-agent's script.
	subAgentTask = "Count the widgets for your parent."
	// modelSummary is the model's answer when it is asked to compact a history.
	modelSummary = "Summary 5d1e: the work on the widget is under way."
)

// scriptedModel makes an agent call its real tools, one step for each request, and keeps
// what the agent sends back.
type scriptedModel struct {
	t *testing.T
	// compactionCue is in the agent's requests for a summary, and in no others.
	compactionCue string
	// fullContext is a count of tokens at which the agent compacts.
	fullContext int

	mu             sync.Mutex
	main, subAgent modelScript
	requests       []string
	results        map[string]string
}

// play adds steps to the main conversation.
func (m *scriptedModel) play(steps ...modelStep) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.main.steps = append(m.main.steps, steps...)
}

func (m *scriptedModel) playSubAgent(steps ...modelStep) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subAgent.steps = append(m.subAgent.steps, steps...)
}

func (m *scriptedModel) answer(request modelRequest) modelReply {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request.body)
	for id, result := range request.results {
		// Agents shorten old results, so the first is the whole one.
		if _, seen := m.results[id]; !seen {
			m.results[id] = result
		}
	}
	reply := modelReply{id: fmt.Sprint("reply_", len(m.requests)), inputTokens: 100}
	script := &m.main
	if strings.Contains(request.body, subAgentTask) && !strings.Contains(request.body, "call_main_") {
		script = &m.subAgent
	}
	switch {
	case strings.Contains(request.body, m.compactionCue):
		reply.say = modelSummary
	case !request.hasTools || script.next == len(script.steps):
		// The agent wants a title, a suggestion or the gist of a page.
		reply.say = "Widgets"
	default:
		reply.modelStep, reply.id = script.steps[script.next], callID(script.name, script.next)
		script.next++
	}
	if reply.fillsContext {
		reply.inputTokens = m.fullContext
	}
	return reply
}

// received returns the body of each request so far.
func (m *scriptedModel) received() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *scriptedModel) expectReceived(what, text string) {
	m.t.Helper()
	if !strings.Contains(strings.Join(m.received(), "\n"), text) {
		m.t.Errorf("%s never reached the model", what)
	}
}

// expectPlayed checks that the agent took every step, with the results that were wanted.
func (m *scriptedModel) expectPlayed() {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, script := range []modelScript{m.main, m.subAgent} {
		equal(m.t, "steps taken of the script "+script.name, script.next, len(script.steps))
		for i, step := range script.steps[:script.next] {
			result, returned := m.results[callID(script.name, i)]
			// A compaction may take the result of the call before it.
			if step.say == "" && !step.fillsContext && !returned {
				m.t.Errorf("no result came for %s %s", step.call.name, step.call.arguments)
			}
			for _, piece := range step.want {
				if !strings.Contains(result, piece) {
					m.t.Errorf("%q is missing from the result of %s %s:\n%.4000s", piece, step.call.name, step.call.arguments, result)
				}
			}
		}
	}
}

// readModelRequest checks the key, and decodes the body. If either fails, it has answered.
func readModelRequest[T any](out http.ResponseWriter, r *http.Request, header, key string) (request T, body string, ok bool) {
	if !slices.Equal(r.Header.Values(header), []string{key}) {
		http.Error(out, "wrong key", http.StatusUnauthorized)
		return request, "", false
	}
	content, _ := io.ReadAll(r.Body) // it is in memory
	if err := json.Unmarshal(content, &request); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return request, "", false
	}
	return request, string(content), true
}

// stringsIn returns the strings of a JSON value, one a line. Each API has several shapes for a result.
func stringsIn(value json.RawMessage) string {
	var text strings.Builder
	tokens := json.NewDecoder(bytes.NewReader(value))
	for {
		token, err := tokens.Token()
		if err != nil {
			return text.String()
		}
		if s, isString := token.(string); isString {
			text.WriteString(s + "\n")
		}
	}
}

// streamEvents sends JSON objects as server-sent events. One that starts with its type is named after it.
func streamEvents(out http.ResponseWriter, events ...string) {
	out.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if rest, typed := strings.CutPrefix(event, `{"type":"`); typed {
			name, _, _ := strings.Cut(rest, `"`)
			_, _ = fmt.Fprintf(out, "event: %s\n", name)
		}
		_, _ = fmt.Fprintf(out, "data: %s\n\n", event)
		_ = http.NewResponseController(out).Flush()
	}
}

func sendJSON(out http.ResponseWriter, body string) {
	out.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(out, body)
}
