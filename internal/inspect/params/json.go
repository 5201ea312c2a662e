package params

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

var scalarKinds = map[jsontext.Kind]mission.Kind{
	'"': mission.String, '0': mission.Number, 't': mission.Bool, 'f': mission.Bool, 'n': mission.Null,
}

// jsonReader relies on jsontext to refuse duplicate keys and invalid Unicode.
type jsonReader struct {
	*jsontext.Decoder
	values int
	// dottedBelow is the depth below which a key may have a dot.
	dottedBelow int
	// open has the members of the objects that are being read, so that each object's list is allocated once.
	open []mission.Param
}

func parseJSON(body []byte, forRules bool) ([]mission.Param, error) {
	r := jsonReader{Decoder: jsontext.NewDecoder(bytes.NewBuffer(body)), dottedBelow: maxDepth}
	switch kind := r.PeekKind(); {
	case forRules && kind == '{':
		r.dottedBelow = 1
	case forRules && kind == '[':
		r.dottedBelow = 2
	case forRules:
		return nil, errors.New("rules go by names, so send a JSON object, or an array of objects")
	case kind != '{':
		return nil, errors.New("it is not a JSON object")
	}
	root, err := r.value()
	if err != nil {
		return nil, err
	}
	if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows the JSON value, so send only one")
	}
	params := root.Members
	for i, element := range root.Items {
		if len(element.Members) == 0 {
			return nil, errors.New("rules go by names, so each element of the JSON array must be an object with members")
		}
		for _, member := range element.Members {
			member.Value.Element = i + 1
			params = append(params, member)
		}
	}
	return params, nil
}

// token hides the decoder's own message, which quotes the input.
func (r *jsonReader) token() (jsontext.Token, error) {
	token, err := r.ReadToken()
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return token, fmt.Errorf("a JSON key is repeated after byte %d", r.InputOffset())
	case err != nil:
		return token, fmt.Errorf("the JSON is invalid after byte %d", r.InputOffset())
	}
	return token, nil
}

func (r *jsonReader) value() (v mission.Value, err error) {
	token, err := r.token()
	if err != nil {
		return v, err
	}
	if r.values++; r.values > maxValues {
		return v, fmt.Errorf("the request has more than %d values", maxValues)
	}
	if r.StackDepth() > maxDepth {
		return v, fmt.Errorf("the JSON is nested more than %d deep", maxDepth)
	}
	start := r.InputOffset() - 1
	switch kind := token.Kind(); kind {
	case '{':
		v.Kind = mission.Object
		v.Members, err = r.members()
	case '[':
		v.Kind = mission.List
		v.Items, err = r.items()
	default:
		return scalar(scalarKinds[kind], token.String()), nil
	}
	if err == nil {
		_, err = r.token()
	}
	v.Size = int(r.InputOffset() - start)
	return v, err
}

func (r *jsonReader) members() ([]mission.Param, error) {
	first := len(r.open)
	for r.PeekKind() != '}' {
		key, err := r.token()
		if err != nil {
			return nil, err
		}
		member := mission.Param{Name: key.String()}
		if strings.Contains(member.Name, ".") && r.StackDepth() <= r.dottedBelow {
			return nil, fmt.Errorf("the JSON key %s has a dot, so it could pass for a nested value", safetext.Quote(safetext.Name(member.Name)))
		}
		if member.Value, err = r.value(); err != nil {
			return nil, err
		}
		r.open = append(r.open, member)
	}
	members := append([]mission.Param(nil), r.open[first:]...)
	r.open = r.open[:first]
	return members, nil
}

func (r *jsonReader) items() (items []mission.Value, err error) {
	for r.PeekKind() != ']' {
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
