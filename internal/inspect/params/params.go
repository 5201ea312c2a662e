// Package params gives one view over a request's query and its JSON, form or
// multipart body. Whatever two servers could read differently is an error.
// Errors never repeat a value.
package params

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxValues = 250_000
	maxDepth  = 64
	// PHP, qs and Node read the first 1,000 fields of a query or form, and drop the rest in silence.
	fieldsAlwaysRead = 1000
	// Past maxFields, Go reads none at all.
	maxFields = 10_000
)

// Parse returns the parameters of the query, then those of the body.
func Parse(query string, header textproto.MIMEHeader, body []byte) ([]mission.Param, error) {
	return parse(query, header, body, false)
}

// ParseForRules is Parse for a caller that passes the result to mission.Params.Check. It allows a dot
// in JSON keys below the top level, which Check refuses in any object that a rule looks into.
// It also reads a JSON array of objects, as the members of each in turn.
func ParseForRules(query string, header textproto.MIMEHeader, body []byte) ([]mission.Param, error) {
	return parse(query, header, body, true)
}

func isEncoded(header textproto.MIMEHeader) bool {
	return !onlyValue(header["Content-Encoding"], "identity")
}

func parse(query string, header textproto.MIMEHeader, body []byte, forRules bool) ([]mission.Param, error) {
	params, err := parseForm(query, "")
	if err != nil {
		return nil, fmt.Errorf("the query does not parse: %w", err)
	}
	if len(body) == 0 {
		return params, nil
	}
	inBody, err := parseBody(header, body, forRules)
	if err != nil {
		return nil, fmt.Errorf("the body does not parse: %w", err)
	}
	return append(params, inBody...), nil
}

func parseBody(header textproto.MIMEHeader, body []byte, forRules bool) ([]mission.Param, error) {
	if isEncoded(header) {
		return nil, errors.New("it is compressed, and rules apply to plain bodies only, so send it without a Content-Encoding")
	}
	media, err := bodyType(header)
	switch {
	case err != nil:
		return nil, err
	case media.isJSON():
		if media.charset != "" {
			if err := checkCharset(media.charset, string(body)); err != nil {
				return nil, err
			}
		}
		return parseJSON(body, forRules)
	case media.kind == formMediaType && body[0] == '{':
		return nil, errors.New("it looks like JSON but is labelled as a form, so send Content-Type: application/json")
	case media.kind == formMediaType:
		return parseForm(string(body), media.charset)
	case media.kind == multipartMediaType:
		return parseMultipart(body, media)
	}
	return nil, fmt.Errorf("its Content-Type is %s, and rules apply only to application/json, %s and %s, so send one of those", safetext.Quote(media.kind), formMediaType, multipartMediaType)
}

// onlyValue reports a header that is absent, or has one of the allowed values.
func onlyValue(values []string, allowed ...string) bool {
	for _, value := range allowed {
		if len(values) == 1 && strings.EqualFold(values[0], value) {
			return true
		}
	}
	return len(values) == 0
}

func parseForm(text, charset string) ([]mission.Param, error) {
	if text == "" {
		return nil, nil
	}
	if strings.Contains(text, ";") {
		return nil, errors.New("some servers split at a bare semicolon, so send it as %3B")
	}
	if strings.Count(text, "&") >= maxFields {
		return nil, fmt.Errorf("it has more than %d fields", maxFields)
	}
	var params []mission.Param
	early := map[string]bool{}
	// An empty field counts towards a server's limit too.
	for i, pair := range strings.Split(text, "&") {
		if pair == "" {
			continue
		}
		param, err := parsePair(pair, charset)
		switch {
		case err != nil:
			return nil, err
		case i < fieldsAlwaysRead:
			early[param.Name] = true
		case !early[param.Name]:
			return nil, fmt.Errorf("some servers read only %d fields, so send %s before the long list", fieldsAlwaysRead, safetext.Quote(safetext.Name(param.Name)))
		}
		params = append(params, param)
	}
	return params, nil
}

func parsePair(pair, charset string) (mission.Param, error) {
	rawName, rawValue, _ := strings.Cut(pair, "=")
	name, nameErr := url.QueryUnescape(rawName)
	value, valueErr := url.QueryUnescape(rawValue)
	if nameErr != nil || valueErr != nil {
		return mission.Param{}, errors.New("a percent-escape is broken, so send a bare % as %25")
	}
	// qs ends the name at the first "]=", wherever that is. Its later versions decode brackets first.
	if !strings.HasSuffix(rawName, "]") && (strings.Contains(rawValue, "]=") || strings.Contains(rawValue, "%5D=") || strings.Contains(rawValue, "%5d=")) {
		return mission.Param{}, errors.New(`some servers take a value up to "]=" for part of its name, so send that = as %3D`)
	}
	return mission.Param{Name: name, Value: scalar(mission.Text, value)}, cmp.Or(checkCharset(charset, name), checkCharset(charset, value))
}

func scalar(kind mission.Kind, text string) mission.Value {
	return mission.Value{Kind: kind, Text: text, Size: len(text)}
}
