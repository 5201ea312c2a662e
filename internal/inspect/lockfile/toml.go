package lockfile

import "github.com/pelletier/go-toml/v2/unstable"

// maxTOMLKeyBytes is longer than any key that is looked for.
const maxTOMLKeyBytes = 32

// A tomlVisitor is given each table, with no text, and each string. A key reads ".table.name",
// or ".table.name[]" for a string in a list.
type tomlVisitor func(key, text string)

// walkTOML uses the parser alone, since the decoder takes time that is quadratic in a table's keys.
func walkTOML(data []byte, visit tomlVisitor) error {
	var parser unstable.Parser
	table := ""
	for parser.Reset(data); parser.NextExpression(); {
		if n := parser.Expression(); n.Kind == unstable.KeyValue {
			visit.value(table, n)
		} else {
			table = joinKey("", n)
			visit(table, "")
		}
	}
	return parser.Error()
}

func (visit tomlVisitor) value(key string, n *unstable.Node) {
	switch n.Kind {
	case unstable.KeyValue:
		visit.value(joinKey(key, n), n.Value())
	case unstable.String:
		visit(key, string(n.Data))
	case unstable.InlineTable:
		visit(key, "")
		fallthrough
	default:
		for children := n.Children(); children.Next(); {
			if child := children.Node(); child.Kind == unstable.String {
				visit(key+"[]", string(child.Data))
			} else {
				visit.value(key, child)
			}
		}
	}
}

func joinKey(key string, n *unstable.Node) string {
	for parts := n.Key(); parts.Next() && len(key) < maxTOMLKeyBytes; {
		key += "." + string(parts.Node().Data)
	}
	return key[:min(len(key), maxTOMLKeyBytes)]
}
