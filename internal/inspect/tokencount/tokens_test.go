package tokencount

import (
	"strings"
	"testing"
)

func TestTotal(t *testing.T) {
	const start = "event: message_start\ndata: " + `{"message":{"usage":{"input_tokens":5,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":1}}}` + "\n\n"
	for name, c := range map[string]struct {
		body string
		want int64 // -1: not reported
	}{
		"messages stream":  {start + `data: {"usage":{"input_tokens":null,"output_tokens":4000}}` + "\n\n", 4325},
		"cut stream":       {start + `data: {"delta":{"text":"ab`, 326},
		"CRLF":             {strings.ReplaceAll(start, "\n", "\r\n"), 326},
		"broken event":     {": {\"\ndata: {\"a\":[\"\n\n" + start, 326},
		"data in lines":    {"data: {\"usage\":\r\ndata: {\"input_tokens\":3}}\r\n\r\n", 3},
		"chat":             {"\n{\n\n" + `"usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9, "prompt_tokens_details": {"cached_tokens": 6}}}`, 9},
		"responses":        {`data: {"response":{"usage":{"input_tokens":7,"output_tokens":2}}}` + "\n\ndata: [DONE]\n\n", 9},
		"compaction":       {`{"usage":{"input_tokens":1,"output_tokens":2,"iterations":[{"input_tokens":50,"output_tokens":7},{"input_tokens":1,"output_tokens":2}]}}`, 60},
		"model's text":     {`{"text":"\\\",\"usage\":{\"input_tokens\":99}\\","usage":{"input_tokens":8}}`, 8},
		"a tool's input":   {`{"usage":{"input_tokens":8},"content":[{"input":{"usage":{"input_tokens":0,"output_tokens":99}}}]}`, 8},
		"deep, then usage": {`{"a":` + strings.Repeat("[", 999) + "1" + strings.Repeat("]", 999) + `,"usage":{"input_tokens":8}}`, 8},
		"huge":             {`{"usage":{"input_tokens":` + strings.Repeat("9", 99) + `}}`, maxCount},
		"none":             {`{"usage":null,"metadata":{"usage":{"input_tokens":0}},"input_tokens":3}`, -1},
	} {
		for _, size := range []int{1, 7, len(c.body)} {
			var tokens Tokens
			for at := 0; at < len(c.body); at += size {
				_, _ = tokens.Write([]byte(c.body[at:min(at+size, len(c.body))]))
			}
			if got, reported := tokens.Total(); got != max(c.want, 0) || reported != (c.want >= 0) {
				t.Errorf("%s, in chunks of %d: got %d, %v; want %d", name, size, got, reported, c.want)
			}
		}
	}
}

func FuzzTotalNeverFalls(f *testing.F) {
	f.Add([]byte(`data: {"message":{"usage":{"iterations":[{"input_tokens":5}],"output_tokens":1}}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var tokens Tokens
		var before int64
		for i := range body {
			_, _ = tokens.Write(body[i : i+1])
			now, _ := tokens.Total()
			if now < before {
				t.Fatalf("fell from %d to %d", before, now)
			}
			before = now
		}
	})
}
