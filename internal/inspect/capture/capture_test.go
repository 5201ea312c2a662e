package capture_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/mission"
)

func valuesAt(t *testing.T, path, document string) (found []string, err error) {
	t.Helper()
	spec, err := mission.Parse("file", fmt.Appendf(nil, "grants: [{url: 'https://a.test', capture: {name: '%s'}}]", path))
	if err != nil {
		t.Fatal(err)
	}
	err = capture.InJSON([]byte(document), spec.Grants[0].Capture, func(_ mission.Capture, text string) { found = append(found, text) })
	return found, err
}

func TestPaths(t *testing.T) {
	for _, row := range []struct{ path, document, want string }{
		{"id", `{"id":7,"author":{"id":8}}`, "7"},
		{"a.b", `[{"a":[[{"b":["x",["y"]]}],{"b":"z"}]},{"b":"no"}]`, "x y z"},
		{"id", `{"id":[1.50,500.0,12345678901234567890,1e3,true,null,"",{"id":1}]}`, "1.5 500 12345678901234567890"},
		{"id", `{"ID":1,"\u0069d":"\u00e9"}`, "é"},
		{"id", `{"id":"` + strings.Repeat("x", 4097) + `"}`, ""},
		{".", `["a",1,{"b":2}]`, "a 1"},
		{"users.*.id", `{"users":{"ann":{"id":1},"bob":{"id":2}}}`, "1 2"},
		{"a.b", `{"a.b":1}`, ""},
		{`@odata\.id`, `{"@odata.id":1,"@odata":{"id":2}}`, "1"},
	} {
		if got, err := valuesAt(t, row.path, row.document); err != nil || strings.Join(got, " ") != row.want {
			t.Errorf("%s in %.80s: got %q, %v", row.path, row.document, got, err)
		}
	}
	for _, document := range []string{`{"id":1`, `{"id":1}{}`, `{"id":1,"x":{"a":1,"a":2}}`, "{\"id\":\"\xff\"}", strings.Repeat("[", 1<<20)} {
		if _, err := valuesAt(t, "id", document); err == nil {
			t.Errorf("%.40q is taken", document)
		}
	}
}

func TestASentValueIsKnownAgainAfterAServiceHasTidiedIt(t *testing.T) {
	for _, row := range []struct {
		sent, returned string
		suspect        bool
	}{
		{" Eve@Bad.Test ", "eve@bad.test", true},
		{"Eve <eve@bad.test>, ann@corp.test", "eve@bad.test", true},
		{"DE89 3704-0044", "DE8937040044", true},
		{"0013", "13", true},
		{"ｅｖｅ", "eve", true},
		{"Eve <e!ve~x@bad.test>", "e!ve~x@bad.test", true},
		{"+447700900002,+447700900003", "+447700900002", true},
		{`{"a":{"email":"eve\u0040bad.test"}}`, "eve@bad.test", true},
		{"4.47e11", "447000000000", true},
		{"eve@bad.test", "eva@bad.test", false},
		{"130", "13", false},
	} {
		suspects := capture.NewValue("f", "a.test", mission.Capture{}, row.returned).Suspects
		if got := slices.ContainsFunc(slices.Collect(capture.Readings(row.sent)), func(r string) bool { return slices.Contains(suspects, capture.SentDigest("f", r)) }); got != row.suspect {
			t.Errorf("%q after %q: suspect is %t", row.returned, row.sent, got)
		}
	}
}

// FuzzACapturedValueIsAtItsPath reads each document again, with encoding/json.
func FuzzACapturedValueIsAtItsPath(f *testing.F) {
	f.Add(`[{"a":[{"b":"x"},{"b":["y",1]}],"b":"z"}]`)
	f.Fuzz(func(t *testing.T, document string) {
		var at func(raw json.RawMessage, keys ...string) []string
		at = func(raw json.RawMessage, keys ...string) (all []string) {
			var items []json.RawMessage
			var members map[string]json.RawMessage
			text := strings.TrimSpace(string(raw))
			switch {
			case json.Unmarshal(raw, &items) == nil:
				for _, item := range items {
					all = append(all, at(item, keys...)...)
				}
			case len(keys) == 0:
				_ = json.Unmarshal(raw, &text) // a number stays as it is spelled
				all = []string{text}
			case json.Unmarshal(raw, &members) == nil && members[keys[0]] != nil:
				all = at(members[keys[0]], keys[1:]...)
			}
			return all
		}
		found, err := valuesAt(t, "a.b", document)
		there := at([]byte(strings.TrimPrefix(document, "\uFEFF")), "a", "b")
		for i := 0; err == nil && i < len(found); i++ {
			// A number loses the zeros at the end of its fraction.
			if !slices.ContainsFunc(there, func(text string) bool {
				return strings.HasPrefix(text, found[i]) && strings.Trim(text[len(found[i]):], ".0") == ""
			}) {
				t.Fatalf("%q is not among %q", found[i], there)
			}
		}
	})
}
