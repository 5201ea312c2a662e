package registry

import (
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// shape says which keys a value of a grant may have, and how an input is escaped in it.
// The mission package checks the values themselves, once they are filled in.
type shape struct {
	place subst.Place
	keys  map[string]*shape
	// named is the shape of each value in a mapping whose keys the author chooses.
	named *shape
	// keysOnly is set if the value cannot be a scalar.
	keysOnly bool
}

var (
	fixed, plain, word     = &shape{}, &shape{place: subst.Plain}, &shape{place: subst.Word}
	pattern, link, encoded = &shape{place: subst.Pattern}, &shape{place: subst.URL}, &shape{place: subst.JSON}

	ruleShape = &shape{place: subst.Plain, keys: map[string]*shape{
		"one_of": plain, "prefix": plain, "domain": plain, "matches": pattern, "excludes": pattern, "min": plain, "max": plain,
		"max_bytes": plain, "content": fixed, "optional": fixed, "inline": fixed, "closed": fixed, "absent": fixed, "in": fixed, "from": fixed,
	}}
	lookupShape = section(map[string]*shape{
		"name": plain, "query": encoded, "path": fixed, "where": {named: plain}, "changes": fixed, "form": pattern, "equals": fixed,
	})
	wireShape = section(map[string]*shape{
		"format": fixed, "fields": {named: fixed}, "ids": {named: lookupShape}, "searches": {named: word}, "markdown": fixed,
		"path": pattern, "lookups_at": fixed,
	})
	captureShape = &shape{named: &shape{keys: map[string]*shape{"path": fixed, "trusted": fixed}}, keysOnly: true}
	grantShape   = section(map[string]*shape{
		"url": link, "methods": plain, "params": {named: ruleShape}, "headers": {named: ruleShape}, "follow": link, "path": pattern, "locked": plain,
		"credential": fixed, "login": fixed, "basic_user": plain, "repository": plain,
		"max_calls": plain, "approval": fixed, "permit": fixed, "emits": fixed, "token_budget": plain, "egress_bytes": plain,
		"short_user_agent": fixed, "dotted_keys": fixed, "ignore_case": fixed, "fallback": fixed, "lfs_batch": fixed, "lfs_action": fixed,
		"counts_tokens": fixed, "done": plain, "done_if": pattern, "drop": plain, "set": {named: plain}, "only_tools": plain, "wire": wireShape, "capture": captureShape,
		"answer":      section(map[string]*shape{"status": fixed, "content_type": fixed, "body": encoded, "jsonrpc_result": encoded}),
		"refusals":    section(map[string]*shape{"at": fixed, "status": fixed, "body": encoded, "expected": fixed}),
		"new_members": section(map[string]*shape{"never": pattern, "types": fixed}),
	})
)

func section(keys map[string]*shape) *shape { return &shape{keys: keys, keysOnly: true} }

// readValue reads a value of a grant, or the list of grants itself.
func (s *scope) readValue(n yamlfile.Node, as *shape) (expr[*yaml.Node], error) {
	return readExpr(s, n, func(s *scope, n yamlfile.Node, pairs []yamlfile.Pair) (expr[*yaml.Node], error) {
		switch {
		case n.IsMapping() && (as.keys != nil || as.named != nil):
			return s.readMapping(pairs, as)
		case as.keysOnly:
			return expr[*yaml.Node]{}, n.Fail("expected keys with values", `write "key: value" lines, not text; in version 2, grants is a YAML list`)
		}
		return s.readPlaced(n, as.place)
	})
}

// readPlaced reads a scalar whose inputs are to be escaped for the place.
func (s *scope) readPlaced(n yamlfile.Node, place subst.Place) (placed expr[*yaml.Node], err error) {
	if text, _, err := n.Scalar(); err == nil && place != subst.Pattern && !strings.Contains(text, "{") {
		// Most values are like this one, and need no work for each Mission.
		written := []*yaml.Node{n.Detached()}
		placed.eval = func(f *filling) []*yaml.Node {
			f.spend(len(text))
			return written
		}
		return placed, nil
	}
	value, err := s.readScalar(n)
	switch {
	case err != nil:
		return placed, err
	case value.fromInput && place == subst.Fixed:
		return placed, n.Fail("an input cannot set this", "choose between fixed values with if, then and else")
	case value.choices && !place.TakesChoices():
		return placed, n.Fail("a list cannot be part of this text", "repeat the value with for and do")
	case place == subst.Pattern && !isPattern(textAt(n)):
		return placed, n.Fail("not a pattern", "write RE2, in single quotes")
	}
	return expr[*yaml.Node]{value.traits, func(f *filling) []*yaml.Node {
		scalars := value.eval(f)
		if scalars == nil {
			return nil
		}
		return mapped(scalars, func(v scalar) *yaml.Node {
			text, err := v.text.In(place)
			if err != nil {
				f.failAt(n, err)
			}
			if v.bare {
				return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
			}
			return yamlfile.Quoted(text)
		})
	}}, nil
}

// isPattern checks the author's own part of a pattern, with a digit for each reference.
func isPattern(text string) bool {
	template, _ := subst.Parse(text) // it has been read
	sample, _ := template.Fill(func(string) subst.Text { return subst.Text{{Text: "1"}} }).In(subst.Pattern)
	_, err := syntax.Parse(sample, syntax.Perl)
	return err == nil
}

// member is one key of a mapping. That of a merge has no key.
type member struct {
	at         yamlfile.Node
	key, value expr[*yaml.Node]
}

func (s *scope) readMapping(pairs []yamlfile.Pair, as *shape) (mapping expr[*yaml.Node], err error) {
	own := make([]member, 0, len(pairs))
	merged := constant[*yaml.Node]()
	for _, pair := range pairs {
		if pair.IsMerge() {
			merged, err = s.readValue(pair.Value, &shape{keys: as.keys, named: as.named, keysOnly: true})
		} else {
			var m member
			m, err = s.readMember(pair, as)
			own = append(own, m)
		}
		if err != nil {
			return mapping, err
		}
	}
	mapping.eval = func(f *filling) []*yaml.Node {
		node, seen := &yaml.Node{Kind: yaml.MappingNode}, map[string]bool{}
		add := func(key, value *yaml.Node) {
			if !seen[key.Value] {
				seen[key.Value], node.Content = true, append(node.Content, key, value)
			}
		}
		for _, m := range own {
			key, values := m.key.eval(f), m.value.eval(f)
			switch {
			case values == nil, f.err != nil:
			case seen[key[0].Value]:
				f.fail(m.at.Fail("the key "+safetext.Quote(key[0].Value)+" is set twice", "keep one of the two"))
			case m.value.list:
				add(key[0], &yaml.Node{Kind: yaml.SequenceNode, Content: values})
			default:
				add(key[0], values[0])
			}
		}
		// As in any YAML, a mapping's own keys win, and then those that are merged first.
		for _, source := range merged.eval(f) {
			for pair := range slices.Chunk(source.Content, 2) {
				add(pair[0], pair[1])
			}
		}
		return []*yaml.Node{node}
	}
	return mapping, nil
}

func (s *scope) readMember(pair yamlfile.Pair, in *shape) (m member, err error) {
	as := in.named
	if as == nil {
		as = in.keys[pair.Name]
	}
	if as == nil {
		return m, pair.Value.Fail("unknown key", yamlfile.Suggest(pair.Name, slices.Sorted(maps.Keys(in.keys))))
	}
	m.at = pair.Value
	if m.key, err = s.readPlaced(pair.Value.With(yamlfile.Quoted(pair.Name)), subst.Plain); err != nil {
		return m, err
	}
	if m.key.fromInput || m.key.list {
		return m, pair.Value.Fail("a key cannot come from an input or a list", "write the key out, or repeat it with for over fixed names")
	}
	m.value, err = s.readValue(pair.Value, as)
	return m, err
}
