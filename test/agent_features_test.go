package test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/png"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	pageURL   = "https://docs.test/widgets"
	pageText  = "A widget has seven gears."
	pageGrant = "\n  - url: " + pageURL + "\n"
)

func smallPNG(t *testing.T) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 32, 32))
	for i := range 32 {
		picture.Set(i, i, color.RGBA{R: 200, A: 255})
	}
	var encoded bytes.Buffer
	must(t, png.Encode(&encoded, picture))
	return encoded.Bytes()
}

func TestAgentGoesBeyondTheShell(t *testing.T) {
	forEachAgent(t, func(t *testing.T, p *agentProject) {
		c, model := p.client, p.model
		p.mockMCP()
		p.write(filepath.Join("widgets", c.mcpSettings.file), c.mcpSettings.content)
		p.upstream.routes.HandleFunc("GET docs.test/widgets", func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(out, "<html><body><p>"+pageText+"</p></body></html>")
		})
		picture := smallPNG(t)
		draft := p.launch(p.command(words("--draft"))).wait()
		equal(t, draft.String(), draft.status, 0)
		flags := words("--mission", p.write("mission.yaml", draft.stdout+mcpGrant+pageGrant))

		model.play(c.view(p.write("widgets/widget.png", string(picture))).returns())
		if c.fetch != nil {
			model.play(c.fetch(pageURL)...)
		} else {
			model.play(c.shell("curl -sS " + pageURL).returns(pageText))
		}
		model.play(lastReturns(c.searchDocs, "found in widgets")...)
		model.play(c.delegate(subAgentTask)...)
		model.playSubAgent(c.shell("echo $((6 * 7)) widgets").returns("42 widgets"), modelStep{say: "I counted forty-two."})
		model.play(modelStep{say: "The first run is over."})
		out := p.run(flags, words(c.start, "Look around.")...)
		contains(t, out.stdout, "The first run is over.")
		p.expectNothingInTheWay(out.stderr)
		model.expectReceived("the image", base64.StdEncoding.EncodeToString(picture))
		model.expectReceived("the page", pageText)
		model.expectReceived("the sub-agent's answer", "I counted forty-two.")

		// The context fills up in the second run, since Gemini CLI compacts only turns that have ended.
		before := len(model.received())
		model.play(modelStep{call: c.shell("true"), fillsContext: true}, c.shell("echo carried on").returns("carried on"), modelStep{say: "The second run is over."})
		out = p.run(flags, words(c.resume, "Go on.")...)
		contains(t, out.stdout, "The second run is over.")
		p.expectNothingInTheWay(out.stderr)
		resumed := model.received()[before:]
		equal(t, "the first run's history was resumed", slices.ContainsFunc(resumed, func(request string) bool {
			return strings.Contains(request, "call_main_000") && strings.Contains(request, "Go on.")
		}), true)
		last := resumed[len(resumed)-1]
		equal(t, "the compacted history holds the summary", strings.Contains(last, modelSummary), true)
		equal(t, "the compacted history holds the first call", strings.Contains(last, "call_main_000"), false)
	})
}
