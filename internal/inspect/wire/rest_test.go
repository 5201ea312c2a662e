package wire

import (
	"testing"
	"testing/synctest"
)

const notesConfig = `{"format":"rest","path":"/shops/(?P<shop>[0-9]+)/notes","lookups_at":"/graphql","markdown":["text"],"ids":{
"shop":[{"name":"our shop","query":"{shops{number ours}}","path":"shops.number","where":{"ours":"true"}}],
"on":[{"name":"an order","query":"{shops{ours orders{id}}}","path":"shops.orders.id","where":{"shops.ours":"true"}}]}}`

func TestREST(t *testing.T) {
	const ours = "/shops/1/notes"
	synctest.Test(t, func(t *testing.T) {
		format := compile(t, notesConfig)
		for _, row := range []struct{ path, query, body, want string }{
			{ours, "", `{"on":10,"text":"vec![0]"}`, "on=an order text=vec![0]"},
			{ours, "", `{"on":"10","text":null}`, "on=an order text=null"},
			{ours, "on=10", "", "on=an order"},
			{"/shops/2/notes", "", `{"on":10}`, "!out_of_authority: the shop in the path is not the id of our shop"},
			{"/shops/01/notes", "", `{"on":10}`, "!out_of_authority"},
			{"/shops/%31/notes", "", `{"on":10}`, "!out_of_authority"},
			{"/shops/2" + ours, "", `{"on":10}`, "!out_of_authority"},
			{ours, "", `{"on":20}`, "!is not the id of an order"},
			{ours, "", `{"on":"an order"}`, "!is not the id of an order"},
			{ours, "", `{"on":[10]}`, "!not one id"},
			{ours, "", `{}`, "!is missing"},
			{ours, "on=10&on=20", "", "!given twice"},
			{ours, "on=10", `{"text":"a"}`, "!beside its body"},
			{ours, "", `{"on":10,"text":"![](//a.test)"}`, "!has an image"},
			{ours, "", `{"on":10,"text":["![](//a.test)"]}`, "!not one id or text"},
		} {
			r := request(row.body)
			r.Path, r.Query = row.path, row.query
			r.Identify = asking(t, &IDCache{}, func([]byte) ([]byte, error) {
				return []byte(`{"data":{"shops":[{"number":1,"ours":true,"orders":[{"id":"10"}]},{"number":2,"ours":false,"orders":[{"id":"20"}]}]}}`), nil
			})
			expect(t, format, r, row.want)
		}
	})
	if path := LookupPath([]byte(notesConfig)); path != "/graphql" {
		t.Errorf("lookups go to %q", path)
	}
}
