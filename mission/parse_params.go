package mission

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/internal/yamlfile"
)

const maxRules = 1000

func readParams(n yamlfile.Node) (*Params, error) {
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
	p := &Params{rules: map[string]*rule{}, branches: map[string]bool{}}
	for _, entry := range entries {
		if slices.Contains(strings.Split(entry.Name, "."), "") || entry.Name != visible.Clip(entry.Name) {
			return nil, entry.Value.Fail("not a parameter's name", "write name, or parent.name for a nested value")
		}
		if p.rules[entry.Name], err = readRule(entry.Value); err != nil {
			return nil, err
		}
		p.order = append(p.order, entry.Name)
		for i, r := range entry.Name {
			if r == '.' {
				p.branches[entry.Name[:i]] = true
			}
		}
	}
	return p, nil
}

func readRule(n yamlfile.Node) (*rule, error) {
	r := &rule{maxBytes: Unlimited}
	if n.IsList() {
		return nil, n.Fail("a list is not a rule", "write {one_of: [a, b]}")
	}
	if !n.IsMapping() {
		literal, err := readLiteral(n)
		r.oneOf = []Value{literal}
		return r, err
	}
	err := n.Decode(yamlfile.Fields{
		"one_of":    yamlfile.ListInto(&r.oneOf, readLiteral),
		"prefix":    yamlfile.Into(&r.prefix, yamlfile.Parsed(parsePrefix)),
		"domain":    yamlfile.Into(&r.domain, yamlfile.Parsed(parseDomain)),
		"matches":   yamlfile.Into(&r.pattern, yamlfile.Parsed(r.compile)),
		"min":       yamlfile.Into(&r.min, yamlfile.Parsed(parseBound)),
		"max":       yamlfile.Into(&r.max, yamlfile.Parsed(parseBound)),
		"max_bytes": limitInto(&r.maxBytes, yamlfile.Node.Size),
		"content":   yamlfile.Into(&r.content, yamlfile.Node.Bool),
		"optional":  yamlfile.Into(&r.optional, yamlfile.Node.Bool),
	})
	switch {
	case err != nil:
		return nil, err
	case r.oneOf != nil && len(r.oneOf) == 0:
		return nil, n.Fail("one_of is empty, so no value passes", "list a value, or remove the parameter")
	case r.min != nil && r.max != nil && r.min.value.Cmp(r.max.value) > 0:
		return nil, n.Fail("min is above max, so no value passes", "swap them")
	case r.shapeless() && r.maxBytes == Unlimited && !r.content && !r.optional:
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
	case plainDecimal.MatchString(text):
		literal.Kind = Number
	case n.IsNull(), folded == "true", folded == "false":
		err = n.Fail(visible.Quote(text)+" could be text or a JSON value", "quote it, or write true, false or null")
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
		return "", fmt.Errorf("%s is not a domain; write example.com, which includes its subdomains", visible.Quote(text))
	}
	return host, nil
}

func (r *rule) compile(text string) (*regexp.Regexp, error) {
	if text == "" || len(text) > maxTextBytes {
		return nil, errors.New("the pattern is empty or longer than 4096 bytes; write a shorter RE2 pattern")
	}
	// Compiled alone first: "a)|(b" would otherwise escape the anchors.
	anchored, err := regexp.Compile(text)
	if err == nil {
		anchored, err = regexp.Compile(`\A(?:` + text + `)\z`)
	}
	if err != nil {
		return nil, fmt.Errorf("%s; write an RE2 pattern, in single quotes", visible.Short(err.Error()))
	}
	r.patternText = text
	return anchored, nil
}

func parseBound(text string) (*bound, error) {
	value, ok := Value{Kind: Text, Text: text}.decimal()
	if !ok {
		return nil, fmt.Errorf("%s is not a plain decimal; write it as 500 or 499.99, without separators or leading zeros", visible.Quote(text))
	}
	return &bound{text, value}, nil
}
