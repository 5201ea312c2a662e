package mission

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const (
	maxRules      = 1000
	maxTotalRules = 50_000
	maxNesting    = 16
)

func readParams(n yamlfile.Node, patterns *regexps) (*Params, error) {
	if !n.IsMapping() {
		if n.IsNull() || n.IsList() {
			return nil, n.Fail("expected rules", `write "name: rule" lines, {} for no parameters, content or any`)
		}
		free, err := yamlfile.OneOf(freeAny, freeContent)(n)
		return &Params{free: free}, err
	}
	entries, err := n.Entries()
	if err != nil {
		return nil, err
	}
	if len(entries) > maxRules {
		return nil, n.Fail("more than 1000 parameters", "list fewer")
	}
	p := newParams()
	for _, entry := range entries {
		if slices.Contains(strings.Split(entry.Name, "."), "") || entry.Name != safetext.Clip(entry.Name) {
			return nil, entry.Value.Fail("not a parameter's name", "write name, or parent.name for a nested value")
		}
		if strings.Count(entry.Name, ".") >= maxNesting {
			return nil, entry.Value.Fail("the name has more than 16 parts", "bind an object higher up")
		}
		r, err := readRule(entry.Value, patterns)
		if err != nil {
			return nil, err
		}
		p.add(entry.Name, r)
	}
	return p, nil
}

func readRule(n yamlfile.Node, patterns *regexps) (*rule, error) {
	r := &rule{maxBytes: Unlimited}
	if n.IsList() {
		return nil, n.Fail("a list is not a rule", "write {one_of: [a, b]}")
	}
	if !n.IsMapping() {
		literal, err := readLiteral(n)
		r.oneOf = newLiterals([]Value{literal})
		return r, err
	}
	var oneOf []Value
	compile := func(text string) (*regexp.Regexp, error) {
		r.patternText = text
		return patterns.compile(text)
	}
	compileSearch := func(text string) (*regexp.Regexp, error) {
		// It is compiled alone first, so that a stray bracket cannot pair with those added here.
		if _, err := patterns.compile(text); err != nil {
			return nil, err
		}
		r.excludedText = text
		return patterns.compile(`(?s:.*)(?:` + text + `)(?s:.*)`)
	}
	err := n.Decode(yamlfile.Fields{
		"one_of":    yamlfile.ListInto(&oneOf, readLiteral),
		"prefix":    yamlfile.Into(&r.prefix, yamlfile.Parsed(parsePrefix)),
		"domain":    yamlfile.Into(&r.domain, yamlfile.Parsed(parseDomain)),
		"from":      yamlfile.Into(&r.from, yamlfile.Parsed(parseReference)),
		"matches":   yamlfile.Into(&r.pattern, yamlfile.Parsed(compile)),
		"excludes":  yamlfile.Into(&r.excluded, yamlfile.Parsed(compileSearch)),
		"min":       yamlfile.Into(&r.min, yamlfile.Parsed(parseBound)),
		"max":       yamlfile.Into(&r.max, yamlfile.Parsed(parseBound)),
		"max_bytes": limitInto(&r.maxBytes, yamlfile.Node.Size),
		"content":   yamlfile.Into(&r.content, yamlfile.Node.Bool),
		"optional":  yamlfile.Into(&r.optional, yamlfile.Node.Bool),
		"inline":    yamlfile.Into(&r.inline, yamlfile.Node.Bool),
		"closed":    yamlfile.Into(&r.closed, yamlfile.Node.Bool),
		"in":        yamlfile.Into(&r.in, readPlace),
		"absent":    yamlfile.Into(&r.absent, yamlfile.Node.Bool),
	})
	if oneOf != nil {
		r.oneOf = newLiterals(oneOf)
	}
	switch {
	case err != nil:
		return nil, err
	case r.absent && (!r.anyType() || r.content || r.closed || r.in != 0 || r.maxBytes != Unlimited):
		return nil, n.Fail("absent allows no value, so nothing else applies", "remove the other keys")
	case r.absent:
		r.optional = true
	case oneOf != nil && len(oneOf) == 0:
		return nil, n.Fail("one_of is empty, so no value passes", "list a value, or remove the parameter")
	case r.min != nil && r.max != nil && r.min.value.Cmp(r.max.value) > 0:
		return nil, n.Fail("min is above max, so no value passes", "swap them")
	case r.anyType() && r.maxBytes == Unlimited && !r.content && !r.optional && !r.closed:
		return nil, n.Fail("the rule says nothing", "give a value, a bound such as max_bytes, or content: true")
	}
	return r, nil
}

// readLiteral keeps the text as typed. Unquoted text takes a JSON type only
// when JSON spells that value the same way, so 0123 and no are strings.
func readLiteral(n yamlfile.Node) (Value, error) {
	text, quoted, err := n.Scalar()
	literal := Value{Kind: String, Text: text, Size: len(text)}
	switch folded := strings.ToLower(text); {
	case err != nil, quoted:
	case text == "true", text == "false":
		literal.Kind = Bool
	case text == "null":
		literal.Kind = Null
	case plainDecimal().MatchString(text):
		literal.Kind = Number
	case text == "":
		err = n.Fail("has no value", `give it one, in quotes if it is empty or starts with #`)
	case n.IsNull(), folded == "true", folded == "false":
		err = n.Fail(safetext.Quote(text)+" could be text or a JSON value", "quote it, or write true, false or null")
	}
	return literal, err
}

func parsePrefix(text string) (string, error) {
	if text == "" {
		return "", errors.New("an empty prefix allows every value; give one, or remove the key")
	}
	return text, nil
}

func parseDomain(text string) (Host, error) {
	host, err := ParseHost(text)
	if _, isAddr := host.Addr(); err != nil || isAddr {
		return "", fmt.Errorf("%s is not a domain; write example.com, which includes its subdomains", safetext.Quote(text))
	}
	return host, nil
}

func parseBound(text string) (*bound, error) {
	value, ok := Value{Kind: Text, Text: text}.decimal()
	if !ok {
		return nil, fmt.Errorf("%s is not a plain decimal; write it as 500 or 499.99, without separators or leading zeros", safetext.Quote(text))
	}
	return &bound{text, value}, nil
}
