package pep_test

import (
	"strings"
	"testing"
)

const asJSON = "Content-Type: application/json"

func TestBodiesWithOneReadingAreJudged(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants:
  - {url: "http://a.test/ruled", methods: POST, legs: [], params: {group: audit-committee, text: {content: true}}}
  - {url: "http://a.test/batch", methods: POST, legs: [], params: {"[].op": add}}
  - {url: "http://a.test/none", legs: [], params: {}}`)
	const ruled = "POST http://a.test/ruled "
	for _, head := range clientHeads {
		body := string(twoParts(head, "everyone"))
		a.gets("ok", ruled+body, "Content-Type: "+partsType)
		w.expect("POST a.test /ruled " + strings.TrimSpace(body))
	}
	const dotted = `{"group":"audit-committee","text":{"notes.md":"a&b"}}`
	a.gets("ok", ruled+dotted, "Content-Type: application/x-amz-json-1.1")
	a.gets("ok", `POST http://a.test/batch [{"op":"add"}]`, asJSON)
	a.gets("ok", ruled+`{"group":"audit-committee","text":"&group=everyone"}`, asJSON)
	w.expect("POST a.test /ruled "+dotted, `POST a.test /batch [{"op":"add"}]`, `POST a.test /ruled {"group":"audit-committee","text":"\u0026group=everyone"}`)

	a.gets("parameter_violation", ruled+string(twoParts("X: "+groupHead+"\r\n"+textHead, "everyone")), "Content-Type: "+partsType)
	a.gets("parameter_violation", ruled+dotted, "Content-Type: "+formType+"+json")
	a.gets("parameter_violation", `POST http://a.test/batch [{"op":"add"},{"op":"remove"}]`, asJSON)
	a.gets("parameter_violation", "GET http://a.test/none {  }", asJSON)
	w.expect()
}

func TestGuardedNamesInOtherSpellings(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants: [{url: "http://a.test/p", legs: [], params: any, credential: key}]`)
	const get = "GET http://a.test/p?"
	refusal := a.send(get + "_method=DELETE")
	a.gets(refusal, get+"+_method=DELETE")
	a.gets(refusal, get+"[_method]=DELETE")
	a.gets(refusal, get, "Forwarded: for=a;Host=b.test")
	a.gets("parameter_violation", get+"token=page2")
	w.expect()
	a.gets("ok", get+"[access_token]=x&access[token=x&token=egress-pep-holds-this-secret&method=a", "Forwarded: for=192.0.2.1")
	w.expect("GET a.test /p?method=a")
}
