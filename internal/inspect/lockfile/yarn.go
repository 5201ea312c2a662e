package lockfile

import (
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

var berryMark = lazy.Regexp(`(?m)^"?__metadata"?:`)

func parseYarn(data []byte) ([]string, error) {
	if berryMark().Match(data) {
		return parseBerry(data)
	}
	return parseYarnClassic(string(data))
}

// parseBerry reads each package's resolution, which has the real name behind an alias.
// A patched package also has an entry for its original.
func parseBerry(data []byte) ([]string, error) {
	documents, err := yamlDocuments(data, "yarn install")
	var entries []string
	for _, document := range documents {
		for _, pkg := range members(document) {
			name, reference := splitSpecifier(member(pkg, "resolution").Value)
			if version, fromRegistry := strings.CutPrefix(reference, "npm:"); fromRegistry {
				version, _, _ = strings.Cut(version, "::") // parameters follow
				entries = append(entries, npmEntries(name, version)...)
			}
		}
	}
	return entries, err
}

// yarnPackage is a block of Yarn 1's own format: a line with the specifiers that it
// satisfies, and then indented fields.
type yarnPackage struct {
	specifier, version, resolved string
	line, indent                 int
}

func parseYarnClassic(text string) ([]string, error) {
	var packages []yarnPackage
	number := 0
	for line := range strings.Lines(text) {
		number++
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch {
		case content == "" || content[0] == '#':
		case indent == 0 && strings.HasSuffix(content, ":"):
			first, _, _ := strings.Cut(strings.TrimSuffix(content, ":"), ",")
			packages = append(packages, yarnPackage{specifier: strings.Trim(first, `"`), line: number})
		case indent == 0 || len(packages) == 0:
			return nil, fmt.Errorf("line %d is not a line of a yarn.lock; run yarn install", number)
		default:
			packages[len(packages)-1].readField(indent, content)
		}
	}
	var entries []string
	for _, pkg := range packages {
		if pkg.version == "" {
			return nil, fmt.Errorf("the package at line %d has no version; run yarn install", pkg.line)
		}
		name, wanted := splitSpecifier(pkg.specifier)
		if target, isAlias := strings.CutPrefix(wanted, "npm:"); isAlias {
			name, wanted = splitSpecifier(target)
		}
		// Paths, addresses and git shorthands have these characters, and ranges do not.
		if !strings.ContainsAny(wanted, ":/") || strings.Contains(pkg.resolved, "/-/") {
			entries = append(entries, npmEntries(name, pkg.version)...)
		}
	}
	return entries, nil
}

func (p *yarnPackage) readField(indent int, content string) {
	if p.indent == 0 {
		p.indent = indent
	}
	// A deeper line is a dependency, whose name may be "version".
	if fields := strings.Fields(content); indent == p.indent && len(fields) > 1 {
		switch value := strings.Trim(fields[1], `"`); strings.Trim(fields[0], `":`) {
		case "version":
			p.version = value
		case "resolved":
			p.resolved = value
		}
	}
}
