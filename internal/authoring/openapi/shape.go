package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// shape is what a value may be under any of its schemas. That of a list is its items', since a rule applies to each.
type shape struct {
	properties map[string][]json.RawMessage
	required   map[string]bool
	// choices has the values as YAML, and is complete unless isOpen is set.
	choices []string
	isOpen  bool
	// leaves are the schemas that take single values.
	leaves []schema

	isList, isObject, isScalar, isClosed, readOnly bool
	about                                          string
}

func (r *references) flatten(schemas ...json.RawMessage) shape {
	s, seen := shape{properties: map[string][]json.RawMessage{}, required: map[string]bool{}}, map[string]bool{}
	var visit func(raw json.RawMessage, isCertain bool)
	visit = func(raw json.RawMessage, isCertain bool) {
		if raw == nil || len(seen) == maxSchemas {
			s.isOpen = true
			return
		}
		if seen[string(raw)] {
			return
		}
		seen[string(raw)] = true
		own := read[schema](r, raw)
		s.take(own, isCertain)
		for _, part := range own.AllOf {
			visit(part, isCertain)
		}
		for _, part := range slices.Concat(own.OneOf, own.AnyOf) {
			visit(part, false)
		}
		if own.is("array") || own.Items != nil {
			s.isList = true
			visit(own.Items, isCertain)
		}
	}
	for _, raw := range schemas {
		visit(raw, len(schemas) == 1)
	}
	return s
}

// take adds one schema, without those that it is made of. isCertain is false for one of several alternatives.
func (s *shape) take(own schema, isCertain bool) {
	s.about, s.readOnly = cmp.Or(s.about, own.Description), s.readOnly || (isCertain && own.ReadOnly)
	for name, raw := range own.Properties {
		s.properties[name] = append(s.properties[name], raw)
	}
	for _, name := range own.Required {
		s.required[name] = s.required[name] || isCertain
	}
	switch {
	case own.Const != nil:
		s.addChoices(own.Const)
	case own.Enum != nil:
		s.addChoices(own.Enum...)
	case own.is("object") || own.Properties != nil:
		s.isObject, s.isOpen, s.isClosed = true, true, string(own.AdditionalProperties) == "false"
	case own.is("string") || own.is("number") || own.is("integer"):
		s.leaves, s.isOpen, s.isScalar = append(s.leaves, own), true, true
	case own.is("boolean"):
		s.addChoices([]byte("true"), []byte("false"))
	case own.Type == nil && !isCertain && own.AllOf == nil && own.AnyOf == nil && own.OneOf == nil:
		s.isOpen = true
	}
	if own.Nullable || own.is("null") {
		s.addChoices([]byte("null"))
	}
}

var bareLiteral = lazy.Regexp(`^(true|false|null|-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?)$`)

func (s *shape) addChoices(values ...json.RawMessage) {
	for _, value := range values {
		text := string(value)
		if !bareLiteral().MatchString(text) {
			// A profile cannot list an object, or text that looks like a template.
			s.isOpen = json.Unmarshal(value, &text) != nil || strings.Contains(text, "{{") || s.isOpen
			text = strconv.QuoteToASCII(literal(text))
		}
		if s.isScalar = true; len(s.choices) <= maxChoices && !slices.Contains(s.choices, text) {
			s.choices = append(s.choices, text)
		}
	}
}

// ruleFor binds a value that the description limits to a few. Any other gets only a bound, and never content:
// a description cannot tell a message from its recipient.
func (s shape) ruleFor(r rule) *rule {
	r.about = cmp.Or(r.about, s.about)
	// A rule takes an empty list only if it is optional.
	r.optional = r.optional || s.isList
	if r.isOpen = s.isOpen || len(s.choices) > maxChoices || !slices.ContainsFunc(s.choices, func(text string) bool { return text != "null" }); !r.isOpen {
		r.bound = "one_of: [" + strings.Join(s.choices, ", ") + "]"
		return &r
	}
	r.bound = "max_bytes: 64KB"
	if len(s.leaves) != 1 || s.isObject {
		return &r
	}
	switch leaf := s.leaves[0]; {
	case leaf.Format == "binary" || leaf.Format == "byte" || leaf.ContentMediaType != "":
		r.bound = "max_bytes: 10MB"
	case leaf.MaxLength > 0 && leaf.MaxLength < 1<<20:
		// A character takes up to four bytes.
		r.bound = fmt.Sprint("max_bytes: ", 4*leaf.MaxLength)
	case !leaf.is("string"):
		least, leastErr := leaf.Minimum.Int64()
		most, mostErr := leaf.Maximum.Int64()
		// A range would refuse null.
		if r.bound = "max_bytes: 32"; leastErr == nil && mostErr == nil && least <= most && s.choices == nil {
			r.bound = fmt.Sprintf("min: %d, max: %d", least, most)
		}
	}
	return &r
}
