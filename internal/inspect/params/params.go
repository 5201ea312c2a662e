// Package params gives one view over a request's query and its JSON, form or
// multipart body. Whatever two servers could read differently is an error.
// Errors never repeat a value.
package params

import (
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxValues = 250_000
	maxDepth  = 64
)

var errTooMany = fmt.Errorf("the request has more than %d values", maxValues)

// Parse returns the parameters of the query, then those of the body.
func Parse(query string, header textproto.MIMEHeader, body []byte) ([]mission.Param, error) {
	return parse(query, header, body, false)
}

// ParseForRules is Parse for a caller that passes the result to mission.Params.Check. It allows a dot
// in JSON keys below the top level, which Check refuses in any object that a rule looks into.
// A JSON array is the one parameter "[]", so it passes only where a rule expects a batch.
func ParseForRules(query string, header textproto.MIMEHeader, body []byte) ([]mission.Param, error) {
	return parse(query, header, body, true)
}

// ParseWithDottedKeys is ParseForRules for a service that reads only JSON.
func ParseWithDottedKeys(query string, header textproto.MIMEHeader, body []byte) ([]mission.Param, error) {
	params, err := parse(query, header, body, true)
	// Such a service reads JSON, so a flat "a.b" would satisfy a rule and not be seen.
	if slices.ContainsFunc(params, func(p mission.Param) bool { return strings.Contains(p.Name, ".") }) {
		return nil, errors.New("a name in the query or form has a dot, so it could pass for a nested value")
	}
	return params, err
}

func isEncoded(header textproto.MIMEHeader) bool {
	return !onlyValue(header["Content-Encoding"], "identity")
}

func parse(query string, header textproto.MIMEHeader, body []byte, forRules bool) ([]mission.Param, error) {
	params, err := parseForm(query)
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
		return nil, errors.New("it is compressed, and rules apply to plain bodies only")
	}
	kind, attributes, err := mediaType(header)
	switch {
	case err != nil:
		return nil, err
	case isJSON(kind):
		return parseJSON(body, forRules)
	case kind == formMediaType && body[0] == '{':
		return nil, errors.New("it looks like JSON but is labelled as a form, so send Content-Type: application/json")
	case kind == formMediaType:
		return parseForm(string(body))
	case kind == multipartMediaType:
		return parseMultipart(body, header.Get("Content-Type"), attributes["boundary"])
	}
	return nil, fmt.Errorf("its Content-Type is %s, and rules apply to JSON, forms and multipart only", safetext.Quote(kind))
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

func parseForm(text string) ([]mission.Param, error) {
	if strings.Contains(text, ";") {
		return nil, errors.New("some servers split at a bare semicolon, so send it as %3B")
	}
	var params []mission.Param
	for pair := range strings.SplitSeq(text, "&") {
		if pair == "" {
			continue
		}
		if len(params) == maxValues {
			return nil, errTooMany
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return nil, errors.New("a percent-escape is broken, so send a bare % as %25")
		}
		params = append(params, mission.Param{Name: name, Value: scalar(mission.Text, value)})
	}
	return params, nil
}

func scalar(kind mission.Kind, text string) mission.Value {
	return mission.Value{Kind: kind, Text: text, Size: len(text)}
}
