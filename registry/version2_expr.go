package registry

import (
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// expr is a value of a profile that has been read. eval gives nil if the value is left
// out, the items of a list, or else one result.
type expr[T any] struct {
	traits
	eval func(*filling) []T
}

// traits is what is known of a value before the inputs are.
type traits struct {
	list, fromInput bool
	// choices is set if a list stands in the middle of the text.
	choices bool
	// input is set if each result is one value of this input, or of another of its type.
	input *input
}

// or returns the traits of a value that may be either of two.
func (t traits) or(other traits) traits {
	either := traits{list: t.list || other.list, fromInput: t.fromInput || other.fromInput, choices: t.choices || other.choices}
	switch {
	case t.input == other.input:
		either.input = t.input
	case t.input != nil && other.input != nil && t.input.typeName == other.input.typeName:
		either.input = &input{typeName: t.input.typeName}
	}
	return either
}

func constant[T any](results ...T) expr[T] {
	return expr[T]{eval: func(*filling) []T { return results }}
}

// filling is one evaluation of an operation. It keeps the first error, after which results mean nothing.
type filling struct {
	use     *use
	allowed allowance
	// items has the current item of each for.
	items map[*binding]scalar
	// outline is set if the inputs' values only stand for them.
	outline   bool
	bytesLeft int
	err       error
}

func newFilling(u *use, allowed allowance) *filling {
	return &filling{use: u, allowed: allowed, items: map[*binding]scalar{}, bytesLeft: 2 * yamlfile.MaxCompiledBytes}
}

func (f *filling) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// failAt blames the Mission's entry for an input that does not fit the profile's value at n.
func (f *filling) failAt(n yamlfile.Node, err error) {
	f.fail(f.use.at.Wrap(n.Wrap(err)))
}

// spend bounds the work of repeats and definitions, which multiply. It reports whether to go on.
func (f *filling) spend(bytes int) bool {
	// Each step costs about as much as a short value, however little it gives.
	const step = 16
	if f.bytesLeft -= step + bytes; f.bytesLeft < 0 {
		f.fail(tooManyGrants(f.use.at))
	}
	return f.err == nil
}

// leafReader reads a value that is no list, if or for. A mapping comes with its pairs.
type leafReader[T any] func(s *scope, n yamlfile.Node, pairs []yamlfile.Pair) (expr[T], error)

// readExpr reads the forms that can stand for any value. Lists inside a list are flattened.
func readExpr[T any](s *scope, n yamlfile.Node, leaf leafReader[T]) (expr[T], error) {
	if n.IsList() {
		return readList(s, n, leaf)
	}
	pairs, err := n.Pairs()
	if err != nil {
		return expr[T]{}, err
	}
	for _, pair := range pairs {
		switch {
		case pair.Quoted:
		case pair.Name == "then" && !has(n, "if"), pair.Name == "else" && !has(n, "if"), pair.Name == "do" && !has(n, "for"):
			return expr[T]{}, pair.Value.Fail(pair.Name+" stands alone", `add its if or for, or quote a name of the API's own, as in "`+pair.Name+`"`)
		case pair.Name == "if" && !has(n, "then"):
			return expr[T]{}, n.Fail("if and then go together", `put what depends on it under then, or quote a name of the API's own, as in "if"`)
		case pair.Name == "if":
			return readIf(s, n, leaf)
		case pair.Name == "for":
			return readFor(s, n, leaf)
		}
	}
	return leaf(s, n, pairs)
}

func readList[T any](s *scope, n yamlfile.Node, leaf leafReader[T]) (list expr[T], err error) {
	var items []expr[T]
	err = yamlfile.ListInto(&items, func(item yamlfile.Node) (expr[T], error) { return readExpr(s, item, leaf) })(n)
	for i, item := range items {
		if list.traits = list.or(item.traits); i == 0 {
			list.traits = item.traits
		}
	}
	list.list = true
	list.eval = func(f *filling) []T {
		results := []T{}
		for i := 0; i < len(items) && f.spend(0); i++ {
			results = append(results, items[i].eval(f)...)
		}
		return results
	}
	return list, err
}

func readIf[T any](s *scope, n yamlfile.Node, leaf leafReader[T]) (choice expr[T], err error) {
	var when condition
	var then, otherwise expr[T]
	branch := func(n yamlfile.Node) (expr[T], error) { return readExpr(s, n, leaf) }
	err = n.Decode(yamlfile.Fields{"if": yamlfile.Into(&when, s.readCondition), "then": yamlfile.Into(&then, branch), "else": yamlfile.Into(&otherwise, branch)})
	if err != nil {
		return choice, err
	}
	if otherwise.eval == nil {
		otherwise = expr[T]{then.traits, constant[T]().eval}
	}
	return expr[T]{then.or(otherwise.traits), func(f *filling) []T {
		if when(f) {
			return then.eval(f)
		}
		return otherwise.eval(f)
	}}, nil
}

func readFor[T any](s *scope, n yamlfile.Node, leaf leafReader[T]) (loop expr[T], err error) {
	head, _ := n.Field("for")
	do, hasBody := n.Field("do")
	if !hasBody || !head.IsMapping() {
		return loop, n.Fail("for and do go together", `write "for: {name: [a, b]}" and "do: ...", or quote a name of the API's own, as in "for"`)
	}
	if err := n.Decode(yamlfile.Fields{"for": readElsewhere, "do": readElsewhere}); err != nil {
		return loop, err
	}
	inner := s.inner()
	var names []*binding
	var lists []expr[scalar]
	err = eachEntry(func(name string, n yamlfile.Node) error {
		list, err := inner.readScalars(n)
		item := &binding{at: n}
		item.expr = expr[scalar]{list.traits, func(f *filling) []scalar { return []scalar{f.items[item]} }}
		item.list, names, lists = false, append(names, item), append(lists, list)
		if err != nil {
			return err
		}
		return inner.bind(name, item)
	})(head)
	if err == nil {
		loop, err = readExpr(inner, do, leaf)
	}
	if err != nil {
		return loop, err
	}
	// The first name varies slowest.
	for i, name := range slices.Backward(names) {
		body := loop.eval
		loop.eval = func(f *filling) []T {
			results := []T{}
			for _, f.items[name] = range lists[i].eval(f) {
				if f.spend(0) {
					results = append(results, body(f)...)
				}
			}
			return results
		}
	}
	loop.list = true
	return loop, inner.checkUsed()
}

// condition is the value of an if.
type condition func(*filling) bool

// readCondition reads a name, which must have a value, or a mapping whose entries must all hold.
func (s *scope) readCondition(n yamlfile.Node) (condition, error) {
	if !n.IsMapping() {
		name, err := n.Text()
		if err != nil {
			return nil, err
		}
		value, err := s.lookUp(name, n)
		return func(f *filling) bool { return slices.ContainsFunc(value.eval(f), scalar.isSet) }, err
	}
	var all []condition
	err := eachEntry(func(name string, n yamlfile.Node) error {
		one, err := s.readClause(name, n)
		all = append(all, one)
		return err
	})(n)
	if err == nil && len(all) == 0 {
		err = n.Fail("the condition is empty", "name an input")
	}
	return func(f *filling) bool { return !slices.ContainsFunc(all, func(c condition) bool { return !c(f) }) }, err
}

func (s *scope) readClause(name string, n yamlfile.Node) (condition, error) {
	if !slices.Contains(conditionWords, name) {
		return s.readComparison(name, n)
	}
	var list []condition
	err := yamlfile.ListInto(&list, s.readCondition)(n)
	if err == nil && len(list) == 0 {
		err = n.Fail("the condition is empty", "name an input")
	}
	return func(f *filling) bool {
		if name == "all" {
			return !slices.ContainsFunc(list, func(c condition) bool { return !c(f) })
		}
		return slices.ContainsFunc(list, func(c condition) bool { return c(f) }) == (name == "any")
	}, err
}

var conditionWords = []string{"all", "any", "not"}

// readComparison reads "name: value" or "name: {matches: pattern}". For a list, one item must fit.
func (s *scope) readComparison(name string, n yamlfile.Node) (condition, error) {
	subject, err := s.lookUp(name, n)
	if err != nil {
		return nil, err
	}
	if n.IsMapping() {
		var wanted *form
		err := n.Decode(yamlfile.Fields{"matches": yamlfile.Into(&wanted, readForm)})
		if err == nil && (wanted == nil || strings.Contains(wanted.text, "${")) {
			err = n.Fail("the condition has no fixed pattern", "give a value, or matches without a reference")
		}
		return func(f *filling) bool {
			return slices.ContainsFunc(f.texts(subject), func(text string) bool { return wanted.all(text) })
		}, err
	}
	wanted, err := s.readScalars(n)
	if err == nil {
		err = checkPossible(subject.input, name, n)
	}
	return func(f *filling) bool {
		values := f.texts(wanted)
		return slices.ContainsFunc(f.texts(subject), func(text string) bool { return slices.Contains(values, text) })
	}, err
}

// checkPossible finds a misspelt value in a comparison, which would never hold.
func checkPossible(in *input, name string, n yamlfile.Node) error {
	return n.Each(func(item yamlfile.Node) error {
		if text := textAt(item); in != nil && in.matches != nil && in.lockfile == "" && !strings.Contains(text, "${") && !in.matches.all(text) {
			return item.Fail(name+" is never "+safetext.Quote(text), "compare it with a value that matches "+in.matches.text)
		}
		return nil
	})
}

func (f *filling) texts(value expr[scalar]) []string {
	return mapped(value.eval(f), func(v scalar) string {
		text, _ := v.text.In(subst.Prose) // prose takes every piece
		return text
	})
}
