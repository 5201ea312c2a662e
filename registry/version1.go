package registry

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"text/template"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// templated is an operation of a version 1 profile, whose values are Go templates.
type templated struct{ define, description, legsOf, grants string }

func (p *profile) readVersion1(root yamlfile.Node) error {
	var define string
	var bodies []*templated
	text := yamlfile.Node.Text
	fields := p.fields(nil, func(op *operation) yamlfile.Fields {
		t := &templated{}
		op.body, bodies = t, append(bodies, t)
		return yamlfile.Fields{
			"description": yamlfile.Into(&t.description, text),
			"legs_of":     yamlfile.Into(&t.legsOf, text),
			"grants": func(n yamlfile.Node) (err error) {
				if n.IsList() || n.IsMapping() {
					return n.Fail("in version 1, grants is the text of a template", `start the file with "version: 2"`)
				}
				t.grants, err = n.Text()
				return err
			},
		}
	})
	fields["define"] = yamlfile.Into(&define, text)
	err := root.Decode(fields)
	for _, t := range bodies {
		t.define = define
	}
	return err
}

func (t *templated) expand(u *use, allowed allowance) (x expansion, err error) {
	values := templateValues(u, allowed.name, func(text string) string { return text })
	render := func(text string) (out string) {
		if err == nil {
			out, err = t.render(u, text, templateFunctions, values)
		}
		return out
	}
	x.tool, x.description = render(t.legsOf), render(t.description)
	rendered := render(t.grants)
	if err != nil {
		return x, err
	}
	name := u.file + ", operation " + allowed.operation.name
	x.grants, err = yamlfile.Parse(name, []byte(rendered))
	if t.inputsAddStructure(u, allowed.name, x.grants, err == nil) {
		return x, u.at.Fail("an input would be read as YAML in the operation "+allowed.name+" of "+u.name,
			"take line breaks, quotes and other YAML syntax out of it, or convert the profile to version 2")
	}
	return x, err
}

func (t *templated) outline(u *use, op *operation) string {
	values := templateValues(u, op.name, func(text string) string { return text })
	// A template that needs real values is shown as it was written.
	if text, err := t.render(u, t.description, templateFunctions, values); err == nil {
		return text
	}
	return t.description
}

// templateValues returns a string or a []string for each name. What the Mission chose passes through spell.
func templateValues(u *use, operation string, spell func(string) string) map[string]any {
	values := map[string]any{"operation": spell(operation), "allowed": mapped(u.listed, spell)}
	for name, in := range u.inputs {
		list := append([]string{}, in.defaults...)
		if stated, isStated := u.stated[name]; isStated {
			list = mapped(stated, spell)
		}
		if values[name] = list; !in.isList() {
			values[name] = strings.Join(list, "")
		}
	}
	return values
}

func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// inputError is a template's own verdict on the Mission's inputs.
type inputError struct{ error }

var templateFunctions = template.FuncMap{
	"json":       toJSON,
	"regexp":     regexp.QuoteMeta,
	"split":      strings.Split,
	"join":       strings.Join,
	"lower":      strings.ToLower,
	"hasPrefix":  strings.HasPrefix,
	"hasSuffix":  strings.HasSuffix,
	"trimPrefix": strings.TrimPrefix,
	"trimSuffix": strings.TrimSuffix,
	"replace":    strings.ReplaceAll,
	"urlPath":    urlPath,
	"urlOrigin":  urlOrigin,
	"fail":       func(message string) (string, error) { return "", inputError{errors.New(message)} },
}

func toJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

var (
	urlPath   = fromURL(func(u *url.URL) string { return u.Path })
	urlOrigin = fromURL(func(u *url.URL) string { return u.Scheme + "://" + u.Host })
)

func fromURL(part func(*url.URL) string) func(string) (string, error) {
	return func(text string) (string, error) {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Host == "" || parsed.User != nil {
			return "", inputError{errors.New("an input is not a plain URL; write it as https://host/path, without a password")}
		}
		return part(parsed), nil
	}
}

func (t *templated) render(u *use, text string, functions template.FuncMap, values map[string]any) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	// The definitions are parsed apart, so that the text between them is not output.
	shared, err := template.New("define").Funcs(templateFunctions).Funcs(functions).Option("missingkey=error").Parse(t.define)
	if err == nil {
		shared, err = shared.New("grants").Option("missingkey=error").Parse(text)
	}
	var out strings.Builder
	if err == nil {
		err = shared.Execute(&out, values)
	}
	if verdict, ok := errors.AsType[inputError](err); ok {
		return "", u.at.Wrap(verdict)
	}
	if err != nil {
		return "", &yamlfile.Error{File: u.file, Problem: err.Error(), Remedy: "correct the template"}
	}
	return out.String(), nil
}
