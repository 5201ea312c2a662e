package agent

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// Term is one thing in a drafted Mission that a person agrees to.
type Term struct {
	// key is what an approval of the term is remembered by.
	key string
	// Text is a sentence, or a package's entry in its lockfile.
	Text      string
	IsPackage bool
	// source is that of the fact which the term was drafted from, or "".
	source string
}

func keyOf(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// Terms lists what a drafted Mission allows: its time, its files, each operation, and each locked package.
// origin is the remote that its github or gitlab entry was drafted from.
func Terms(spec *mission.Spec, origin string) []Term {
	lasts := "Work for up to " + safetext.Duration(spec.Lifetime())
	files := spec.FilesUnderRun().Describe()
	terms := []Term{{key: keyOf(lasts), Text: lasts}, {key: keyOf(files), Text: strings.ToUpper(files[:1]) + files[1:]}}
	for rest := spec.Grants; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(g *mission.Grant) bool { return g.Name != rest[0].Name })
		if end < 0 {
			end = len(rest)
		}
		// What the gateway answers by itself sends nothing, so it needs no approval.
		if slices.ContainsFunc(rest[:end], func(g *mission.Grant) bool { return g.Details().Answer == nil }) {
			terms = append(terms, operationTerm(rest[:end], origin))
		}
		seen := map[string]bool{}
		for _, grant := range rest[:end] {
			for _, entry := range grant.Details().Locked {
				// A package is approved for one registry, since another may have a stranger's of that name.
				if !seen[entry] {
					terms, seen[entry] = append(terms, Term{keyOf(rest[0].URL.String(), entry), safetext.Line(entry), true, keyOf(entry)}), true
				}
			}
		}
		rest = rest[end:]
	}
	return terms
}

// operationTerm takes the grants that share a name.
func operationTerm(grants []*mission.Grant, origin string) Term {
	var notes []string
	for _, grant := range grants {
		if host := grant.URL.Host.String(); !slices.Contains(notes, host) {
			notes = append(notes, host)
		}
	}
	first := grants[0]
	if first.MaxCalls != mission.Unlimited {
		notes = append(notes, "at most "+safetext.Count(int64(first.MaxCalls), "call"))
	}
	if first.Details().Login != "" {
		notes = append(notes, "with your login, which the agent holds")
	}
	term := Term{Text: strings.Join(first.Methods, " or ") + " " + first.URL.String()}
	if first.Operation != nil {
		term.Text = fmt.Sprintf("%s (%s)", safetext.Line(first.Operation.Description), strings.Join(notes, ", "))
		switch profile := first.Operation.Profile; {
		case profile == "github" || profile == "gitlab":
			term.source = originSource(origin)
		case profile == "maven":
			term.source = mavenSource()
		case slices.ContainsFunc(grants, func(g *mission.Grant) bool { return g.Details().Locked != nil }):
			term.source = settingsSource()
		}
	}
	// The words name every input but a registry's or a model's path, which is in the URL.
	term.key = keyOf(term.Text, first.URL.String(), first.Credential)
	return term
}

// Sentences puts terms into words, with the packages in one line.
func Sentences(terms []Term) (lines []string) {
	const shown = 10
	var packages []string
	for _, term := range terms {
		if term.IsPackage {
			packages = append(packages, term.Text)
		} else {
			lines = append(lines, term.Text)
		}
	}
	if len(packages) > shown {
		packages = append(packages[:shown], fmt.Sprintf("and %d more", len(packages)-shown))
	}
	if packages != nil {
		lines = append(lines, "Download these entries of your lockfiles: "+strings.Join(packages, ", "))
	}
	return lines
}
