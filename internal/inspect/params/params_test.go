package params

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data; boundary=BB"
	named         = "Content-Disposition: form-data; name=a"
)

func typed(contentType string) textproto.MIMEHeader {
	return textproto.MIMEHeader{"Content-Type": {contentType}}
}

func onePart(head, content string) string {
	return "--BB\r\n" + head + "\r\n\r\n" + content + "\r\n--BB--\r\n"
}

func show(params []mission.Param) string {
	var parts []string
	for _, param := range params {
		parts = append(parts, param.Name+"="+showValue(param.Value))
	}
	return strings.Join(parts, " ")
}

func showValue(v mission.Value) string {
	switch v.Kind {
	case mission.Object:
		return fmt.Sprintf("{%s}/%d", show(v.Members), v.Size)
	case mission.List:
		var items []string
		for _, item := range v.Items {
			items = append(items, showValue(item))
		}
		return fmt.Sprint(items)
	case mission.File:
		return fmt.Sprintf("file/%d", v.Size)
	case mission.Text:
		return "<" + v.Text + ">"
	case mission.String:
		return `"` + v.Text + `"`
	}
	return v.Text
}

func TestParse(t *testing.T) {
	for _, c := range []struct{ query, contentType, body, want string }{
		{"a=1+2&&%62=%3B&a&c==", "", "", "a=<1 2> b=<;> a=<> c=<=>"},
		{"a=1", formType + "; charset=UTF-8", "a=2", "a=<1> a=<2>"},
		{"", "Application/Vnd.API+JSON", ` {"\u0061": [1.10, "é", null], "b": {"c": true}} `, `a=[1.10 "é" null] b={c=true}/11`},
		{"", multipartType, onePart(named, "x\r\n\r\ny\n"), "a=<x\r\n\r\ny\n>"},
		{"", multipartType, onePart(named, ""), "a=<>"},
		{"", multipartType, onePart(named+`; filename="é.txt"; filename*=utf-8''%C3%A9.txt`, "abc"), "a=file/3"},
		{"", multipartType, onePart(`Content-Disposition:form-data; filename="name.txt"; name=":a"`, "abc"), ":a=file/3"},
		{"", multipartType, onePart(named+`; filename="C:\a;b=c"`+"\r\nContent-Type: video/webm;codecs=vp8,opus", "abc"), "a=file/3"},
		{"a[b]=c[d]=e", "application/json; odata=verbose; charset=ISO-8859-1", `{"a":1}`, "a[b]=<c[d]=e> a=1"},
		{"a=1" + strings.Repeat("&", fieldsAlwaysRead) + "a=2", "", "", "a=<1> a=<2>"},
		{"", `multipart/form-data; charset=utf-8; boundary="BB"`, "--BB--\r\n", ""},
	} {
		if got, err := Parse(c.query, typed(c.contentType), []byte(c.body)); err != nil || show(got) != c.want {
			t.Errorf("%q: got %q, %v", c, show(got), err)
		}
	}
}

func TestParseReadsWhatAClientLibraryWrites(t *testing.T) {
	var body bytes.Buffer
	writer := multipart.NewWriter(&body)
	_ = writer.WriteField("to", "bob")
	file, _ := writer.CreateFormFile("upload", "a b.bin")
	_, _ = file.Write(bytes.Repeat([]byte("\r\n--\x00"), 2000))
	_ = writer.Close()
	if got, err := Parse("", typed(writer.FormDataContentType()), body.Bytes()); err != nil || show(got) != "to=<bob> upload=file/10000" {
		t.Errorf("got %s, %v", show(got), err)
	}
}

