package mission

import (
	"errors"
	"strings"
	"testing"
)

func TestMistakesInAProfilesReplies(t *testing.T) {
	for keys, want := range map[string]string{
		"answer: {status: 302}":                             "cannot give this status",
		"answer: {status: 407}":                             "cannot give this status",
		"answer: {status: 204, body: x}":                    "has no body",
		`answer: {content_type: "a/b\r\nSet-Cookie: x"}`:    "not a media type",
		"answer: {}, refusals: [{status: 404}]":             "both answers and refuses",
		"refusals: [{at: params, status: 200}]":             "look like a success",
		"refusals: [{at: params, body: '[]'}]":              "not a JSON object",
		"refusals: [{status: 404}, {at: params}]":           "whole endpoint",
		"effect: write, follow: b.test":                     "only a read",
		"new_members: {never: x}":                           "does not fit",
		"params: {}, new_members: {never: x, types: [a.b]}": "does not fit",
	} {
		_, err := ParseCompiled("m.yaml", []byte("grants: [{profile: p}]"), []byte("[[{name: n, url: 'https://a.test', "+keys+"}]]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestARefusedEndpointGrantsAndHidesNothing(t *testing.T) {
	const compiled = "[[{name: n, url: 'https://a.test/x', methods: [GET, WEBSOCKET], refusals: [{status: 426}]}]]"
	spec, err := ParseCompiled("m.yaml", []byte("grants: [{profile: p}, {url: 'https://a.test'}]"), []byte(compiled))
	if err != nil {
		t.Fatal(err)
	}
	if grants, err := spec.Cover("GET", mustURL(t, "https://a.test/x")); err != nil || len(spec.Grants) != 1 || grants[0] != spec.Grants[0] {
		t.Errorf("the Mission's own grant does not decide: %v", err)
	}
	_, err = spec.Cover(MethodWebSocket, mustURL(t, "https://a.test/x"))
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Reason != OutOfAuthority || refusal.Form == nil || refusal.Form.Status != 426 {
		t.Errorf("got %#v", err)
	}
}
