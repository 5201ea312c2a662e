package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"gopkg.in/yaml.v3"
)

// YAML has lower limits, because a tree of nodes is much larger than its text.
const (
	maxYAMLBytes      = 16 << 20
	maxYAMLSeparators = 1_000_000
)

// yamlDocuments returns nodes, since decoding into a map takes time that is quadratic in
// its keys. Aliases are not followed. The command is one that writes the file again.
func yamlDocuments(data []byte, command string) ([]*yaml.Node, error) {
	if len(data) > maxYAMLBytes || countSeparators(data) > maxYAMLSeparators {
		return nil, fmt.Errorf("the lockfile is over %d MiB or %d separators; use a smaller one", maxYAMLBytes>>20, maxYAMLSeparators)
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err == nil && document.Content[0].Kind == yaml.MappingNode:
			documents = append(documents, document.Content[0])
		case err != nil || document.Content[0].ShortTag() != "!!null":
			return nil, errors.New("the lockfile is not well formed; run " + command)
		}
	}
}

// members yields nothing for a node that is not a mapping.
func members(n *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i].Value, n.Content[i+1]) {
				return
			}
		}
	}
}

// member returns an empty node if there is none.
func member(n *yaml.Node, name string) *yaml.Node {
	for key, value := range members(n) {
		if key == name {
			return value
		}
	}
	return &yaml.Node{}
}
