package params

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/mission"
)

// Rewrite removes the dropped top-level parameters and overwrites the set ones, in the
// body if there is one and otherwise in the query. A body that it cannot read is left as
// it is, for the rules to refuse.
func Rewrite(query string, header textproto.MIMEHeader, body []byte, drop []string, set []mission.Param) (string, []byte) {
	removed := func(name string) bool {
		return slices.Contains(drop, name) || slices.ContainsFunc(set, func(p mission.Param) bool { return p.Name == name })
	}
	removedFromForm := func(name string) bool {
		return slices.ContainsFunc(drop, func(dropped string) bool { return ReadsAs(name, dropped) }) ||
			slices.ContainsFunc(set, func(p mission.Param) bool { return ReadsAs(name, p.Name) })
	}
	if len(body) == 0 {
		return rewriteForm(query, removedFromForm, set), body
	}
	switch media, _ := bodyType(header); {
	case isEncoded(header):
	case media.isJSON():
		body = rewriteJSON(body, removed, set)
	case media.kind == formMediaType && body[0] != '{':
		body = []byte(rewriteForm(string(body), removedFromForm, set))
	}
	return rewriteForm(query, removedFromForm, nil), body
}

// EscapeFormInJSON is for servers, such as Bottle, that read any body as a form. If they would find
// a guarded name inside a string of this valid JSON, it returns the same JSON with the form's
// separators escaped. Otherwise it returns nil.
func EscapeFormInJSON(header textproto.MIMEHeader, body []byte, guarded func(name string) bool) []byte {
	if !IsJSON(header) {
		return nil
	}
	const longestName = 1024
	for pair := range bytes.FieldsFuncSeq(body, func(r rune) bool { return r == '&' || r == ';' }) {
		if guarded(PairName(string(pair[:min(len(pair), longestName)]))) {
			return []byte(strings.NewReplacer("&", `\u0026`, ";", `\u003b`).Replace(string(body)))
		}
	}
	return nil
}

func rewriteForm(text string, removed func(string) bool, set []mission.Param) string {
	var out strings.Builder
	add := func(pair string) {
		if out.Len() > 0 {
			out.WriteByte('&')
		}
		out.WriteString(pair)
	}
	// A list of the pairs could take 16 times the text's memory.
	for pair := range strings.SplitSeq(text, "&") {
		if pair != "" && !removed(PairName(pair)) {
			add(pair)
		}
	}
	for _, param := range set {
		add(url.QueryEscape(param.Name) + "=" + url.QueryEscape(param.Value.Text))
	}
	return out.String()
}

func rewriteJSON(body []byte, removed func(string) bool, set []mission.Param) []byte {
	decoder := jsontext.NewDecoder(bytes.NewReader(body))
	if opening, err := decoder.ReadToken(); err != nil || opening.Kind() != '{' {
		return body
	}
	var members [][]byte
	add := func(name string, value []byte) {
		key, _ := json.Marshal(name) // a string always encodes
		members = append(members, slices.Concat(key, []byte(":"), value))
	}
	for {
		key, err := decoder.ReadToken()
		if err != nil {
			return body
		}
		if key.Kind() == '}' {
			break
		}
		name := key.String()
		value, err := decoder.ReadValue()
		if err != nil || len(members) > maxValues {
			return body
		}
		if !removed(name) {
			add(name, value)
		}
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return body
	}
	for _, param := range set {
		value := []byte(param.Value.Text)
		if param.Value.Kind == mission.String {
			value, _ = json.Marshal(param.Value.Text)
		}
		add(param.Name, value)
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
