package yamlfile

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineBreaks = strings.NewReplacer("\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// countNodes returns how many nodes the library would build below the root of a valid file. The
// library has no such limit, and takes 200 bytes for each. The count decides only whether a file
// is worth parsing, so it need not be right for an invalid one.
func countNodes(data []byte) int {
	// A byte order mark may say that the file is UTF-16.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	c := counter{text: lineBreaks.Replace(string(data)) + "\n", parent: -1, key: -1}
	for c.at < len(c.text) {
		c.token()
	}
	return c.nodes
}

// counter reads as much of YAML as it takes to tell punctuation from the text of scalars and comments.
type counter struct {
	// text ends with a line break.
	text            string
	at, line, nodes int
	// parent is the column of the latest key or dash outside brackets. key is that of what may be the next key, or -1.
	parent, key int
	open        []bracket
}

// bracket is an open list or mapping. Each number is of nodes: in a plain entry, in one that has a
// key, and counted so far for the current one.
type bracket struct{ plain, keyed, counted int8 }

func (c *counter) token() {
	char, column, inFlow := c.text[c.at], c.at-c.line, len(c.open) > 0
	switch {
	case char == '\n':
		c.at++
		c.line, c.key = c.at, -1
	case char == ' ' || char == '\t':
		c.at++
	case char == '#' || (char == '%' && column == 0):
		c.skipTo("\n")
	case column == 0 && c.atDocumentMark():
		c.at, c.parent = c.at+len("---"), -1
	case inFlow && char == ',':
		c.at++
		c.open[len(c.open)-1].counted = 0
	case inFlow && (char == ']' || char == '}'):
		c.at++
		c.open = c.open[:len(c.open)-1]
	case inFlow && (char == ':' || char == '?'):
		c.at++
		c.countEntry(c.open[len(c.open)-1].keyed)
	case inFlow:
		c.countEntry(c.open[len(c.open)-1].plain)
		c.value(char)
	case strings.IndexByte("-?:", char) >= 0 && c.blankAt(c.at+1):
		c.blockEntry(char, column)
	default:
		if c.key < 0 {
			c.key = column
		}
		c.value(char)
	}
}

func (c *counter) countEntry(nodes int8) {
	if top := &c.open[len(c.open)-1]; nodes > top.counted {
		c.nodes, top.counted = c.nodes+int(nodes-top.counted), nodes
	}
}

func (c *counter) blockEntry(mark byte, column int) {
	switch {
	case mark == '-':
		c.nodes++
	case mark == '?':
		c.nodes += 2
	case c.key >= 0:
		c.nodes, column = c.nodes+2, c.key
	}
	c.at, c.parent, c.key = c.at+1, column, -1
}

// value passes over a scalar, an opening bracket, an anchor, an alias or a tag.
func (c *counter) value(first byte) {
	switch c.at++; first {
	case '[':
		c.open = append(c.open, bracket{plain: 1, keyed: 3})
	case '{':
		c.open = append(c.open, bracket{plain: 2, keyed: 2})
	case '\'':
		// A doubled quote reads as two scalars, which changes no count.
		c.skipTo("'")
		c.at++
	case '"':
		for c.skipTo(`"\`) == '\\' {
			c.at += 2
		}
		c.at++
	case '&', '*':
		c.skipTo(" \t\n,:?]}")
	case '!':
		c.skipTo(" \t\n")
	case '|', '>':
		c.skipIndented()
	default:
		c.skipPlain()
	}
}

func (c *counter) skipPlain() {
	for inFlow := len(c.open) > 0; c.at < len(c.text); c.at++ {
		switch char := c.text[c.at]; {
		case char == ':' && c.blankAt(c.at+1), char == '#' && c.blankAt(c.at-1), inFlow && strings.IndexByte(",?[]{}", char) >= 0:
			return
		case char == '\n' && !inFlow:
			c.skipIndented()
			return
		}
	}
}

// skipIndented passes over the rest of a line, and the lines that continue its scalar.
func (c *counter) skipIndented() {
	for c.skipTo("\n") != 0 {
		c.at++
		c.line, c.key = c.at, -1
		rest := strings.TrimLeft(c.text[c.at:], " \t")
		if indent := len(c.text) - c.at - len(rest); c.atDocumentMark() || (indent <= c.parent && !strings.HasPrefix(rest, "\n")) {
			return
		}
	}
}

// skipTo moves to the next of some characters and returns it, or 0 at the end.
func (c *counter) skipTo(chars string) byte {
	if skipped := strings.IndexAny(c.text[c.at:], chars); skipped >= 0 {
		c.at += skipped
		return c.text[c.at]
	}
	c.at = len(c.text)
	return 0
}

func (c *counter) blankAt(at int) bool { return c.text[at] <= ' ' }

func (c *counter) atDocumentMark() bool {
	rest := c.text[c.at:]
	return (strings.HasPrefix(rest, "---") || strings.HasPrefix(rest, "...")) && c.blankAt(c.at+len("---"))
}
