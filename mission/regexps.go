package mission

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Patterns have a budget, because seven bytes of RE2 can compile to a thousand
// instructions, and an agent writes its children's files. Costs are in
// instructions, of about 40 bytes each.
const (
	maxRegexpCost      = 1_000_000
	costPerByte        = 32
	costPerFoldedRange = 20_000
)

// regexps compiles the matches rules of one file, within one allowance.
type regexps struct {
	compiled map[string]*regexp.Regexp
	cost     int
}

func (r *regexps) compile(text string) (*regexp.Regexp, error) {
	if known := r.compiled[text]; known != nil {
		return known, nil
	}
	if text == "" || len(text) > maxTextBytes {
		return nil, errors.New("the pattern is empty or longer than 4096 bytes; write a shorter RE2 pattern")
	}
	if err := r.charge(parsingCost(text)); err != nil {
		return nil, err
	}
	// Parsed alone first: "a)|(b" would otherwise escape the anchors.
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, badRegexp(err)
	}
	if err := r.charge(programSize(tree)); err != nil {
		return nil, err
	}
	anchored, err := regexp.Compile(`\A(?:` + text + `)\z`)
	if err != nil {
		return nil, badRegexp(err)
	}
	r.compiled[text] = anchored
	return anchored, nil
}

func (r *regexps) charge(cost int) error {
	if r.cost += cost; r.cost > maxRegexpCost {
		return errors.New("the file's patterns are too large together; use fewer or simpler ones, and max_bytes instead of {n}")
	}
	return nil
}

var (
	caseInsensitive = lazy.Regexp(`\(\?[msU]*i`)
	wideRange       = lazy.Regexp(`-(?:[^\x00-\x7f]|\\x\{)`)
)

// parsingCost counts wide ranges under (?i), which the parser folds rune by rune.
func parsingCost(text string) int {
	cost := costPerByte * len(text)
	if caseInsensitive().MatchString(text) {
		cost += costPerFoldedRange * len(wideRange().FindAllStringIndex(text, -1))
	}
	return cost
}

func badRegexp(err error) error {
	return fmt.Errorf("%s; write an RE2 pattern, in single quotes", safetext.Short(err.Error()))
}

// programSize estimates what a pattern compiles to, without expanding it.
func programSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	if tree.Op == syntax.OpCharClass {
		size = 1 + len(tree.Rune)/8
	}
	for _, part := range tree.Sub {
		size += programSize(part)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}
