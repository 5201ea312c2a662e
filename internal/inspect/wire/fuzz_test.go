package wire

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzPushShowsEveryRef splits an accepted body as git does, and expects the same refs.
func FuzzPushShowsEveryRef(f *testing.F) {
	for _, row := range pushRows {
		if len(row.body) < 1<<10 {
			f.Add(row.body)
		}
	}
	format := compile(f, gitConfig)
	f.Fuzz(func(t *testing.T, body string) {
		reading, err := format.Read(request(body))
		if err != nil {
			return
		}
		var got, want []string
		for pair := range slices.Chunk(reading.Params, 2) {
			got = append(got, pair[0].Value.Text, strconv.FormatBool(pair[1].Value.Text == "delete"))
		}
		for !strings.HasPrefix(body, "0000") {
			size, _ := strconv.ParseUint(body[:4], 16, 16)
			line, _, _ := strings.Cut(strings.TrimSuffix(body[4:size], "\n"), "\x00")
			if words := strings.SplitN(line, " ", 3); words[0] != "shallow" {
				want = append(want, words[2], strconv.FormatBool(strings.Trim(words[1], "0") == ""))
			}
			body = body[size:]
		}
		if !slices.Equal(got, want) || (body != "0000" && !strings.HasPrefix(body, "0000PACK")) {
			t.Fatalf("read as %q; git has %q, and then %q", got, want, body)
		}
	})
}

func FuzzAnArgumentReadsAlikeHoweverItIsGiven(f *testing.F) {
	for _, seed := range []string{"plain", `") {id} secrets(a: "`, "é\n\\u0041 #", "\U0001f600\u2028"} {
		f.Add(seed)
	}
	format := compile(f, shopConfig)
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) || len(value) > 1<<10 {
			t.Skip()
		}
		encoded, _ := json.Marshal(value)
		quoted, want := string(encoded), "shop.a="+value
		if got := outcome(format, graphQLRequest(`query($v: S) {shop(a: $v) {id}}`, `{"v":`+quoted+`}`)); got != want {
			t.Fatalf("as a variable: %q", got)
		}
		// A literal that servers could read in two ways may be refused.
		for _, query := range []string{`{shop(a: ` + quoted + `) {id}}`, `query($v: S = ` + quoted + `) {...f} fragment f on Q {shop(a: $v) {id}}`} {
			if got := outcome(format, graphQLRequest(query, "")); got != want && !strings.HasPrefix(got, "parameter_violation") {
				t.Fatalf("%s gave %q", query, got)
			}
		}
	})
}
