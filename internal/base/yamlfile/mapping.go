package yamlfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Entry is one key of a mapping.
type Entry struct {
	Name  string
	Value Node
}

// Entries returns a mapping's keys in file order, with merge keys applied.
// A null value counts as an empty mapping.
func (n Node) Entries() ([]Entry, error) {
	if n.IsNull() {
		return nil, nil
	}
	if !n.IsMapping() {
		return nil, n.Fail("expected keys with values", `write "key: value" lines, with a space after the colon`)
	}
	pairs, err := n.Pairs()
	if err != nil {
		return nil, err
	}
	own := make([]Entry, 0, len(pairs))
	var merged []Entry
	for _, pair := range pairs {
		if !pair.IsMerge() {
			own = append(own, pair.Entry)
			continue
		}
		err := pair.Value.Each(func(source Node) error {
			source.key = n.key
			entries, err := source.Entries()
			merged = append(merged, entries...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if merged == nil {
		return own, nil
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(own, merged...), func(entry Entry) bool {
		overridden := seen[entry.Name]
		seen[entry.Name] = true
		return overridden
	}), nil
}

// shownKey cuts a key before what may be a password: with stray braces, YAML reads a URL as a key.
func shownKey(key string) string {
	if start, rest, _ := strings.Cut(key, ":"); strings.HasPrefix(rest, "//") || strings.Contains(rest, "@") {
		key = start + ":..."
	}
	return safetext.Short(key)
}

// Fields maps each key that a mapping may have to the function that reads it.
type Fields map[string]func(Node) error

// Decode reads a mapping, refusing keys that fields lacks.
func (n Node) Decode(fields Fields) error {
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		read, known := fields[entry.Name]
		if !known {
			return entry.Value.Fail("unknown key", Suggest(entry.Name, slices.Sorted(maps.Keys(fields))))
		}
		if err := read(entry.Value); err != nil {
			return err
		}
	}
	return nil
}

// Section returns a reader for a nested mapping.
func Section(fields Fields) func(Node) error {
	return func(n Node) error { return n.Decode(fields) }
}

// Into returns a reader that stores what read returns.
func Into[T any](target *T, read func(Node) (T, error)) func(Node) error {
	return func(n Node) (err error) {
		*target, err = read(n)
		return err
	}
}

// ListInto is Into for a list. The result is not nil, even when it is empty.
func ListInto[T any](target *[]T, read func(Node) (T, error)) func(Node) error {
	return func(n Node) error {
		*target = []T{}
		return n.Each(func(item Node) error {
			value, err := read(item)
			*target = append(*target, value)
			return err
		})
	}
}

// Parsed returns a reader of text that parse understands.
func Parsed[T any](parse func(string) (T, error)) func(Node) (T, error) {
	return func(n Node) (value T, err error) {
		text, err := n.Text()
		if err != nil {
			return value, err
		}
		value, err = parse(text)
		return value, n.Wrap(err)
	}
}
