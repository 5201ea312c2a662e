package pep_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

const (
	asJSON      = "Content-Type: application/json"
	notifyGrant = `{url: "http://a.test/ruled", methods: [GET, POST], legs: [], params: {group: audit-committee,
    to: {prefix: team/, optional: true}, text: {content: true}, file: {content: true, optional: true}}}`
	toRuled = "POST http://a.test/ruled "
)

// clientSamples returns bodies that were recorded from real clients. Each line has a client, a type and a body.
func clientSamples() (samples []sample) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/clients.txt")))) {
		var client string
		s := sample{Method: http.MethodPost, Path: "/ruled"}
		must(fmt.Sscanf(line, "%s %q %q", &client, &s.Type, &s.Body))
		samples = append(samples, s)
	}
	return samples
}

func TestWhatRealClientsSendArrivesUnchanged(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [" + notifyGrant + "]")
	for _, s := range clientSamples() {
		a.gets("parameter_violation", toRuled+strings.Replace(string(s.Body), boundGroup, "everyone-at-all", 1), "Content-Type: "+s.Type)
		a.gets("ok", toRuled+string(s.Body), "Content-Type: "+s.Type)
		w.expect("POST a.test /ruled " + strings.TrimSpace(string(s.Body)))
	}
}

func TestBodiesWithOneReadingAreJudged(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [" + notifyGrant + "]")
	const notice = `{"group":"audit-committee","text":{"notes.md":"a?b=c&d=e"}}`
	a.gets("ok", toRuled+notice, "Content-Type: application/x-amz-json-1.1")
	a.gets("ok", toRuled+"["+notice+","+notice+"]", asJSON)
	a.gets("ok", `POST http://a.test/ruled?group=audit-committee [{"text":1},{"text":2}]`, asJSON)
	a.gets("ok", toRuled+`{"group":"audit-committee","text":"&group=everyone"}`, asJSON)
	w.expect("POST a.test /ruled "+notice, "POST a.test /ruled ["+notice+","+notice+"]", `POST a.test /ruled?group=audit-committee [{"text":1},{"text":2}]`,
		`POST a.test /ruled {"group":"audit-committee","text":"\u0026group=everyone"}`)

	for _, other := range []string{`{"group":"everyone","text":1}`, `{"text":1}`, `{}`, `"everyone"`, "[" + notice + "]"} {
		a.gets("parameter_violation", toRuled+"["+notice+","+other+"]", asJSON)
		a.gets("parameter_violation", toRuled+"["+other+","+notice+"]", asJSON)
	}
	a.gets("parameter_violation", toRuled+"[]", asJSON)
	a.gets("parameter_violation", toRuled+notice, "Content-Type: "+formType+"+json")
	a.gets("parameter_violation", toRuled+"group=audit-committee&text=x&to=team%2F%FF")
	a.gets("parameter_violation", "GET http://a.test/ruled group=audit-committee&text=x")
	chunked := request(toRuled+notice, asJSON)
	chunked.ContentLength, chunked.Trailer = -1, http.Header{"X-Note": {"x"}}
	response, err := a.client.Do(chunked)
	must(0, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("a request with a trailer got %s", response.Status)
	}
	w.expect()
}

func TestAnArrayIsNoWayAroundMaxCalls(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants: [{url: "http://a.test/ruled", methods: POST, legs: [], max_calls: 1, params: {n: 1}}]`)
	a.gets("parameter_violation", toRuled+`[{"n":1},{"n":1}]`, asJSON)
	a.gets("ok", toRuled+`[{"n":1}]`, asJSON)
	w.expect(`POST a.test /ruled [{"n":1}]`)
}

func TestEachElementOfAnArrayIsAWrite(t *testing.T) {
	w := newWorld(t)
	a := w.agent("budget: {writes: 2}\n" + `grants: [{url: "http://a.test/ruled", methods: POST, legs: [], params: {n: 1}}]`)
	a.gets("quota_exceeded", toRuled+`[{"n":1},{"n":1},{"n":1}]`, asJSON)
	a.gets("ok", toRuled+`[{"n":1},{"n":1}]`, asJSON)
	a.gets("quota_exceeded", toRuled+`{"n":1}`, asJSON)
	w.expect(`POST a.test /ruled [{"n":1},{"n":1}]`)
}

func TestADottedKeyPassesOnlyWhereNoRuleLooks(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants: [{url: "http://a.test/ruled", methods: POST, legs: [], params: {files: {content: true},
    meta: {content: true, optional: true}, meta.owner.name: {one_of: [bob], optional: true}}}]`)
	a.gets("parameter_violation", toRuled+`{"files":{},"meta":{"owner.name":"bob"}}`, asJSON)
	a.gets("parameter_violation", toRuled+`{"files":{},"meta.owner.name":"bob"}`, asJSON)
	a.gets("ok", toRuled+`{"files":{"notes.md":"hi"}}`, asJSON)
	w.expect(`POST a.test /ruled {"files":{"notes.md":"hi"}}`)
}

func TestProfilesTakeOnlyTheBodiesOfTheirOperations(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants:
  - {profile: npm, with: {registry: "http://a.test"}}
  - {profile: openai, credential: "", with: {base_url: "http://b.test/v1"}}`)
	a.gets("parameter_violation", "GET http://a.test/left-pad {  }", asJSON)
	a.gets("parameter_violation", `GET http://b.test/v1/models {"client_version":"1"}`, asJSON)
	a.gets("parameter_violation", `POST http://b.test/v1/responses [{"model":"m"}]`, asJSON)
	w.expect()
	const prompt = `{"model":"m","input":"a&model=b"}`
	a.gets("ok", "GET http://a.test/left-pad")
	a.gets("ok", "POST http://b.test/v1/responses "+prompt, asJSON)
	w.expect("GET a.test /left-pad", "POST b.test /v1/responses "+prompt)
}

func TestGuardedNamesInOtherSpellings(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants: [{url: "http://a.test/p", legs: [], params: any, credential: key}]`)
	const get = "GET http://a.test/p?"
	a.gets("policy_denied", get+"+_method=DELETE")
	a.gets("policy_denied", get+"[_method]=DELETE")
	a.gets("policy_denied", get+"_HttpMethod=DELETE")
	a.gets("policy_denied", get, "X_Forwarded_Prefix: /admin")
	a.gets("policy_denied", get, "Forwarded: for=a;Host=b.test")
	a.gets("parameter_violation", get+"token=page2")
	w.expect()
	a.gets("ok", get+"[access_token]=x&access[token=x&token=egress-pep-holds-this-secret&method=a&auth[token]=b", "Forwarded: for=192.0.2.1")
	w.expect("GET a.test /p?method=a&auth[token]=b")
}
