// Package yamlfile reads the YAML files that people type. It never lets YAML
// choose a scalar's type, refuses unknown and repeated keys, and reports each
// mistake with its file, line, key and remedy.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	// MaxBytes bounds one file.
	MaxBytes = 4 << 20
	// MaxCompiledBytes bounds what profiles make of one file.
	MaxCompiledBytes = 2 * MaxBytes
	// These bound a document with its aliases expanded.
	maxText  = 2 * MaxBytes
	maxNodes = 500_000
	maxDepth = 32
)

// Error is a mistake in a file.
type Error struct {
	File    string
	Line    int
	Key     string
	Problem string
	Remedy  string
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += ":" + strconv.Itoa(e.Line)
	}
	if e.Key != "" {
		place += ": " + e.Key
	}
	return place + ": " + e.Problem + "; " + e.Remedy
}

// Read returns a file's bytes, or an *Error.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	return data, nil
}

func unreadable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &Error{File: path, Problem: err.Error(), Remedy: "give the path of a readable YAML file"}
}

// Parse returns the file's only document. An empty file gives a null Node.
func Parse(name string, data []byte) (Node, error) { return parse(name, data, MaxBytes) }

// ParseCompiled is Parse for the grants that profiles gave, which no person types.
func ParseCompiled(name string, data []byte) (Node, error) {
	return parse(name, data, MaxCompiledBytes)
}

func parse(name string, data []byte, limit int) (Node, error) {
	if len(data) > limit {
		return Node{}, &Error{File: name, Problem: fmt.Sprintf("the file is larger than %d MiB", limit>>20), Remedy: "shorten it"}
	}
	if most := limit / MaxBytes * maxNodes; countSeparators(data) > most {
		return Node{}, &Error{File: name, Problem: fmt.Sprintf("the file has more than %d keys and values, to judge by its punctuation", most), Remedy: "shorten it"}
	}
	root := Node{file: name, line: 1, raw: &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag}}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Node{}, syntaxError(name, data, err)
		}
		content := document.Content[0]
		if content.Tag == nullTag {
			continue
		}
		if !root.IsNull() {
			return Node{}, &Error{File: name, Line: content.Line, Problem: "a second YAML document starts here", Remedy: "keep one document in a file"}
		}
		root.raw, root.line = content, content.Line
	}
	if left := (allowance{maxNodes, maxText}); !left.fits(root.raw, maxDepth, 1) {
		return Node{}, root.Fail("the document is nested too deeply, or its aliases expand too far", "flatten it")
	}
	return root, nil
}

type allowance struct{ nodes, text int }

// fits charges each node cost, which grows under a merge key: every merge copies its keys again.
func (left *allowance) fits(node *yaml.Node, depth, cost int) bool {
	left.nodes, left.text = left.nodes-cost, left.text-len(node.Value)
	if left.nodes < 0 || left.text < 0 || depth < 0 {
		return false
	}
	if node.Alias != nil {
		return left.fits(node.Alias, depth-1, cost)
	}
	for i, child := range node.Content {
		childCost := cost
		if node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Tag == mergeTag {
			childCost++
		}
		if !left.fits(child, depth-1, childCost) {
			return false
		}
	}
	return true
}

// Node is a value with its place in the file.
type Node struct {
	file string
	key  string
	line int
	raw  *yaml.Node
}

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// Line is where the value, or its key, starts.
func (n Node) Line() int { return n.line }

// IsNull reports a value that was left empty.
func (n Node) IsNull() bool { return n.raw.Kind == yaml.ScalarNode && n.raw.Tag == nullTag }

// IsMapping reports a value with keys.
func (n Node) IsMapping() bool { return n.raw.Kind == yaml.MappingNode }

// IsList reports a sequence.
func (n Node) IsList() bool { return n.raw.Kind == yaml.SequenceNode }

// Fail returns an *Error at this value.
func (n Node) Fail(problem, remedy string) error {
	return &Error{File: n.file, Line: n.line, Key: n.key, Problem: problem, Remedy: remedy}
}

// Wrap places an error whose text is "problem; remedy" at this value.
func (n Node) Wrap(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if at := strings.LastIndex(text, "; "); at >= 0 {
		return n.Fail(text[:at], text[at+2:])
	}
	return n.Fail(text, "correct the value")
}

func (n Node) child(key string, line int, raw *yaml.Node) Node {
	if raw.Alias != nil {
		raw = raw.Alias
	}
	return Node{file: n.file, key: key, line: line, raw: raw}
}

// Each visits a list's items. A single value counts as a list of one.
func (n Node) Each(visit func(Node) error) error {
	if n.IsNull() {
		return n.Fail("has no value", "write [] for none, or remove the key")
	}
	if !n.IsList() {
		return visit(n)
	}
	for i, item := range n.raw.Content {
		if err := visit(n.child(fmt.Sprintf("%s[%d]", n.key, i), item.Line, item)); err != nil {
			return err
		}
	}
	return nil
}
