package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Pair is a key of a mapping as it was written. A Quoted key is never a keyword.
type Pair struct {
	Entry
	Quoted bool
	merge  bool
}

// Pairs is Entries for a reader that applies merge keys itself. It is empty unless the value is a mapping.
func (n Node) Pairs() ([]Pair, error) {
	if !n.IsMapping() {
		return nil, nil
	}
	pairs, lines := make([]Pair, 0, len(n.raw.Content)/2), map[string]int{}
	for pair := range slices.Chunk(n.raw.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return nil, n.child(n.key, key.Line, key).Fail("a key is not plain text", "quote it")
		}
		value := n.child(strings.TrimPrefix(n.key+"."+shownKey(key.Value), "."), key.Line, pair[1])
		if first, repeated := lines[key.Value]; repeated {
			return nil, value.Fail(fmt.Sprintf("the key is already set on line %d", first), "keep one of the two")
		}
		lines[key.Value] = key.Line
		pairs = append(pairs, Pair{Entry{key.Value, value}, key.Style != 0, key.Tag == mergeTag})
	}
	return pairs, nil
}

// IsMerge reports the key <<.
func (p Pair) IsMerge() bool { return p.merge }

// With returns a value that was made from this one, and so has its place in the file.
func (n Node) With(raw *yaml.Node) Node { return n.child(n.key, n.line, raw) }

// HasAnchor reports a value that an alias can refer to.
func (n Node) HasAnchor() bool { return n.raw.Anchor != "" }

// CheckAnchors fails at the first anchor below the value to which no alias refers.
func (n Node) CheckAnchors() error {
	var anchors []*yaml.Node
	used := map[*yaml.Node]bool{}
	var walk func(*yaml.Node)
	walk = func(raw *yaml.Node) {
		if used[raw.Alias] = true; raw.Anchor != "" {
			anchors = append(anchors, raw)
		}
		for _, child := range raw.Content {
			walk(child)
		}
	}
	walk(n.raw)
	for _, anchor := range anchors {
		if !used[anchor] {
			return n.child(n.key, anchor.Line, anchor).Fail("nothing uses &"+anchor.Anchor, "remove it, or refer to it as *"+anchor.Anchor)
		}
	}
	return nil
}
