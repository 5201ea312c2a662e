package pep_test

import (
	"math/rand/v2"
	"strings"
)

const (
	boundGroup = "audit-committee"
	formType   = "application/x-www-form-urlencoded"
	partsType  = "multipart/form-data; boundary=BB"
	groupHead  = `Content-Disposition: form-data; name="group"`
	textHead   = `Content-Disposition: form-data; name="text"`
)

// sample is a POST to /ruled, where group is bound, or to /free, where only the guarded names matter.
type sample struct {
	Path  string `json:"path"`
	Query string `json:"query"`
	Type  string `json:"type"`
	Body  []byte `json:"body"`
}

func twoParts(secondHead, content string) []byte {
	return []byte("--BB\r\n" + groupHead + "\r\n\r\n" + boundGroup + "\r\n--BB\r\n" + secondHead + "\r\n\r\n" + content + "\r\n--BB--\r\n")
}

// clientHeads are written as curl and browsers, .NET, OkHttp and Apache HttpClient write them.
var clientHeads = []string{
	textHead,
	textHead + "; filename=\"é 1; a.txt\"\r\nContent-Type: application/octet-stream",
	"Content-Type: text/plain; charset=utf-8\r\nContent-Disposition: form-data; name=text",
	"Content-Disposition: form-data; name=text; filename=a.txt; filename*=utf-8''a.txt",
	textHead + "\r\nContent-Length: 8",
	textHead + "\r\nContent-Type: text/plain; charset=ISO-8859-1\r\nContent-Transfer-Encoding: 8bit",
}

// fragments are what mutations insert: the syntax of each format, and pieces of another group.
var fragments = []string{
	"\r\n", "\n", "\r", " ", "\t", ";", ",", ":", "=", "&", `"`, "'", `\`, "*", "%", "+", ".", "[", "]", "[]", "\x00", "é", "--", "--BB", "--BB--",
	"&group=everyone&", ";group=everyone;", "&%67roup=everyone&", `; name="group"`, "; name=group", "; name*=utf-8''group", `; filename=""`, "; filename=a",
	groupHead, "X: " + groupHead + "\r\n", "X: " + strings.Repeat("x", 5117) + groupHead + "\r\n", "\r\nContent-ID: group",
	"\r\nContent-Transfer-Encoding: base64", "\r\nContent-Type: " + formType, "; charset=utf-16", "; boundary=CC", "+json", "; a=" + formType,
	"\r\n--CC\r\n" + groupHead + "\r\n\r\neveryone\r\n--CC--\r\n", "\n--BB\n" + groupHead + "\n\neveryone", `,"group":"everyone"`,
}

type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// mutate changes the text in one place, which is most often next to punctuation.
func (g generator) mutate(text string) string {
	at := g.IntN(len(text) + 1)
	if next := strings.IndexAny(text[at:], "\r\n;\"&="); next >= 0 && g.IntN(4) > 0 {
		at += next + g.IntN(2)
	}
	end := min(len(text), at+1+g.IntN(3))
	switch g.IntN(8) {
	case 0:
		return text[:at] + text[end:]
	case 1:
		return text[:at] + strings.ToUpper(text[at:end]) + text[end:]
	}
	return text[:at] + g.pick(fragments...) + text[at:]
}

func (g generator) sample() sample {
	s := sample{Path: "/ruled", Body: []byte{}}
	switch g.IntN(8) {
	case 0:
		s.Path = "/free"
		s.Query = g.pick("", "a=1&", "a=1;") + g.pick("", "+", "[", "]", "%5B", "%20[", "[]") +
			g.pick("_method", ".method", "%5Fmethod", "access_token", "access.token", "access[token", "access+token", "method") +
			g.pick("", "]", "[]", "[a]", "[", "%00a", "[%zz]", "s") + "=x"
		return s
	case 1:
		s.Type, s.Body = formType, []byte("group="+boundGroup+"&text=everyone")
	case 2, 3:
		s.Type = g.pick("application/json", "application/vnd.api+json", "application/x-amz-json-1.1", formType+"+json")
		s.Body = []byte(`{"group":"` + boundGroup + `","text":"` + g.pick("hi", "&group=everyone&") + `"}`)
	default:
		s.Type = g.pick(partsType, `multipart/form-data; boundary="BB"`, "multipart/form-data;charset=UTF-8;boundary=BB")
		s.Body = twoParts(g.pick("", "", "", "", g.pick(fragments...))+g.pick(clientHeads...), "everyone")
	}
	for range g.IntN(4) {
		switch g.IntN(8) {
		case 0:
			// Go's client does not send these in a header.
			s.Type = strings.NewReplacer("\r", "", "\n", "", "\x00", "").Replace(g.mutate(s.Type))
		case 1:
			s.Query = g.pick("group", "text", "+group", "[group]", "Group", "text=a;group") + "=" + g.pick(boundGroup, "everyone")
		default:
			s.Body = []byte(g.mutate(string(s.Body)))
		}
	}
	return s
}
