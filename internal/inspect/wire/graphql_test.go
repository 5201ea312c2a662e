package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const shopConfig = `{"format":"graphql",
"fields":{"query":"shop:Shop me:Person","mutation":"note:Person","Shop":"id owner:Person branch:Shop","Person":"name"},
"ids":{"note.input.on":[
  {"name":"the shop","query":"{shop{id}}","path":"shop.id"},
  {"name":"an order","query":"{orders{id ours}}","path":"orders.id","where":{"ours":"true"},"changes":"true"}]}}`

func graphQLRequest(query, variables string) Request {
	quoted, _ := json.Marshal(query) // a string always encodes
	if variables == "" {
		variables = "null"
	}
	return request(fmt.Sprintf(`{"query":%s,"variables":%s}`, quoted, variables))
}

func fragmentBomb() string {
	query := "{shop{...f0}} fragment f20 on S{id}"
	for i := range 20 {
		query += fmt.Sprintf(" fragment f%d on S{...f%d ...f%[2]d}", i, i+1)
	}
	return query
}

var graphQLRows = map[string]struct{ query, variables, want string }{
	"literals":            {`{shop(a: "\u0078", b: [1, true], c: {d: E}) {id __typename}}`, ``, "shop.a=x shop.b=1 shop.b=true shop.c.d=E"},
	"variables":           {`query($a: S = "no", $b: S = "yes", $c: S) {shop(a: $a, b: {in: $b}, c: $c) {id}}`, `{"a":"x","z":1}`, "shop.a=x shop.b.in=yes"},
	"every root":          {`{me: shop(a: 1) {id} ...{b: shop(a: 2) {id}} ...f} fragment f on Q {shop(a: 3) @skip(if: true) {id} me {name}}`, ``, "shop.a=1 shop.a=2 shop.a=3"},
	"other root":          {`{shop: secrets {id}}`, ``, "!out_of_authority"},
	"other operation":     {`mutation {shop {id}}`, ``, "!out_of_authority"},
	"nested":              {`{shop {owner {name: shops {id}}}}`, ``, `!"shop.owner.shops"`},
	"below a leaf":        {`{shop {id {name}}}`, ``, "!out_of_authority"},
	"below __typename":    {`{shop {__typename {name}}}`, ``, "!out_of_authority"},
	"type condition":      {`{shop {owner {... on Shop {id}}}}`, ``, "!out_of_authority"},
	"fragment reused":     {`{shop {...f owner {...f}}} fragment f on Shop {id}`, ``, "!out_of_authority"},
	"two operations":      {`query a {shop {id}} query b {shop {id}}`, ``, "!exactly one query"},
	"subscription":        {`subscription {shop {id}}`, ``, "!exactly one query"},
	"two writes":          {`mutation {a: note {name} ...{b: note {name}}}`, ``, "!exactly one root"},
	"fragment twice":      {`{shop {...f}} fragment f on S {id} fragment f on S {x}`, ``, "!defined twice"},
	"unknown fragment":    {`{shop {...f}}`, ``, "!does not define"},
	"cycle":               {`{shop {...f}} fragment f on S {...f}`, ``, "!too deep"},
	"fragment bomb":       {fragmentBomb(), ``, "!too large"},
	"deep":                {"{shop" + strings.Repeat("{branch", 40) + "{id}" + strings.Repeat("}", 41), ``, "!too deep"},
	"deep value":          {"{shop(a:" + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "){id}}", ``, "!nested more than"},
	"many tokens":         {"{shop{" + strings.Repeat("id ", maxTokens) + "}}", ``, "!tokens"},
	"variable bomb":       {"query($a: S){shop(a:[" + strings.Repeat("$a", 2000) + "]){id}}", `{"a":"` + strings.Repeat("x", 1000) + `"}`, "!too large"},
	"argument twice":      {`{shop(a: 1, a: 2) {id}}`, ``, "!given twice"},
	"member twice":        {`query($v: S) {shop(a: {b: $v, b: 2}) {id}}`, ``, "!given twice"},
	"declared twice":      {`query($a: S = 1, $a: S = 2) {shop(a: $a) {id}}`, ``, "!declared twice"},
	"supplied twice":      {`query($a: S) {shop(a: $a) {id}}`, `{"a":1,"a":2}`, "!repeated"},
	"undeclared":          {`{shop(a: $a) {id}}`, `{"a":1}`, "!not declared"},
	"null over a default": {`query($a: S = 1) {shop(a: $a) {id}}`, `{"a":null}`, "!has a default"},
	"variables as text":   {`{shop {id}}`, `"{}"`, "!JSON object of"},
	"comment":             {"{shop {id #\r}}", ``, "!comment"},
	"block string":        {`{shop(a: """x""") {id}}`, ``, "!block string"},
	"directive":           {`{shop @defer {id}}`, ``, "!directive"},
	"broken":              {`{shop {id}`, ``, "!does not parse"},
	"no id":               {`mutation {note(input: {}) {name}}`, ``, "!is missing"},
	"ids in a list":       {`mutation {note(input: {on: ["S"]}) {name}}`, ``, "!not one id"},
	"inputs in a list":    {`mutation {note(input: [{on: "S"}]) {name}}`, ``, "!not one id"},
	"nothing to ask":      {`mutation {note(input: {on: "S"}) {name}}`, ``, "!only the service can confirm"},
}

