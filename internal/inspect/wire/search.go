package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const maxSearchBytes = 1024

// The grammar is the part of GitHub's search syntax that its old and its advanced
// parser read alike. The old one ignores parentheses and joins repo:, org: and user:
// with OR. The advanced one has a real OR, which binds more loosely than a space.
const (
	searchWord  = `[\pL\pN_#@<>*.][\pL\pN_#@<>*.=/+\[\]-]*`
	searchValue = `(?:` + searchWord + `|"[^"\\\pC\p{Zl}\p{Zp}]+")`
)

var (
	// searchToken captures a term's qualifier.
	searchToken = lazy.Regexp(`^(?:[()]|-?([A-Za-z][A-Za-z-]*):` + searchValue + `(?:,` + searchValue + `)*|-?` + searchValue + `)`)
	// widening is looked for inside quotes too, in case a parser ends them elsewhere.
	widening = lazy.Regexp(`(?i)\b(?:repo|org|user|owner)\s*:`)
	hasText  = lazy.Regexp(`[\pL\pN]`)
)

// narrowing holds the qualifiers that can only leave results out.
var narrowing = strings.Fields(`archived assignee author author-date author-email author-name base closed commenter comments
	committer committer-date committer-email committer-name created draft extension filename has hash head in interactions
	involves is label language linked mentions merge merged milestone no parent path reactions reason review review-requested
	reviewed-by size sort state status team team-review-requested tree type updated user-review-requested`)

// searchScope lists what a search must say outside all parentheses. Each entry is a
// choice of terms, with spaces between. One that ends in a colon takes any value.
type searchScope []string

func (s searchScope) check(query string) error {
	terms, err := s.outerTerms(query)
	if err != nil {
		return err
	}
	for _, choices := range s {
		if !slices.ContainsFunc(terms, func(term string) bool { return isOneOf(term, choices) }) {
			return fmt.Errorf("must hold %s, outside any parentheses", strings.Join(strings.Fields(choices), " or "))
		}
	}
	return nil
}

func isOneOf(term, choices string) bool {
	return slices.ContainsFunc(strings.Fields(choices), func(choice string) bool {
		// Equal lengths leave out the letters beyond ASCII that fold into it.
		return (len(term) == len(choice) && strings.EqualFold(term, choice)) || (strings.HasSuffix(choice, ":") && strings.HasPrefix(term, choice))
	})
}

var errSearchSyntax = errors.New("is not a search that the gateway can read; put words with punctuation in double quotes, and pair all quotes and parentheses")

// outerTerms returns the terms that every result must match.
func (s searchScope) outerTerms(query string) (terms []string, err error) {
	if len(query) > maxSearchBytes {
		return nil, fmt.Errorf("is longer than %d bytes", maxSearchBytes)
	}
	// negated lasts to the next term, through parentheses, as it does where they are ignored.
	depth, negated, awaitsTerm := 0, false, true
	for query = strings.TrimLeft(query, " "); query != ""; query = strings.TrimLeft(query, " ") {
		match := searchToken().FindStringSubmatch(query)
		if match == nil {
			return nil, errSearchSyntax
		}
		token := match[0]
		if query = query[len(token):]; token != "(" && query != "" && query[0] != ' ' && query[0] != ')' {
			return nil, errSearchSyntax
		}
		switch word := strings.ToUpper(token); {
		case word == "OR" && depth == 0:
			return nil, errors.New("has an OR outside parentheses, which would reach other repositories; write (a OR b)")
		case word == "(":
			depth, awaitsTerm = depth+1, true
		case word == "NOT":
			negated, awaitsTerm = true, true
		case word == "AND", word == "OR":
			awaitsTerm = true
		case word == ")" && depth > 0 && !awaitsTerm:
			depth--
		case !hasText().MatchString(token):
			return nil, errSearchSyntax
		default:
			if err := s.checkTerm(token, match[1], negated); err != nil {
				return nil, err
			}
			if depth == 0 && !negated {
				terms = append(terms, token)
			}
			negated, awaitsTerm = false, false
		}
	}
	if depth > 0 || negated {
		return nil, errSearchSyntax
	}
	return terms, nil
}

func (s searchScope) checkTerm(term, qualifier string, negated bool) error {
	switch {
	case !negated && isOneOf(term, s[0]):
	case widening().MatchString(term):
		return fmt.Errorf("may name no repository or owner but %s", s[0])
	case qualifier != "" && !slices.Contains(narrowing, strings.ToLower(qualifier)):
		return errors.New("has a qualifier that the gateway does not know; if it is text, put it in double quotes")
	}
	return nil
}
