// Package template makes a Mission file from an operator's template and a caller's inputs.
package template

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// maxInputBytes is far above any name.
const maxInputBytes = 1024

var templateName = lazy.Regexp(`^[A-Za-z0-9][\w.-]{0,63}$`)

// places has the values that take an input, by their keys from the top, with "#" for a list's item. An input can
// choose nothing else, such as a credential, a leg or a file.
var places = []struct {
	keys  func() *regexp.Regexp
	place subst.Place
}{
	{lazy.Regexp(`^(goal|subject)$`), subst.Plain},
	{lazy.Regexp(`^grants(\n#)?\nurl$`), subst.URL},
	{lazy.Regexp(`^grants(\n#)?\nwith\nlockfile(\n#)?$`), subst.Fixed},
	{lazy.Regexp(`^grants(\n#)?\nwith\n.+(\n#)?$`), subst.Word},
	{lazy.Regexp(`^grants(\n#)?\n(params|headers)\n[^#\n].*(\n(one_of(\n#)?|prefix|domain|min|max))?$`), subst.Plain},
	{lazy.Regexp(`^grants(\n#)?\n(params|headers)\n[^#\n].*\n(matches|excludes)$`), subst.Pattern},
}

// Path returns where a template is, if there is one.
func Path(dir, name string) (string, error) {
	path := filepath.Join(dir, name+".yaml")
	if dir == "" {
		return "", usage.Errorf("the config has no templates; set templates_dir")
	} else if _, err := os.Stat(path); err != nil || !templateName().MatchString(name) {
		return "", usage.Errorf("there is no template %s; check the name against the .yaml files in templates_dir", safetext.Quote(name))
	}
	return path, nil
}

// Fill returns a Mission file. Its error is a *yamlfile.Error if the template is at fault, and else a usage.Error.
func Fill(dir, name string, given map[string]string) ([]byte, error) {
	path, err := Path(dir, name)
	if err != nil {
		return nil, err
	}
	content, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	f := filler{name: name + ".yaml", inputs: map[string]input{}}
	if err := f.readInputs(content, given); err != nil {
		return nil, err
	}
	root, err := yamlfile.Flatten(f.name, content)
	if err != nil {
		return nil, err
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[0].Value != "with" {
			kept = append(kept, pair...)
		}
	}
	root.Content = kept
	if root, err = f.fill(root, nil); err != nil {
		return nil, err
	}
	return yaml.Marshal(root)
}

type filler struct {
	name   string
	inputs map[string]input
}

type input struct{ value, kind string }

func (f filler) readInputs(content []byte, given map[string]string) error {
	root, err := yamlfile.Parse(f.name, content)
	var declared []yamlfile.Entry
	if with, present := root.Field("with"); err == nil && present {
		declared, err = with.Entries()
	}
	for i := 0; err == nil && i < len(declared); i++ {
		f.inputs[declared[i].Name], err = readInput(declared[i], given)
	}
	for name := range given {
		if _, known := f.inputs[name]; err == nil && !known {
			err = usage.Errorf("the template has no input %s; %s", safetext.Quote(name), yamlfile.Suggest(name, slices.Sorted(maps.Keys(f.inputs))))
		}
	}
	return err
}

func readInput(declared yamlfile.Entry, given map[string]string) (in input, err error) {
	var pattern string
	if declared.Value.IsMapping() {
		err = declared.Value.Decode(yamlfile.Fields{
			"pattern": yamlfile.Into(&pattern, yamlfile.Node.Text), "default": yamlfile.Into(&in.value, yamlfile.Node.Text),
			"type": yamlfile.Into(&in.kind, yamlfile.OneOf("text", "path", "number")),
		})
	} else {
		pattern, err = declared.Value.Text()
	}
	if err != nil {
		return in, err
	}
	// Alone, a pattern cannot close the group that anchors it.
	_, err = regexp.Compile(pattern)
	whole, wholeErr := regexp.Compile(`^(?:` + pattern + `)$`)
	if err != nil || wholeErr != nil || pattern == "" {
		return in, declared.Value.Fail("an input needs a pattern that its value must match", "write one in RE2, as in {pattern: '[a-z]+'}")
	}
	if value, isGiven := given[declared.Name]; isGiven {
		in.value = value
	} else if _, hasDefault := declared.Value.Field("default"); !hasDefault {
		return in, usage.Errorf("the template needs the input %s; give it", safetext.Quote(declared.Name))
	}
	_, notNumber := strconv.ParseInt(in.value, 10, 64)
	if len(in.value) > maxInputBytes || !utf8.ValidString(in.value) || !whole.MatchString(in.value) || (in.kind == "number" && notNumber != nil) {
		return in, usage.Errorf("the input %s must match %s, in at most %d bytes; give another value", safetext.Quote(declared.Name), safetext.Quote(pattern), maxInputBytes)
	}
	return in, nil
}

// fill returns a copy, since an alias may have put one node in several places.
func (f filler) fill(original *yaml.Node, keys []string) (_ *yaml.Node, err error) {
	if original.Kind == yaml.ScalarNode {
		return f.fillValue(original, strings.Join(keys, "\n"))
	}
	n := *original
	n.Content = slices.Clone(n.Content)
	for i := 0; err == nil && i < len(n.Content); i++ {
		var place []string
		if n.Kind != yaml.MappingNode {
			place = append(slices.Clone(keys), "#")
		} else if i%2 == 1 {
			place = append(slices.Clone(keys), strings.ReplaceAll(n.Content[i-1].Value, "\n", " "))
		}
		n.Content[i], err = f.fill(n.Content[i], place)
	}
	return &n, err
}

func (f filler) fillValue(n *yaml.Node, keys string) (*yaml.Node, error) {
	if !strings.Contains(n.Value, "${") {
		return n, nil
	}
	place := subst.Fixed
	for _, each := range slices.Backward(places) {
		if each.keys().MatchString(keys) {
			place = each.place
		}
	}
	parts, err := subst.Parse(n.Value)
	for _, part := range parts {
		if _, known := f.inputs[part.Name]; part.Name != "" && !known {
			err = errors.New("no input " + safetext.Quote(part.Name) + " is declared; add it under with")
		} else if part.Name != "" && place == subst.Fixed {
			err = errors.New("an input cannot stand here; use one only in the goal, the subject, a grant's url, a rule's value or a profile's input")
		}
	}
	if err != nil {
		problem, remedy, _ := strings.Cut(err.Error(), "; ")
		return nil, &yamlfile.Error{File: f.name, Line: n.Line, Key: strings.ReplaceAll(strings.ReplaceAll(keys, "\n#", ""), "\n", "."), Problem: problem, Remedy: remedy}
	}
	text, err := parts.Fill(func(name string) subst.Text {
		return subst.Text{{Kind: map[bool]subst.Kind{true: subst.Path}[f.inputs[name].kind == "path"], Text: f.inputs[name].value}}
	}).In(place)
	if err != nil {
		return nil, usage.Wrap(err)
	}
	if len(parts) == 1 && f.inputs[parts[0].Name].kind == "number" {
		number, _ := strconv.ParseInt(text, 10, 64) // it has been checked
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatInt(number, 10)}, nil
	}
	return yamlfile.Quoted(text), nil
}
