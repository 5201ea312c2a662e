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

// inputError is a template's own verdict on the Mission's inputs.
type inputError struct{ error }

var templateFunctions = template.FuncMap{
	"json": func(value any) (string, error) {
		encoded, err := json.Marshal(value)
		return string(encoded), err
	},
	"regexp":     regexp.QuoteMeta,
	"split":      strings.Split,
	"join":       strings.Join,
	"lower":      strings.ToLower,
	"hasPrefix":  strings.HasPrefix,
	"hasSuffix":  strings.HasSuffix,
	"trimPrefix": strings.TrimPrefix,
	"trimSuffix": strings.TrimSuffix,
	"replace":    strings.ReplaceAll,
	"urlPath":    fromURL(func(u *url.URL) string { return u.Path }),
	"urlOrigin":  fromURL(func(u *url.URL) string { return u.Scheme + "://" + u.Host }),
	"fail":       func(message string) (string, error) { return "", inputError{errors.New(message)} },
}

func fromURL(part func(*url.URL) string) func(string) (string, error) {
	return func(text string) (string, error) {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Host == "" || parsed.User != nil {
			return "", inputError{errors.New("an input is not a plain URL; write it as https://host/path, without a password")}
		}
		return part(parsed), nil
	}
}

func (u *use) render(text string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	// The definitions are parsed apart, so that the text between them is not output.
	shared, err := template.New("define").Funcs(templateFunctions).Option("missingkey=error").Parse(u.define)
	if err == nil {
		shared, err = shared.New("grants").Option("missingkey=error").Parse(text)
	}
	var out strings.Builder
	if err == nil {
		err = shared.Execute(&out, u.values)
	}
	if verdict, ok := errors.AsType[inputError](err); ok {
		return "", u.at.Wrap(verdict)
	}
	if err != nil {
		return "", &yamlfile.Error{File: u.file, Problem: err.Error(), Remedy: "correct the template"}
	}
	return out.String(), nil
}

// outline renders an operation's description with each input's name, in capitals, as its value.
func (p *profile) outline(op *operation) string {
	u := &use{profile: p, values: map[string]any{"operation": op.name, "allowed": []string{op.name}, "params_ruled": false}, given: map[string]bool{}}
	for name := range p.inputs {
		u.set(name, []string{strings.ToUpper(name)})
	}
	// A template that needs real values is shown as it was written.
	if text, err := u.render(op.description); err == nil {
		return text
	}
	return op.description
}
