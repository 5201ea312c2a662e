package params

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/mission"
)

func FuzzFormAgreesWithNetURL(f *testing.F) {
	for _, seed := range []string{"a=1&b&a=2", "&&=&a+b=%20%2B=", "a=1;b=2", "a=%zz", "%ff=\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		params, err := Parse(query, nil, nil)
		want, stockErr := url.ParseQuery(query)
		got := url.Values{}
		for _, param := range params {
			got.Add(param.Name, param.Value.Text)
		}
		if err == nil && (stockErr != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("read as %q, %v; net/url has %q, %v", got, err, want, stockErr)
		}
	})
}

// asDecoded returns what encoding/json would make of the value.
func asDecoded(v mission.Value) any {
	switch v.Kind {
	case mission.Object:
		members := map[string]any{}
		for _, member := range v.Members {
			members[member.Name] = asDecoded(member.Value)
		}
		return members
	case mission.List:
		items := []any{}
		for _, item := range v.Items {
			items = append(items, asDecoded(item))
		}
		return items
	case mission.Number:
		return json.Number(v.Text)
	case mission.Bool:
		return v.Text == "true"
	case mission.Null:
		return nil
	}
	return v.Text
}

func FuzzJSONAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1.10,-0,1e9,{"b.c":"\u00e9\ud83d\ude00"}],"c":null,"d":[[],{}],"e":false}`,
		`{"a":1,"\u0061":2}`, `{"a":"\ud800"}`, `{"a":1} {}`, `[{"a":1},{"a":2,"b":[]}]`, `{"a":[1,]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		members, err := parseJSON(body, true)
		if err != nil {
			return
		}
		root := mission.Value{Kind: mission.Object, Members: members}
		if bytes.TrimSpace(body)[0] == '[' {
			root = mission.Value{Kind: mission.List}
			for _, member := range members {
				if member.Value.Element > len(root.Items) {
					root.Items = append(root.Items, mission.Value{Kind: mission.Object})
				}
				root.Items[member.Value.Element-1].Members = append(root.Items[member.Value.Element-1].Members, member)
			}
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		got := asDecoded(root)
		if !json.Valid(body) || decoder.Decode(&want) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("read as %#v; encoding/json has %#v", got, want)
		}
	})
}

func FuzzMultipartAgreesWithReadForm(f *testing.F) {
	const part = "--B\r\nContent-Disposition: form-data; name=\"a\""
	for _, seed := range []string{
		part + "\r\n\r\nx\r\n" + part + "\r\nContent-Type: text/plain\r\n\r\n\r\n--B--\r\n",
		part + "; filename=\"f\"\r\n\r\nxyz\r\n--B--", part + "\r\n\r\nx\n--B--", "--B--",
		part + "\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n=41\r\n--B--",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		params, err := Parse("", typed("multipart/form-data; boundary=B"), body)
		if err != nil || len(params) == 0 {
			return
		}
		form, err := multipart.NewReader(bytes.NewReader(body), "B").ReadForm(1 << 30)
		if err != nil {
			t.Fatalf("read as %s; ReadForm has %v", show(params), err)
		}
		got, want := map[string][]int{}, map[string][]int{}
		for _, param := range params {
			if param.Value.Kind == mission.Text && !slices.Contains(form.Value[param.Name], param.Value.Text) {
				t.Fatalf("read as %s; ReadForm has %q", show(params), form.Value)
			}
			got[param.Name] = append(got[param.Name], param.Value.Size)
		}
		for name := range got {
			for _, text := range form.Value[name] {
				want[name] = append(want[name], len(text))
			}
			for _, file := range form.File[name] {
				want[name] = append(want[name], int(file.Size))
			}
			slices.Sort(got[name])
			slices.Sort(want[name])
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("the sizes are %v; ReadForm has %v", got, want)
		}
	})
}

func FuzzErrorsRepeatNoValue(f *testing.F) {
	f.Add(jsonType, `{"a":"`, `\x"}`)
	f.Add(jsonType, `{"a":"`, `","a":1}`)
	f.Add(formType, `a=%`, `;`)
	f.Add("multipart/form-data; boundary=B", "--B\r\nContent-Disposition: form-data\r\n\r\n", "\r\n--B--")
	f.Fuzz(func(t *testing.T, contentType, before, after string) {
		// A name may be quoted, and the space keeps this from passing for one.
		const value = "hunter2 hunter2"
		if strings.Contains(strings.ToLower(contentType+before+after), "hunter2") {
			t.Skip()
		}
		text := before + value + after
		_, inBody := Parse("", typed(contentType), []byte(text))
		_, inQuery := Parse(text, nil, nil)
		for _, err := range []error{inBody, inQuery} {
			if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.ContainsFunc(err.Error(), func(r rune) bool { return !strconv.IsPrint(r) })) {
				t.Fatalf("unfit error %q", err)
			}
		}
	})
}

func FuzzRewriteChangesOnlyWhatItNames(f *testing.F) {
	f.Add("drop=1&a=2&%73et=3", "", false, "", "x y&z")
	f.Add("set=1", `{"dr\u006fp":1,"a":{"drop":[1.10]},"set":null}`, true, "", `"`)
	f.Add("a=1", "drop&b=%20&set=1&set=2", false, "", "")
	f.Add("", `{"drop":1}`, true, "identity", "x")
	f.Add("", `{"drop":1,"drop":2}`, true, "", "x")
	f.Fuzz(func(t *testing.T, query, body string, asJSON bool, coding, value string) {
		if !utf8.ValidString(value) {
			t.Skip()
		}
		header := typed(formType)
		if asJSON {
			header = typed(jsonType)
		}
		if coding != "" {
			header.Set("Content-Encoding", coding)
		}
		set := mission.Param{Name: "set", Value: scalar(mission.String, value)}
		newQuery, newBody := Rewrite(query, header, []byte(body), []string{"drop"}, []mission.Param{set})
		got, err := Parse(newQuery, header, newBody)
		if err != nil {
			return
		}
		if !asJSON || body == "" {
			set.Value.Kind = mission.Text
		}
		named := func(p mission.Param) bool {
			return p.Name == "drop" || p.Name == "set" || p.Value.Kind == mission.Text && (ReadsAs(p.Name, "drop") || ReadsAs(p.Name, "set"))
		}
		if slices.IndexFunc(got, named) != len(got)-1 || len(got) == 0 || !reflect.DeepEqual(got[len(got)-1], set) {
			t.Fatalf("the rules would see %s", show(got))
		}
		if before, err := Parse(query, header, []byte(body)); err == nil && !reflect.DeepEqual(append(slices.DeleteFunc(before, named), set), got) {
			t.Fatalf("%q and %q became %q and %q", query, body, newQuery, newBody)
		}
	})
}