func TestGraphQL(t *testing.T) {
	format := compile(t, shopConfig)
	for name, row := range graphQLRows {
		t.Run(name, func(t *testing.T) { expect(t, format, graphQLRequest(row.query, row.variables), row.want) })
	}
}

func TestGraphQLEnvelope(t *testing.T) {
	format := compile(t, shopConfig)
	for body, want := range map[string]string{
		`{"query":"query a{shop(a:1){id}}","operationName":"a"}`: "shop.a=1",
		`{"query":"query a{shop{id}}","operationName":"b"}`:      "!operationName",
		`{"query":"{shop{id}}","extensions":{}}`:                 "!JSON object of",
		`{"query":"{shop{id}}","Query":"{x}"}`:                   "!JSON object of",
		`[{"query":"{shop{id}}"}]`:                               "!not a JSON object",
		``:                                                       "!exactly one query",
	} {
		expect(t, format, request(body), want)
	}
	queried, long, form := graphQLRequest("{shop{id}}", ""), graphQLRequest("{shop{id}}", ""), request("query={shop{id}}")
	queried.Query, long.MaxBytes, form.Header["Content-Type"] = "query=x", 10, []string{"application/x-www-form-urlencoded"}
	expect(t, format, queried, "!no query")
	expect(t, format, long, "!longer than")
	expect(t, format, form, "!JSON object of")
}

func asking(t *testing.T, cache *IDCache, ask func([]byte) ([]byte, error)) IdentifyFunc {
	return func(lookups *Lookups, id string) (Identity, error) {
		return cache.Identify(t.Context(), "", lookups, id, ask)
	}
}

func TestIDsComeFromLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		format, cache, asked := compile(t, shopConfig), &IDCache{}, map[string]int{}
		answer, failure := `{"data":{"shop":{"id":"S"},"orders":[{"id":"O1","ours":true},{"id":"O2","ours":false},{"id":"O3"},null]}}`, error(nil)
		note := func(id, want string) {
			t.Helper()
			r := graphQLRequest(`mutation($in: I) {note(input: $in) {name}}`, `{"in":{"on":"`+id+`"}}`)
			r.Identify = asking(t, cache, func(body []byte) ([]byte, error) {
				asked[string(body)]++
				return []byte(answer), failure
			})
			expect(t, format, r, want)
		}
		askedSoFar := func(orders int) {
			t.Helper()
			if len(asked) != 2 || asked[`{"query":"{shop{id}}"}`] != 1 || asked[`{"query":"{orders{id ours}}"}`] != orders {
				t.Errorf("asked %v, want %d for orders", asked, orders)
			}
		}
		note("O1", "note.input.on=an order")
		note("O1", "note.input.on=an order")
		note("S", "note.input.on=the shop")
		askedSoFar(1)

		// Misses that wait together share one asking, a whole interval after the last.
		start := time.Now()
		var misses sync.WaitGroup
		for _, id := range []string{"O2", "O3", "the shop", ""} {
			misses.Go(func() { note(id, "!is not the id of the shop or an order") })
		}
		misses.Wait()
		askedSoFar(2)
		if waited := time.Since(start); waited != lookupInterval {
			t.Errorf("the fake clock moved by %v", waited)
		}

		time.Sleep(time.Millisecond)
		answer = `{"errors":[{"message":"slow down"}]}`
		note("O4", "!channel_failure")
		failure = errors.New("ask: down")
		note("O4", "ask: down")
		answer, failure = `{"data":{"orders":[{"id":"O4","ours":true}]}}`, nil
		note("O4", "note.input.on=an order")
	})
}

