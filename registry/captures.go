package registry

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

var placeholder = lazy.Regexp(`/\{([A-Za-z]\w*)\}`)

// markOwnCaptures puts a dot before each name of captured values in a profile's grant. Package mission
// keeps such names apart for each entry, and from those that the Mission itself gives.
func markOwnCaptures(keys map[string]*yaml.Node) {
	if url := keys["url"]; url != nil {
		url.Value = placeholder().ReplaceAllString(url.Value, "/{.$1}")
	}
	for pair := range pairsOf(keys["capture"]) {
		pair[0].Value = "." + pair[0].Value
	}
	holders := []*yaml.Node{keys["params"], keys["headers"]}
	if headers := keys["headers"]; headers != nil && headers.Kind == yaml.SequenceNode {
		holders = append(holders, headers.Content...)
	}
	for _, rules := range holders {
		for rule := range pairsOf(rules) {
			for pair := range pairsOf(rule[1]) {
				if pair[0].Value == "from" {
					pair[1].Value = "." + pair[1].Value
				}
			}
		}
	}
}

// pairsOf yields each key with its value, if the node is a mapping.
func pairsOf(n *yaml.Node) iter.Seq[[]*yaml.Node] {
	if n == nil || n.Kind != yaml.MappingNode {
		n = &yaml.Node{}
	}
	return slices.Chunk(n.Content, 2)
}

// joinCaptures adds the Mission's captures to the profile's own.
func joinCaptures(own, stated *yaml.Node) *yaml.Node {
	if own == nil || stated == nil || stated.Kind != yaml.MappingNode {
		return cmp.Or(stated, own)
	}
	joined := &yaml.Node{Kind: yaml.MappingNode, Content: slices.Clone(stated.Content)}
	for pair := range pairsOf(own) {
		// A child's grant can be a copy of its parent's, with the parent's captures.
		if strings.HasPrefix(pair[0].Value, ".") {
			joined.Content = append(joined.Content, pair...)
		}
	}
	return joined
}
