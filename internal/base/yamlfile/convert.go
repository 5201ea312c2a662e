package yamlfile

import (
	"encoding/json"
	"strings"

	"gopkg.in/yaml.v3"
)

// Field returns the value of one key of a mapping, if it is there.
func (n Node) Field(name string) (Node, bool) {
	entries, _ := n.Entries() // whoever decodes the mapping reports its mistakes
	for _, entry := range entries {
		if entry.Name == name {
			return entry.Value, true
		}
	}
	return Node{}, false
}

// At returns the value under a path of keys, and whether each of them is there.
func (n Node) At(keys ...string) (Node, bool) {
	for _, key := range keys {
		var present bool
		if n, present = n.Field(key); !present {
			return Node{}, false
		}
	}
	return n, true
}

// Detached returns the value with its aliases expanded, for use in another document.
// Each scalar stays as it was typed.
func (n Node) Detached() *yaml.Node { return detach(n.raw) }

func detach(raw *yaml.Node) *yaml.Node {
	if raw.Alias != nil {
		raw = raw.Alias
	}
	copied := &yaml.Node{Kind: raw.Kind, Style: raw.Style &^ yaml.FlowStyle, Tag: raw.Tag, Value: raw.Value}
	// The library writes some line breaks wrongly in every other style.
	if strings.ContainsAny(raw.Value, "\n\r\u0085\u2028\u2029") {
		copied.Style = raw.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	}
	// It would also spell out the tag of a bare <<, which Scalar refuses.
	if raw.Tag == mergeTag && raw.Style == 0 {
		copied.Tag = ""
	}
	for _, child := range raw.Content {
		copied.Content = append(copied.Content, detach(child))
	}
	return copied
}

// Flatten returns a file's mapping as Entries reads it, for a caller that edits it: each
// key that a merge brings is its own, and each value is Detached.
func Flatten(name string, data []byte) (*yaml.Node, error) {
	root, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	entries, err := root.Entries()
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range entries {
		mapping.Content = append(mapping.Content, Quoted(entry.Name), entry.Value.Detached())
	}
	return mapping, err
}

// JSON returns the value as JSON in which every scalar is a string.
func (n Node) JSON() (_ json.RawMessage, err error) {
	switch {
	case n.IsList():
		var items []json.RawMessage
		if err := ListInto(&items, Node.JSON)(n); err != nil {
			return nil, err
		}
		return json.Marshal(items)
	case n.IsMapping():
		entries, err := n.Entries()
		members := map[string]json.RawMessage{}
		for i := 0; err == nil && i < len(entries); i++ {
			members[entries[i].Name], err = entries[i].Value.JSON()
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(members)
	}
	text, _, err := n.Scalar()
	if err != nil {
		return nil, err
	}
	return json.Marshal(text)
}

// Quoted returns a scalar that no reader can retype.
func Quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}
