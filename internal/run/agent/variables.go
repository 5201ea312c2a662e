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
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

var (
	inputNames   = []string{"home", "user_dir", "project", "dir", "base_url", "prompt"}
	variableName = lazy.Regexp(`^[A-Z_][A-Z0-9_]*$`)
	reference    = lazy.Regexp(`\$\{[^}]*\}`)
)

// inputs are the values of inputNames for one start. They are put into single values
// after parsing, so none can add structure to a preset or to a settings file.
type inputs map[string]string

// expand replaces ${input}, ${VARIABLE} and ${VARIABLE:-default}.
func (in inputs) expand(template string) string {
	return reference().ReplaceAllStringFunc(template, func(found string) string {
		name, fallback := splitReference(found)
		if variableName().MatchString(name) {
			return cmp.Or(os.Getenv(name), fallback)
		}
		return in[name]
	})
}

// path is expand for a path of the user's, which may start with "~/".
func (in inputs) path(template string) string {
	path := in.expand(template)
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func splitReference(found string) (name, fallback string) {
	name, fallback, _ = strings.Cut(found[len("${"):len(found)-len("}")], ":-")
	return name, fallback
}

var readTemplate = yamlfile.Parsed(parseTemplate)

func parseTemplate(text string) (string, error) {
	for _, found := range reference().FindAllString(text, -1) {
		if name, _ := splitReference(found); !variableName().MatchString(name) && !slices.Contains(inputNames, name) {
			return "", fmt.Errorf("there is no input %s; %s", safetext.Quote(name), yamlfile.Suggest(name, inputNames))
		}
	}
	return text, nil
}

func parseVariableName(text string) (string, error) {
	if !variableName().MatchString(text) {
		return "", errors.New("not the name of a variable; write it in capitals, without $")
	}
	return text, nil
}
