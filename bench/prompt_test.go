//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

// conversation is a coding agent's: it reads source files, and says a little about each.
func conversation(b *testing.B, size int) []byte {
	source, err := os.ReadFile("main_test.go")
	must(b, err)
	file, _ := json.Marshal(string(source)) // a string always encodes
	prompt := []byte(`{"model":"a-model","max_tokens":32000,"stream":false,"messages":[{"role":"user","content":"Fix issue 42."}`)
	for i := 0; len(prompt) < size; i++ {
		prompt = fmt.Appendf(prompt, `,{"role":"assistant","content":[{"type":"text","text":%q},{"type":"tool_use","id":"toolu_%d","name":"Read","input":{"file_path":"/src/%[2]d.go"}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%[2]d","content":%s}]}`, strings.Repeat("I will read the next file. ", 8), i, file)
	}
	return append(prompt, "]}"...)
}

func BenchmarkPrompt(b *testing.B) {
	const target = 1.5
	r := newRig(b)
	g, base := r.gateway(""), "https://"+apiHost+":"+r.nginx+"/write"
	prompts := load{request: newRequest(http.MethodPost, apiHost, r.nginx, "/write/v1/messages", conversation(b, 2e6), -1), clients: 1}
	judged := g.under(g.create("version: 2\naccept_trifecta: true\ngrants: [{profile: anthropic, with: {base_url: '" + base + "'}, credential: api}]"))
	unparsed := g.under(g.create("version: 2\naccept_trifecta: true\ngrants: [{url: '" + base + "/v1/messages', methods: POST, params: content, credential: api}]"))
	unparsed.name += "-unparsed"
	results := alternate(b, r.contender(judged, prompts), r.contender(unparsed, prompts))
	ratio, text := ratios(results[0].cpu, results[1].cpu)
	report("Judging a 2 MB prompt", fmt.Sprintf("%.1f ms of CPU", median(results[0].cpu)/1000), fmt.Sprintf("forwarding it unparsed: %.1f ms", median(results[1].cpu)/1000),
		fmt.Sprintf("%s, for at most %.2f x", text, target), ratio <= target)
}
