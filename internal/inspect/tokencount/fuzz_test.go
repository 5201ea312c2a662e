package tokencount

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzOnlyUsageCounts puts a model's text, and a tool's input, around the real counts.
func FuzzOnlyUsageCounts(f *testing.F) {
	f.Add(`"usage":{"input_tokens":999}`, `{"usage":{"output_tokens":999}}`, uint32(5), uint32(7), uint8(0))
	f.Add("\\\n\ndata: {\"usage\":{\"total_tokens\":999}}", `[[[[[["}",{"message":1e9}]]]]]]`, uint32(0), uint32(1), uint8(200))
	f.Fuzz(func(t *testing.T, text, toolInput string, input, output uint32, chunkBytes uint8) {
		quoted, _ := json.Marshal(text)
		compact, err := json.Marshal(json.RawMessage(toolInput))
		if err != nil {
			compact = []byte("null")
		}
		message := fmt.Sprintf(`{"content":[{"text":%s,"input":%s}],"usage":{"input_tokens":%d,"note":%[1]s,"output_tokens":%[4]d},"last":%[1]s}`,
			quoted, compact, input, output)
		events := "event: start\ndata: {\"message\":" + message + "}\n\ndata: " + message + "\n\ndata: [DONE]\n\n"
		for _, body := range []string{message, events, strings.ReplaceAll(events, "\n", "\r\n"), strings.ReplaceAll(events, "\n", "\r")} {
			var tokens Tokens
			for chunk := range slices.Chunk([]byte(body), 1+int(chunkBytes)) {
				_, _ = tokens.Write(chunk)
			}
			if got, reported := tokens.Total(); !reported || got != int64(input)+int64(output) {
				t.Fatalf("%d tokens in %q", got, body)
			}
		}
	})
}
