package yamlfile

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

var (
	lineInMessage = lazy.Regexp(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = lazy.Regexp(`^unknown anchor '(.*)' referenced`)
)

// usualCauses are what editors and copying leave in a file. The library reports
// them vaguely, and often on a later line.
var usualCauses = []struct {
	sign   func() *regexp.Regexp
	remedy string
}{
	{lazy.Regexp(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]`), "remove the control character, or save the file as UTF-8"},
	{lazy.Regexp("(?m)^\ufeff?```"), "remove the Markdown fence"},
	{lazy.Regexp(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{lazy.Regexp(`(?m)^[ -]*(?:[\w.-]+:)?\x{a0}`), "replace the no-break space with a plain one"},
}

// syntaxError adds a remedy to the YAML library's error, and the line where it gives none.
func syntaxError(name string, data []byte, err error) error {
	message := lineInMessage().ReplaceAllString(err.Error(), "")
	failure := &Error{
		File:    name,
		Line:    1, // the library leaves out the first line's number
		Problem: "not valid YAML: " + safetext.Short(message),
		Remedy:  `check the indentation, and quote a value that holds ": " or "${", or starts with * { [ @ or %`,
	}
	if match := lineInMessage().FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
		failure.Line, _ = strconv.Atoi(match[1])
	}
	// The searches below read UTF-8.
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return failure
	}
	if anchor := unknownAnchor().FindStringSubmatch(message); anchor != nil {
		failure.Line, failure.Remedy = lineAt(data, bytes.Index(data, []byte("*"+anchor[1]))), "quote a value that starts with *"
		return failure
	}
	if strings.Contains(message, "UTF-8") {
		failure.Line, failure.Remedy = lineAt(data, bytes.IndexRune(data, utf8.RuneError)), "save the file as UTF-8"
		return failure
	}
	for _, cause := range usualCauses {
		if at := cause.sign().FindIndex(data); at != nil {
			failure.Line, failure.Remedy = lineAt(data, at[0]), cause.remedy
			break
		}
	}
	return failure
}

// lineAt is 0 for an offset that was not found.
func lineAt(data []byte, offset int) int {
	if offset < 0 {
		return 0
	}
	return 1 + bytes.Count(data[:offset], []byte("\n"))
}
