package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

var (
	inputNames   = []string{"home", "user_dir", "project", "dir", "base_url", "prompt"}
	variableName = lazy.Regexp(`^[A-Z_][A-Z0-9_]*$`)
)

// inputs are the values of inputNames for one start. They are put into single values
// after parsing, so none can add structure to a preset or to a settings file.
type inputs map[string]string

// expand replaces ${input}, ${VARIABLE} and ${VARIABLE:-default}.
func (in inputs) expand(text string) string {
	template, _ := subst.Parse(text) // parseTemplate has accepted it
	filled, _ := template.Fill(func(reference string) subst.Text {
		name, fallback, _ := strings.Cut(reference, ":-")
		if variableName().MatchString(name) {
			return subst.Text{{Text: cmp.Or(os.Getenv(name), fallback)}}
		}
		return subst.Text{{Text: in[name]}}
	}).In(subst.Plain) // which takes any text
	return filled
}

// path is expand for a path of the user's, which may start with "~/".
func (in inputs) path(template string) string {
	path := in.expand(template)
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

var readTemplate = yamlfile.Parsed(parseTemplate)

func parseTemplate(text string) (string, error) {
	template, err := subst.Parse(text)
	for _, part := range template {
		if name, _, _ := strings.Cut(part.Name, ":-"); part.Name != "" && !variableName().MatchString(name) && !slices.Contains(inputNames, name) {
			return "", fmt.Errorf("there is no input %s; %s", safetext.Quote(name), yamlfile.Suggest(name, inputNames))
		}
	}
	return text, err
}

func parseVariableName(text string) (string, error) {
	if !variableName().MatchString(text) {
		return "", errors.New("not the name of a variable; write it in capitals, without $")
	}
	return text, nil
}
