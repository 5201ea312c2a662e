package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// document is an agent's own JSON or TOML file, which may have any shape.
type document = map[string]any

// settingsFile is a file of the kept home that is brought up to date at each start.
type settingsFile struct {
	seededFile
	// inherit lists the top-level keys that are taken from the user's file. The rest may hold secrets.
	inherit []string
	set     document
}

func readSettingsFile(n yamlfile.Node) (f settingsFile, err error) {
	err = n.Decode(f.fields(yamlfile.Fields{
		"inherit": yamlfile.ListInto(&f.inherit, yamlfile.Node.Text),
		"set": func(n yamlfile.Node) (err error) {
			if n.Detached().Decode(&f.set) != nil {
				return n.Fail("expected keys with values", "write the settings as a mapping")
			}
			mapText(f.set, func(text string) string {
				_, mistake := parseTemplate(text)
				err = errors.Join(err, mistake)
				return text
			})
			return n.Wrap(err)
		},
	}))
	if kind := path.Ext(f.file); err == nil && kind != ".json" && kind != ".toml" {
		err = n.Fail("the file is neither JSON nor TOML", "give file a name that ends in .json or .toml")
	}
	return f, err
}

// update keeps what the agent wrote to the file, and puts the user's settings and the preset's over it.
func (f settingsFile) update(h *home, in inputs, note func(string)) error {
	kept, err := h.readDocument(f.file)
	if err != nil {
		return err
	}
	if f.from != "" {
		own, err := readUserDocument(in.path(f.from))
		if err != nil {
			note(fmt.Sprintf("your settings are left out: %v", err))
		}
		if err := f.takeInherited(h, kept, own); err != nil {
			return err
		}
	}
	merge(kept, mapText(f.set, in.expand).(document))
	return h.writeDocument(f.file, kept)
}

// takeInherited also removes what the user's file had at the last start and has no more,
// such as a permission that was withdrawn.
func (f settingsFile) takeInherited(h *home, kept, own document) error {
	record := fmt.Sprintf(".egress-pep/inherited-%s.json", keyOf(f.file, f.from))
	earlier, err := h.readDocument(record)
	if err != nil {
		return err
	}
	for key := range earlier {
		delete(kept, key)
	}
	taken := document{}
	for _, key := range f.inherit {
		if value, present := own[key]; present {
			kept[key], taken[key] = value, true
		}
	}
	return h.writeDocument(record, taken)
}

// mapText returns a copy of value with each key and each string passed through change.
func mapText(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = mapText(item, change)
		}
		return items
	case document:
		members := document{}
		for key, member := range value {
			members[change(key)] = mapText(member, change)
		}
		return members
	}
	return value
}

// merge adds to objects and lists, and replaces all else.
func merge(into, from document) {
	for key, value := range from {
		switch added := value.(type) {
		case document:
			if known, isObject := into[key].(document); isObject {
				merge(known, added)
				continue
			}
		case []any:
			known, _ := into[key].([]any)
			known = slices.DeleteFunc(known, func(item any) bool {
				// Each format has its own types for numbers, so items are compared as text.
				return slices.ContainsFunc(added, func(other any) bool { return fmt.Sprint(item) == fmt.Sprint(other) })
			})
			value = slices.Concat(known, added)
		}
		into[key] = value
	}
}

// member returns the object that holds a dotted path's last key, which is nil if there is none, and that key.
func member(d document, dotted string) (holder document, key string) {
	first, rest, nested := strings.Cut(dotted, ".")
	if !nested {
		return d, first
	}
	inner, _ := d[first].(document)
	return member(inner, rest)
}

// copyMember does nothing unless the source has the member, and the target the object for it.
func copyMember(into, from document, dotted string) {
	source, key := member(from, dotted)
	if target, _ := member(into, dotted); target != nil && source[key] != nil {
		target[key] = source[key]
	}
}

// readUserDocument takes a missing file for an empty one.
func readUserDocument(path string) (document, error) {
	content, err := regularfile.Read(path, maxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return decodeDocument(path, content)
}

// decodeDocument quotes nothing of a file in its error, since the file may hold secrets.
func decodeDocument(name string, content []byte) (d document, err error) {
	if path.Ext(name) == ".toml" {
		err = toml.Unmarshal(content, &d)
	} else if len(content) > 0 {
		// Agents allow comments in their JSON.
		if content, err = hujson.Standardize(content); err == nil {
			decoder := json.NewDecoder(bytes.NewReader(content))
			decoder.UseNumber()
			err = decoder.Decode(&d)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not parse, or is larger than 64 MiB; correct or delete it", name)
	}
	if d == nil {
		d = document{}
	}
	return d, nil
}

func encodeDocument(name string, d document) ([]byte, error) {
	if path.Ext(name) == ".toml" {
		return toml.Marshal(d)
	}
	return json.MarshalIndent(d, "", "  ")
}
