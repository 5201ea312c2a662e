package toolfilter

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func keepsOnlyKept(name string) bool { return name == "kept" }

// offeredTools reads one message or a batch as a client built on encoding/json does.
func offeredTools(data []byte) (names []string) {
	var batch []json.RawMessage
	if json.Unmarshal(data, &batch) != nil {
		batch = []json.RawMessage{data}
	}
	for _, text := range batch {
		var message struct {
			Result struct{ Tools []struct{ Name string } }
		}
		_ = json.Unmarshal(text, &message) // a lenient client goes on with what it got
		for _, tool := range message.Result.Tools {
			names = append(names, tool.Name)
		}
	}
	return names
}

func expectOnlyKept(t *testing.T, data []byte) {
	t.Helper()
	if slices.ContainsFunc(offeredTools(data), func(name string) bool { return !keepsOnlyKept(name) }) {
		t.Fatalf("a client is offered %s", data)
	}
}

const twoTools = `{"id":1,"result":{"tools":[{"name":"kept"},{"name":"other"}]}}`

func FuzzMessagesOfferOnlyKeptTools(f *testing.F) {
	for _, seed := range []string{
		twoTools, "[" + twoTools + ", 1]", `{"RESULT":{"tool\u017f":[{"name":"kept","Name":"other"},null]}}`, `{"result":{"tools":[],"tools":[]}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		got, err := filterMessages(bytes.Clone(sent), keepsOnlyKept)
		if err != nil {
			return
		}
		expectOnlyKept(t, got)
		if again, err := filterMessages(got.Clone(), keepsOnlyKept); err != nil || !json.Valid(got) || !bytes.Equal(again, got) {
			t.Fatalf("%s became %s, then %s, %v", sent, got, again, err)
		}
	})
}

func FuzzStreamsOfferOnlyKeptTools(f *testing.F) {
	for _, seed := range []string{
		": ping\nid: 1\ndata: " + twoTools + "\n\n", "\ufeffdata:" + twoTools + "\r\r", "data\n\ndata: " + twoTools,
		"data: {\"result\":\r\nevent: message\r\ndata: {\"tools\":[{\"name\":\"other\"}]}}\r\n\r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		read := func(from io.Reader) (string, bool) {
			got, err := io.ReadAll(newStream(io.NopCloser(from), keepsOnlyKept))
			return string(got), err == nil
		}
		got, ok := read(strings.NewReader(sent))
		if slowly, slowOK := read(iotest.OneByteReader(strings.NewReader(sent))); slowly != got || slowOK != ok || strings.Contains(got, "\r") {
			t.Fatalf("whole it gives %q, and byte by byte %q", got, slowly)
		}
		for event := range strings.SplitSeq(strings.TrimPrefix(got, "\ufeff"), "\n\n") {
			var data []byte
			for line := range strings.Lines(event) {
				if value, isData := strings.CutPrefix(line, "data:"); isData {
					data = append(data, value...)
				}
			}
			expectOnlyKept(t, data)
		}
	})
}
