package registry

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// scalar is a single value with its references filled in, and not yet escaped.
type scalar struct {
	text subst.Text
	// bare is set for a value that is written without quotes, and so may be a number or a switch.
	bare bool
	// given is an input's value as the Mission wrote it, from which its parts are taken.
	given string
}

func (v scalar) isSet() bool {
	text, _ := v.text.In(subst.Prose) // prose takes every piece
	return text != "" && (!v.bare || text != "false")
}

// scope has the names that references can use at one place in a profile.
type scope struct {
	outer *scope
	names map[string]*binding
}

// binding is an input, a definition, the item of a for, or a name that every profile has.
type binding struct {
	expr[scalar]
	at   yamlfile.Node
	used bool
}

func (s *scope) inner() *scope { return &scope{outer: s, names: map[string]*binding{}} }

func (p *profile) scope() (*scope, error) {
	// With a pattern, a comparison with a misspelt operation is found at load.
	operations := newForm(strings.Join(mapped(p.operations, func(op *operation) string {
		if op.name == anyOperation {
			return ".+"
		}
		return regexp.QuoteMeta(op.name)
	}), "|"))
	s := &scope{names: map[string]*binding{
		"operation": {used: true, expr: inputExpr(&input{typeName: "text", matches: operations}, func(f *filling) []string { return []string{f.allowed.name} })},
		"allowed":   {used: true, expr: inputExpr(&input{typeName: "text", matches: operations, list: true}, func(f *filling) []string { return f.use.listed })},
		"has_params": {used: true, expr: inputExpr(&input{typeName: "boolean"}, func(f *filling) []string {
			return []string{strconv.FormatBool(f.allowed.hasParams())}
		})},
	}}
	for _, name := range slices.Sorted(maps.Keys(p.inputs)) {
		in := p.inputs[name]
		err := s.bind(name, &binding{at: in.at, expr: inputExpr(in, func(f *filling) []string { return f.use.values(name) })})
		if err == nil {
			err = in.checkKeys()
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// checkKeys refuses keys of an input that contradict each other.
func (in *input) checkKeys() error {
	defaults, hasDefault := in.at.Field("default")
	switch {
	case in.lockfile != "" && (hasDefault || has(in.at, "type") || has(in.at, "matches")):
		return in.at.Fail("a lockfile has no type, default or matches", "remove them")
	case !hasDefault:
		return nil
	case len(in.defaults) != 1 && !in.list:
		return defaults.Fail("the wrong number of values", "give one, or add list: true")
	}
	return in.check(in.defaults, defaults)
}

func inputExpr(in *input, values func(*filling) []string) expr[scalar] {
	return expr[scalar]{traits{list: in.isList(), fromInput: true, input: in}, func(f *filling) []scalar {
		return mapped(values(f), func(value string) scalar { return valueOf(in.typeName, value) })
	}}
}

var validName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_-]*$`)

func (s *scope) bind(name string, b *binding) error {
	if !validName().MatchString(name) {
		return b.at.Fail("not a name", "use letters, digits, _ and -")
	}
	if s.find(name) != nil || slices.Contains(conditionWords, name) {
		return b.at.Fail("the name "+name+" is taken", "choose another")
	}
	s.names[name] = b
	return nil
}

func (s *scope) find(name string) *binding {
	for ; s != nil; s = s.outer {
		if b := s.names[name]; b != nil {
			return b
		}
	}
	return nil
}

// define adds an entry of define. It sees only the names before it, so none can refer to itself.
func (s *scope) define(name string, n yamlfile.Node) error {
	value, err := s.readScalars(n)
	if err != nil {
		return err
	}
	return s.bind(name, &binding{expr: value, at: n})
}

func (s *scope) checkUsed() error {
	for _, name := range slices.Sorted(maps.Keys(s.names)) {
		if b := s.names[name]; !b.used {
			return b.at.Fail("nothing uses "+name, "remove it, or refer to it as ${"+name+"}")
		}
	}
	return nil
}

// lookUp resolves "name" or "name.part". An input that has no value gives no results.
func (s *scope) lookUp(reference string, at yamlfile.Node) (expr[scalar], error) {
	names := strings.Split(reference, ".")
	b := s.find(names[0])
	if b == nil {
		var known []string
		for ; s != nil; s = s.outer {
			known = slices.AppendSeq(known, maps.Keys(s.names))
		}
		return expr[scalar]{}, at.Fail("there is no input or definition "+safetext.Quote(names[0]), yamlfile.Suggest(names[0], slices.Sorted(slices.Values(known))))
	}
	b.used = true
	value := b.expr
	for _, name := range names[1:] {
		var known map[string]part
		if value.input != nil {
			known = value.input.parts()
		}
		p, found := known[name]
		if !found {
			remedy := "give the input a type that has it, or a group of that name in matches"
			if len(known) > 0 {
				remedy = yamlfile.Suggest(name, slices.Sorted(maps.Keys(known)))
			}
			return value, at.Fail(names[0]+" has no part "+safetext.Quote(name), remedy)
		}
		value = partExpr(value, p)
	}
	return value, nil
}

func partExpr(of expr[scalar], p part) expr[scalar] {
	return inputExpr(&input{typeName: p.typeName, list: of.list}, func(f *filling) (values []string) {
		for _, v := range of.eval(f) {
			if f.outline {
				values = append(values, v.given)
			} else if value, present := p.of(v.given); present {
				values = append(values, value)
			}
		}
		return values
	})
}

// readReference is lookUp for a place that needs the value. Were a missing input
// empty there, a URL or a pattern could cover more than was meant.
func (s *scope) readReference(reference string, at yamlfile.Node, inText bool) (expr[scalar], error) {
	value, err := s.lookUp(reference, at)
	name, _, _ := strings.Cut(reference, ".")
	return expr[scalar]{value.traits, func(f *filling) []scalar {
		if !f.spend(0) {
			return nil
		}
		results := value.eval(f)
		switch {
		case len(results) > 0:
			for _, v := range results {
				f.spend(sizeOfText(v.text))
			}
			return results
		case value.list && !inText:
			return results
		case f.use.inputs[name] != nil && f.use.values(name) == nil:
			f.fail(f.use.missing(name))
		default:
			f.fail(at.Fail("${"+reference+"} has no value for these inputs", "put it under an if, or give its definition an else"))
		}
		return nil
	}}, err
}

func sizeOfText(text subst.Text) (size int) {
	for _, piece := range text {
		size += 1 + len(piece.Text)
		for _, choice := range piece.Choices {
			size += sizeOfText(choice)
		}
	}
	return size
}

// readScalars reads a text or a list of them.
func (s *scope) readScalars(n yamlfile.Node) (expr[scalar], error) {
	return readExpr(s, n, func(s *scope, n yamlfile.Node, _ []yamlfile.Pair) (expr[scalar], error) {
		if _, err := n.Text(); err != nil {
			return expr[scalar]{}, err
		}
		return s.readScalar(n)
	})
}

var templateAction = lazy.Regexp(`\{\{-? *(?:\w+ +)*[$.].*\}\}`)

// readScalar reads one value. A reference that stands alone keeps its type, so it may be a list or a number.
func (s *scope) readScalar(n yamlfile.Node) (value expr[scalar], err error) {
	text, quoted, err := n.Scalar()
	if err != nil {
		return value, err
	}
	// One that is left over from version 1 would be taken as text, and the profile would load.
	if strings.Contains(text, "{{") && templateAction().MatchString(text) {
		return value, n.Fail("version 2 has no Go templates", "write ${name} for an input")
	}
	template, err := subst.Parse(text)
	if err != nil {
		return value, n.Wrap(err)
	}
	if len(template) == 1 && template[0].Name != "" {
		return s.readReference(template[0].Name, n, false)
	}
	references := map[string]expr[scalar]{}
	for _, part := range template {
		if part.Name == "" {
			continue
		}
		reference, err := s.readReference(part.Name, n, true)
		if err != nil {
			return value, err
		}
		references[part.Name] = reference
		value.fromInput, value.choices = value.fromInput || reference.fromInput, value.choices || reference.choices || reference.list
	}
	value.eval = func(f *filling) []scalar {
		f.spend(len(text))
		filled := template.Fill(func(name string) subst.Text {
			texts := mapped(references[name].eval(f), func(v scalar) subst.Text { return v.text })
			if references[name].list {
				return subst.Text{{Choices: texts}}
			}
			return slices.Concat(texts...)
		})
		return []scalar{{text: filled, bare: !quoted && len(references) == 0}}
	}
	return value, nil
}
