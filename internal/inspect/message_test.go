package inspect

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

func TestTheParameterDigestIsThatOfTheCanonicalForm(t *testing.T) {
	fields := rapid.MapOfN(rapid.StringMatching(`(Content-)?[A-Z][a-z_~^]{0,3}`), rapid.SliceOfN(rapid.String(), 1, 3), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		url, _ := mission.ParseURL("https://api.test/a%20b")
		url.Query = rapid.String().Draw(t, "query")
		action := Message{Method: "POST", URL: url, Header: fields.Draw(t, "header"), Trailer: fields.Draw(t, "trailer")}
		content := map[string][]string{}
		for name, values := range action.Header {
			if strings.HasPrefix(name, "Content-") {
				content[strings.ToLower(name)] = values
			}
		}
		want, err := evidence.Digest(struct {
			Method   string              `json:"method"`
			URL      string              `json:"url"`
			Headers  map[string][]string `json:"headers"`
			Body     string              `json:"body"`
			Trailers map[string][]string `json:"trailers,omitempty"`
		}{action.Method, url.String(), content, string(digest.Append(nil, action.Body.SHA256)), action.Trailer})
		if err != nil || action.Digest() != want {
			t.Fatalf("%s is not canonical (%v)", action.AppendBound(nil), err)
		}
	})
}
