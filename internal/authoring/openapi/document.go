package openapi

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
)

// These have the few members of OpenAPI 3.0 and 3.1 that a draft needs. The libraries for the whole
// format compile JSON Schema's own schemas as the program starts, which every command would wait for.
type (
	document struct {
		OpenAPI, Swagger json.RawMessage
		Info             struct{ Title string }
		Servers          []server
		Security         []map[string]json.RawMessage
		Paths            map[string]json.RawMessage
		Components       struct{ SecuritySchemes map[string]json.RawMessage }
	}
	server struct {
		URL       string
		Variables map[string]struct{ Default string }
	}
	// pathItem has each method's operation too, which Parse reads by the method's name.
	pathItem struct {
		Servers    []server
		Parameters []json.RawMessage
	}
	operation struct {
		pathItem
		OperationID, Summary, Description string
		Tags                              []string
		RequestBody                       json.RawMessage
		Security                          []map[string]json.RawMessage
	}
	securityScheme struct{ Type, Scheme, In, Name string }
	parameter      struct {
		Name, In, Description, Style string
		Required                     bool
		Explode                      *bool
		Schema                       json.RawMessage
	}
	requestBody struct {
		Required bool
		Content  map[string]struct{ Schema json.RawMessage }
	}
	schema struct {
		Description, Format, ContentMediaType string
		Nullable, ReadOnly                    bool
		// Type is one name, or a list of names.
		Type, Const, Items, AdditionalProperties json.RawMessage
		Enum, AllOf, AnyOf, OneOf                []json.RawMessage
		Properties                               map[string]json.RawMessage
		Required                                 []string
		Minimum, Maximum                         json.Number
		MaxLength                                int
	}
)

func (s *schema) is(name string) bool { return strings.Contains(string(s.Type), `"`+name+`"`) }

// maxHops ends a chain of references that lead to one another.
const maxHops = 16

// references follows $ref within one file.
type references struct {
	// members has the objects and lists that a pointer has gone through, by the part of it that led there.
	members map[string]map[string]json.RawMessage
	root    json.RawMessage
	// broken is the first reference that leads nowhere, or to another file.
	broken string
}

// read returns the value, or the one that it refers to. A member of the wrong type counts as absent, since
// large descriptions have such mistakes, and the result is only a draft.
func read[T any](r *references, raw json.RawMessage) (value T) {
	_ = json.Unmarshal(r.follow(raw), &value)
	return value
}

func (r *references) follow(raw json.RawMessage) json.RawMessage {
	for range maxHops {
		var link struct {
			Ref string `json:"$ref"`
		}
		if json.Unmarshal(raw, &link) != nil || link.Ref == "" {
			return raw
		}
		if raw = r.at(link.Ref); raw == nil && r.broken == "" {
			r.broken = link.Ref
		}
	}
	return nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (r *references) at(reference string) json.RawMessage {
	if reference == "#" {
		return r.root
	}
	end := strings.LastIndex(reference, "/")
	if !strings.HasPrefix(reference, "#/") || len(reference) > maxPathBytes {
		return nil
	}
	parent := reference[:end]
	if r.members[parent] == nil {
		members, items, raw := map[string]json.RawMessage{}, []json.RawMessage{}, r.at(parent)
		if json.Unmarshal(raw, &items) != nil {
			_ = json.Unmarshal(raw, &members) // anything else has no members
		}
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
		r.members[parent] = members
	}
	name, _ := url.PathUnescape(reference[end+1:]) // a broken escape names nothing
	return r.members[parent][pointerEscapes.Replace(name)]
}
