package registry

import (
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// typed is an operation of a version 2 profile. Reading one checks every branch of it, and
// leaves functions that only have to fill in the inputs.
type typed struct {
	at                  yamlfile.Node
	refusals            []inputRefusal
	description, legsOf expr[*yaml.Node]
	grants              expr[*yaml.Node]
}

// inputRefusal is an entry of refuse: inputs that do not go together.
type inputRefusal struct {
	when            condition
	problem, remedy string
}

func (p *profile) readVersion2(root yamlfile.Node) error {
	// Values that can have references are read once all the names are known.
	fields := p.fields(
		func(in *input) yamlfile.Fields {
			return yamlfile.Fields{"type": yamlfile.Into(&in.typeName, yamlfile.OneOf(slices.Sorted(maps.Keys(inputTypes))...))}
		},
		func(*operation) yamlfile.Fields {
			return yamlfile.Fields{"description": readElsewhere, "legs_of": readElsewhere, "grants": readElsewhere, "define": readElsewhere, "refuse": readElsewhere}
		})
	fields["define"], fields["refuse"], fields["shared"] = readElsewhere, readElsewhere, readShared
	p.version2, fields["headers"] = true, yamlfile.ListInto(&p.headers, detach)
	if err := root.Decode(fields); err != nil {
		return err
	}
	top, err := p.scope()
	if err != nil {
		return err
	}
	refusals, err := top.readPreamble(root)
	for i := 0; err == nil && i < len(p.operations); i++ {
		op := p.operations[i]
		n, _ := root.At("operations", op.name)
		if op.body, err = top.inner().readOperation(n, refusals); err == nil {
			err = p.checkNames(op, n)
		}
	}
	if err == nil {
		err = p.checkOperations(root, "default_allow")
	}
	if err == nil {
		err = root.CheckAnchors()
	}
	if err == nil {
		err = top.checkUsed()
	}
	return err
}

func detach(n yamlfile.Node) (*yaml.Node, error) { return n.Detached(), nil }

func readShared(list yamlfile.Node) error {
	return list.Each(func(n yamlfile.Node) error {
		if !n.HasAnchor() {
			return n.Fail("nothing can use this", `write shared as a list, and start each item with an anchor, as in "- &name"`)
		}
		return nil
	})
}

// checkNames checks the inputs and operations that an operation refers to.
func (p *profile) checkNames(op *operation, n yamlfile.Node) error {
	for _, name := range op.needs {
		if p.inputs[name] == nil {
			needs, _ := n.Field("needs")
			return needs.Fail("there is no input "+safetext.Quote(name), yamlfile.Suggest(name, slices.Sorted(maps.Keys(p.inputs))))
		}
	}
	return p.checkOperations(n, "with_any")
}

func (p *profile) checkOperations(parent yamlfile.Node, key string) error {
	list, present := parent.Field(key)
	names := mapped(p.operations, func(op *operation) string { return op.name })
	if !present || slices.Contains(names, anyOperation) {
		return nil
	}
	return list.Each(func(n yamlfile.Node) error {
		if name := textAt(n); name != anyOperation && !slices.Contains(names, name) {
			return n.Fail("there is no operation "+safetext.Quote(name), yamlfile.Suggest(name, names))
		}
		return nil
	})
}

// readPreamble reads the keys that both a profile and an operation have: define and refuse.
func (s *scope) readPreamble(n yamlfile.Node) (refusals []inputRefusal, err error) {
	if define, present := n.Field("define"); present {
		err = eachEntry(s.define)(define)
	}
	if refuse, present := n.Field("refuse"); present && err == nil {
		err = yamlfile.ListInto(&refusals, s.readRefusal)(refuse)
	}
	return refusals, err
}

func (s *scope) readRefusal(n yamlfile.Node) (r inputRefusal, err error) {
	err = n.Decode(yamlfile.Fields{
		"if":      yamlfile.Into(&r.when, s.readCondition),
		"problem": yamlfile.Into(&r.problem, readFixedText),
		"remedy":  yamlfile.Into(&r.remedy, readFixedText),
	})
	if err == nil && (r.when == nil || r.problem == "" || r.remedy == "") {
		err = n.Fail("the entry is incomplete", "give it if, problem and remedy")
	}
	return r, err
}

// readFixedText reads a message, which never repeats an input, since that may hold a password.
func readFixedText(n yamlfile.Node) (string, error) {
	text, err := n.Text()
	if err != nil {
		return "", err
	}
	template, err := subst.Parse(text)
	if err != nil || slices.ContainsFunc(template, func(part subst.Part) bool { return part.Name != "" }) {
		return "", n.Fail("a message cannot have a reference", "name the input in words")
	}
	return template.Fill(nil).In(subst.Fixed)
}

func (s *scope) readOperation(n yamlfile.Node, shared []inputRefusal) (*typed, error) {
	own, err := s.readPreamble(n)
	t := &typed{at: n, refusals: slices.Concat(shared, own)}
	read := func(key string, as *shape) (value expr[*yaml.Node]) {
		at, present := n.Field(key)
		if !present || err != nil {
			return constant[*yaml.Node]()
		}
		if value, err = s.readValue(at, as); err == nil && value.list && as != grantShape {
			err = at.Fail("expected a single value", "write one text")
		}
		return value
	}
	t.description, t.legsOf, t.grants = read("description", &shape{place: subst.Prose}), read("legs_of", plain), read("grants", grantShape)
	if err != nil {
		return nil, err
	}
	return t, s.checkUsed()
}

func (t *typed) expand(u *use, allowed allowance) (expansion, error) {
	f := newFilling(u, allowed)
	for _, r := range t.refusals {
		if r.when(f) && f.err == nil {
			return expansion{}, u.at.Fail(r.problem, r.remedy)
		}
	}
	x := expansion{description: textOf(t.description.eval(f)), tool: textOf(t.legsOf.eval(f))}
	if x.tool == "" && allowed.legs == nil {
		f.fail(t.at.Fail("legs_of gives no tool for these inputs", "give its if an else"))
	}
	x.grants = t.at.With(&yaml.Node{Kind: yaml.SequenceNode, Content: t.grants.eval(f)})
	return x, f.err
}

func (t *typed) outline(u *use, op *operation) string {
	f := newFilling(u, allowance{operation: op, name: op.name})
	f.outline = true
	return textOf(t.description.eval(f))
}

func textOf(nodes []*yaml.Node) string {
	if len(nodes) == 0 {
		return ""
	}
	return nodes[0].Value
}
