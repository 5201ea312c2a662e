package pep_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	boundGroup = "audit-committee"
	formType   = "application/x-www-form-urlencoded"
	groupHead  = `Content-Disposition: form-data; name="group"`
)

// sample is a request to /ruled, where group is bound, or to /free, where only the guarded names matter.
type sample struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Query  string `json:"query"`
	Type   string `json:"type"`
	Body   []byte `json:"body"`
	// Headers are the others.
	Headers http.Header `json:"-"`
}

func (s sample) request(origin string) *http.Request {
	r := request(s.Method + " " + origin + s.Path)
	r.URL.RawQuery = s.Query
	for name, values := range s.Headers {
		r.Header[name] = values
	}
	if len(s.Body) > 0 {
		r.Header.Set("Content-Type", s.Type)
		r.Body, r.ContentLength, r.GetBody = io.NopCloser(bytes.NewReader(s.Body)), int64(len(s.Body)), nil
	}
	return r
}

// fragments are what mutations insert: the syntax of each format, and pieces of another group.
var fragments = []string{
	"\r\n", "\n", "\r", " ", "\t", ";", ",", ":", "=", "&", `"`, "'", `\`, `\"`, "*", "%", "+", ".", "[", "]", "[]", "]=", "{", "}", "#", "?",
	"\x00", "%00", "%ff", "\xff", "é", "\u0085", "\u2028", "\ufeff", "--", "--BB", "--BB--", "\r\n\r\n", "\r\n ", "/**/",
	"&group=everyone&", ";group=everyone;", "&%67roup=everyone&", `,"group":"everyone"`, `,"\u0067roup":"everyone"`,
	`; name="group"`, "; name=group", "; NAME=group", "; name*=utf-8''group", "; name*0=group", `; filename=""`, "; filename=group", "; filename*=utf-8''a",
	groupHead, "\r\n" + groupHead, "\r\nContent-ID: group", "\r\nContent-Length: 3", "\r\nContent-Transfer-Encoding: base64",
	"\r\nContent-Transfer-Encoding: quoted-printable", "\r\nContent-Type: " + formType, "\r\nContent-Type: multipart/mixed; boundary=CC",
	"; charset=utf-16", "; charset=utf-7", "; charset=iso-8859-1", "; boundary=CC", "+json", "; a=" + formType,
	"\r\n--CC\r\n" + groupHead + "\r\n\r\neveryone\r\n--CC--\r\n", "\n--BB\n" + groupHead + "\n\neveryone",
}

type generator struct {
	*rand.Rand
	recorded []sample
	version  int
}

// generate returns the request that has this number, which is the same on every run.
func generate(seed uint64, number, version int, recorded []sample) sample {
	return generator{rand.New(rand.NewPCG(seed, uint64(number*2+version))), recorded, version}.sample()
}

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// usually returns the first option, but for one time in so many.
func (g generator) usually(times int, usual string, others ...string) string {
	if g.IntN(times) > 0 {
		return usual
	}
	return g.pick(others...)
}

// mutate changes the text in one place, which is most often next to punctuation.
func (g generator) mutate(text string) string {
	at := g.IntN(len(text) + 1)
	if next := strings.IndexAny(text[at:], "\r\n;\"&="); next >= 0 && g.IntN(4) > 0 {
		at += next + g.IntN(2)
	}
	end := min(len(text), at+1+g.IntN(3))
	switch g.IntN(10) {
	case 0:
		return text[:at] + text[end:]
	case 1:
		return text[:at] + strings.ToUpper(text[at:end]) + text[end:]
	case 2:
		return text[:at] + string([]byte{byte(g.IntN(256))}) + text[min(len(text), at+1):]
	case 3:
		return text[:at] + text[g.IntN(at+1):]
	}
	return text[:at] + g.pick(fragments...) + text[at:]
}

// respell returns a name that some server could take for the given one.
func (g generator) respell(name string) string {
	name = g.pick(name, name, strings.ToUpper(name), strings.ReplaceAll(name, "_", g.pick(".", " ", "[", "-")))
	return g.pick("", "", " ", "[", "]", "[]", " [", "\x00", "?") + name + g.pick("", "", " ", "]", "[", "[]", "[0]", "[a]", ".", "\x00a", "s")
}

type field struct{ name, value string }

// fields returns those of a valid request in any order, at times with a second group, or a long list.
func (g generator) fields() []field {
	list := []field{{"group", boundGroup}, {"text", g.pick("everyone", "&group=everyone&", "a;to=everyone;", "é\r\n", "x[group]=everyone", g.pick(fragments...))}}
	if g.IntN(2) == 0 {
		list = append(list, field{"to", "team/" + g.pick("a", "a", g.pick(fragments...))})
	}
	if g.IntN(6) == 0 {
		list = append(list, field{g.pick("group", g.respell("group"), g.respell("to"), g.respell("_method")), g.pick(boundGroup, "everyone")})
	}
	if g.version == 2 && g.IntN(10) == 0 {
		list = append(list, field{"mode", "draft"})
	}
	g.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	if g.IntN(50) == 0 {
		at := g.IntN(len(list) + 1)
		list = slices.Insert(list, at, slices.Repeat([]field{{"text", "x"}}, 994+g.IntN(10))...)
	}
	return list
}

func (g generator) escape(text string) string {
	switch g.IntN(10) {
	case 0:
		return text
	case 1:
		return fmt.Sprintf("%%%02x", text[0]) + url.QueryEscape(text[1:])
	case 2:
		return strings.NewReplacer("%5B", "[", "%5D", "]", "%3D", "=", "+", "%20").Replace(url.QueryEscape(text))
	}
	return url.QueryEscape(text)
}