func TestDoubtIsAnErrorThatRepeatsNoValue(t *testing.T) {
	good := onePart(named, "secret")
	for contentType, bodies := range map[string][]string{
		jsonType: {
			`{"a":"secret","a":1}`, `{"b":[{"a":1,"\u0061":2}]}`, `{"a.b":1}`, `[{"a":1}]`, `"secret"`, `{"a":1}{}`, `{"a":secret}`, `{"a":[1`,
			`{"a":1,}`, `{"a":01}`, `{"a":"\ud800"}`, "{\"a\":\"\xff\"}", "\ufeff{}", " ",
			`{"a":` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth) + "}",
			`{"a":[` + strings.Repeat("1,", maxValues) + "1]}",
		},
		formType: {"a=secret;b=2", "a=secret%", "%zz=1", strings.Repeat("a&", maxFields), strings.Repeat("&", fieldsAlwaysRead) + "a=secret", "a=secret]=", "a=secret%5d="},
		multipartType: {
			"preamble\r\n" + good, good + "epilogue", good + good, good + "\n", good[:len(good)-4], strings.ReplaceAll(good, "\r\n", "\n"),
			onePart(named, "x\n--BB\n"+named+"\n\nsecret"),
			onePart(named+"\n\nContent-Disposition: form-data; name=b", "secret"),
			onePart(named+"\r\n ; filename=b", "secret"),
			onePart(named+"\r\n"+named, "secret"),
			onePart("X: "+named+"\r\n"+named, "secret"),
			onePart(named+"; filename="+strings.Repeat("x", maxHeadBytes), "secret"),
			onePart(named+"; filename=\"\xe9\"", "secret"),
			onePart(named+"; filename*=utf-8''%FF", "secret"),
			onePart(named+"\r\nContent-Length: 1", "secret"),
			onePart(named+"; filename=b\r\nContent-Type: text/plain; name=b", "secret"),
			onePart(named+"\r\nContent-Type: text/plain; charset=iso-8859-1", "secret é"),
			onePart(`Content-Disposition: form-data; filename="b:"; name=a`, "secret"),
			strings.Repeat("--BB\r\n"+named+"\r\n\r\n\r\n", fieldsAlwaysRead) + good,
			onePart(named+"; name*=utf-8''b", "secret"),
			onePart(named+`; filename="x; name=b"`, "secret"),
			onePart(`Content-Disposition: form-data; name="\a"`, "secret"),
			onePart("Content-Disposition: attachment; name=a", "secret"),
			onePart(named+"\r\nContent-Transfer-Encoding: quoted-printable", "secret"),
			onePart(named+"\r\nContent-Type: text/plain; charset=utf-16", "secret"),
			onePart(named+"\r\nContent-Type: multipart/mixed; boundary=C", "secret"),
		},
		`multipart/form-data; x="boundary=C"; boundary=BB`: {good},
		`multipart/form-data; boundary="B,B"`:              {strings.ReplaceAll(good, "BB", "B,B")},
		"multipart/form-data":                              {good},
		jsonType + "; charset=utf-7":                       {"{}"},
		jsonType + ", " + formType:                         {"{}"},
		jsonType + "; xcharset=utf-7":                      {"{}"},
		jsonType + "; charset=iso-8859-1":                  {`{"a":"é"}`},
		formType + "+json":                                 {"{}"},
		strings.ToUpper(formType):                          {"a=1"},
		"text/plain":                                       {"{}"},
		"":                                                 {"{}"},
	} {
		for _, body := range bodies {
			if got, err := Parse("", typed(contentType), []byte(body)); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s %.120q: got %.80s, %v", contentType, body, show(got), err)
			}
		}
	}
	for _, header := range []textproto.MIMEHeader{nil, {"Content-Type": {jsonType, formType}}, {"Content-Type": {jsonType}, "Content-Encoding": {"gzip"}}} {
		if _, err := Parse("", header, []byte("{}")); err == nil {
			t.Errorf("%v passed", header)
		}
	}
}

func TestReadsAs(t *testing.T) {
	for pair, want := range map[string]bool{
		"_method=x": true, "+_METHOD": true, "%00[.method]x": true, "?_method[a]": true, "%u005fmethod": true, "%5fmethod%00%zz": true,
		"method": false, "+method": false, "a[_method]": false, "_methods": false, "payment_method": false, "a=_method": false,
	} {
		if ReadsAs(PairName(pair), "_method") != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a=1&b", jsonType, `{"a":[1,{"b":"\u00e9"}],"c":null}`)
	f.Add("", formType, "a=%20&b=+")
	f.Add("", multipartType, onePart(named+"; filename=b", "x"))
	f.Fuzz(func(t *testing.T, query, contentType, body string) {
		sent := []byte(body)
		got, err := Parse(query, typed(contentType), sent)
		if string(sent) != body {
			t.Fatalf("the body became %q", sent)
		}
		if err != nil || contentType != jsonType || query != "" || body == "" {
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(sent, &members); err != nil || len(members) != len(got) {
			t.Fatalf("read as %s, but encoding/json has %s, %v", show(got), members, err)
		}
	})
}