func TestNearestNamesAFieldThatNoViewHas(t *testing.T) {
	formats := []Format{
		compile(t, `{"format":"graphql","fields":{"query":"shop:Shop","Shop":"orders:Order","Order":"id"}}`),
		compile(t, `{"format":"graphql","fields":{"query":"shop:Shop","Shop":"id name city"}}`),
	}
	for query, want := range map[string]string{
		`{shop{id name safe}}`:              `1 out_of_authority: no grant allows the field "shop.safe"`,
		`{shop{orders{id safe}}}`:           `0 out_of_authority: no grant allows the field "shop.orders.safe"`,
		`{shop{id name city orders{safe}}}`: `0 out_of_authority: no grant allows the field "shop.orders.safe"`,
		`{shop{id name city orders{id}}}`:   `1 out_of_authority: no one grant allows the field "shop.orders" together`,
		`{shop{id}`:                         `0 <nil>`,
	} {
		refusals := make([]error, len(formats))
		for i, format := range formats {
			_, refusals[i] = format.Read(graphQLRequest(query, ""))
		}
		if at, refusal := Nearest(refusals); !strings.HasPrefix(fmt.Sprintf("%d %v", at, refusal), want) {
			t.Errorf("%s: got %d %v", query, at, refusal)
		}
	}
}

func TestBadConfigs(t *testing.T) {
	const withIDs = `{"format":"graphql","fields":{"query":"a"},"ids":`
	for _, config := range []string{
		`[]`, `{}`, `{"format":"soap"}`, `{"format":"git-receive-pack","fields":{}}`, `{"format":"graphql"}`,
		`{"format":"graphql","fields":{"query":"a:Missing"}}`, `{"format":"graphql","fields":{"query":"a a"}}`,
		withIDs + `{"a.id":[]}}`,
		withIDs + `{"b.id":[{"name":"n","query":"{a}","path":"a"}]}}`,
		withIDs + `{"a.id":[{"name":"n","query":"mutation{a}","path":"a"}]}}`,
		withIDs + `{"a.id":[{"name":"n","query":"{a}"}]}}`,
		withIDs + `{"a.id":[{"name":"n","query":"{a}","path":"a","changes":"yes"}]}}`,
		withIDs + `{"a.id":[{"name":"n","query":"{a}","path":"a","were":{}}]}}`,
		withIDs + `{"a.id":[{"name":"n","query":"{a}","path":"a.id","where":{"b.c":"d"}}]}}`,
		`{"format":"graphql","fields":{"query":"a"},"markdown":["b.text"]}`, `{"format":"rest","searches":{"q":[]}}`,
		`{"format":"rest","path":"/(?P<id>.*)"}`, `{"format":"rest","path":"("}`,
		`{"format":"rest","ids":{"id":[{"name":"n","query":"{a}","path":"a"}]}}`,
	} {
		if _, err := Compile([]byte(config)); err == nil {
			t.Errorf("%s was accepted", config)
		}
	}
}

func FuzzGraphQL(f *testing.F) {
	for _, row := range graphQLRows {
		f.Add(row.query, row.variables)
	}
	format := compile(f, shopConfig)
	f.Fuzz(func(t *testing.T, query, variables string) {
		reading, err := format.Read(graphQLRequest(query, variables))
		onlyRefuses(t, err)
		// With nothing to ask, no id is confirmed, so no mutation can pass.
		for _, root := range reading.Params {
			if root.Name != "shop" && root.Name != "me" {
				t.Errorf("the root %s passed", root.Name)
			}
		}
	})
}