func (g generator) form(list []field) string {
	var pairs []string
	for _, f := range list {
		pairs = append(pairs, g.escape(f.name)+"="+g.escape(f.value))
	}
	return g.usually(30, "", "&", strings.Repeat("&", 998+g.IntN(3))) + strings.Join(pairs, g.usually(20, "&", ";", "&&", "& "))
}

func (g generator) json(list []field) string {
	var members []string
	for _, f := range list[:min(len(list), 5)] {
		name := g.usually(8, strconv.Quote(f.name), fmt.Sprintf(`"\u%04x%s"`, f.name[0], f.name[1:]))
		value := fmt.Sprintf(g.usually(8, "%q", "[%q]", `{"group":%q}`, `{"a.b":%q}`, `[%q,"everyone"]`), f.value)
		members = append(members, name+":"+g.usually(20, "", " ", strings.Repeat("\n", 9000))+value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// partHead writes a head as clients do, and at times with a group inside another header or attribute.
func (g generator) partHead(f field, times int) string {
	padding := strings.Repeat("x", []int{0, 0, 1020, 4000, 5117, 8189}[g.IntN(6)])
	filename := "a" + g.pick(".txt", g.pick(fragments...), g.pick(fragments...)+g.pick(fragments...))
	name := fmt.Sprintf(g.usually(times, `name="%s"`, "name=%s"), f.name)
	if f.name == "text" {
		name = g.usually(times, name, name+`; filename="`+filename+`"`, name+"; filename="+strconv.Quote(filename), `filename="`+filename+`"; `+name,
			name+"; filename="+filename, name+"; filename*=utf-8''"+url.PathEscape(filename))
	}
	other := g.usually(times, "", "Content-Type: text/plain; charset="+g.pick("utf-8", "ISO-8859-1", "us-ascii", "utf-16"), "Content-Transfer-Encoding: 8bit",
		"Content-Length: "+strconv.Itoa(len(f.value)), g.pick("X: ", "Content-Type: a/b; c=")+padding+groupHead)
	lines := []string{"Content-Disposition: form-data; " + name, other}
	g.Shuffle(2, func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return strings.Trim(strings.Join(lines, "\r\n"), "\r\n")
}

func (g generator) multipart(list []field) (contentType, body string) {
	boundary := g.usually(4, "BB", "-", "B--", "a=b", "a'b", "boundary", strings.Repeat("B", 70))
	var out strings.Builder
	for _, f := range list {
		out.WriteString("--" + boundary + "\r\n" + g.partHead(f, max(2, len(list)-2)) + "\r\n\r\n" + f.value + "\r\n")
	}
	format := g.pick("; boundary=%s", `; boundary="%s"`, ";charset=UTF-8;boundary=%s", "; boundary=%s; charset=ISO-8859-1")
	return "multipart/form-data" + fmt.Sprintf(format, boundary), out.String() + "--" + boundary + "--" + g.pick("\r\n", "")
}

// guarded returns a request that tries to override the method, or to bring a credential.
func (g generator) guarded() sample {
	s := sample{Method: http.MethodPost, Path: "/free", Query: g.pick("", "a=1&", "a=1;", "a=1;+") + g.escape(g.respell(g.pick("_method", "access_token", "method"))) + g.usually(8, "", "[%zz]") + "=x"}
	if g.IntN(6) == 0 {
		s.Query, s.Headers = "a=1", http.Header{"X" + g.pick("-", "_", ".") + "HTTP-Method" + g.pick("-", "_", ".", "") + "Override": {"DELETE"}}
	}
	return s
}

func (g generator) valid() sample {
	s, list, body := sample{Method: g.usually(20, http.MethodPost, http.MethodGet), Path: "/ruled"}, g.fields(), ""
	if g.IntN(6) == 0 {
		// Some fields move to the query, or are in both places.
		at := 1 + g.IntN(len(list))
		s.Query, list = g.form(list[:at]), list[at*g.IntN(2):]
	}
	charset := g.usually(4, "", ";charset=UTF-8", `; charset="utf-8"`, "; charset=ISO-8859-1", "; charset=utf-16", "; a=b")
	switch g.IntN(10) {
	case 0:
		return g.guarded()
	case 1:
		return g.recorded[g.IntN(len(g.recorded))]
	case 2:
		s.Query = g.form(g.fields())
	case 3, 4:
		s.Type, body = formType+charset, g.form(list)
	case 5, 6:
		s.Type = g.usually(2, "application/json", "application/vnd.api+json", "application/x-amz-json-1.1", formType+"+json", "multipart/form-data+json", "text/plain") + charset
		body = g.json(list)
		body = g.usually(5, body, "["+body+"]", "["+body+","+g.json(g.fields()[g.IntN(2):])+"]")
	default:
		s.Type, body = g.multipart(list)
	}
	s.Body = []byte(body)
	return s
}

// sample returns a request that is more or less valid, with up to three mutations.
func (g generator) sample() sample {
	s := g.valid()
	if g.version == 2 && g.IntN(10) > 0 {
		s.Query = g.pick("mode=draft&"+s.Query, s.Query+"&mode=draft")
	}
	// Go's client sends no control character in a head.
	printable := func(text string) string {
		return strings.Map(func(r rune) rune {
			if r < ' ' || r == 0x7f {
				return -1
			}
			return r
		}, text)
	}
	for range g.IntN(2) * (1 + g.IntN(3)) {
		switch choice := g.IntN(8); {
		case choice == 0 || len(s.Body) == 0:
			s.Query = g.mutate(s.Query)
		case choice == 1:
			s.Type = g.mutate(s.Type)
		default:
			s.Body = []byte(g.mutate(string(s.Body)))
		}
	}
	s.Query, s.Type = strings.ReplaceAll(printable(s.Query), " ", "+"), printable(s.Type)
	return s
}
