package mission_test

import (
	"encoding/json"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

// Stored Missions have an authority_hash over this JSON, and export recomputes it
// from their files. A new member must therefore be left out when it is not used.
func TestAGrantsJSONNeverChanges(t *testing.T) {
	spec, err := mission.Parse("m.yaml", []byte(`
grants:
  - url: https://a.test
  - {name: n, url: "http://*.a.test:81/x/*", methods: post, legs: [], credential: c, max_calls: 2, approval: always, permit: presented, emits: plan,
     params: {a: {one_of: [x, 1, 1.10, true], optional: true}, b: {prefix: p, domain: d.test, matches: m, min: 1, max: 2, max_bytes: 3, content: true}}}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `[{"name":"grant-1","url":"https://a.test/**","methods":["GET","HEAD"],"legs":["external_comm","untrusted_input"],"max_calls":null},` +
		`{"name":"n","url":"http://*.a.test:81/x/*","methods":["POST"],"legs":[],"credential":"c","params":{` +
		`"a":{"one_of":["x",1,{"number":"1.10"},true],"optional":true},` +
		`"b":{"prefix":"p","domain":"d.test","matches":"m","min":"1","max":"2","max_bytes":3,"content":true}},` +
		`"max_calls":2,"requires_action_approval":true,"requires_presented_permit":true,"emits":"plan"}]`
	if got, _ := json.Marshal(spec.Grants); string(got) != want {
		t.Errorf("got %s", got)
	}
}
