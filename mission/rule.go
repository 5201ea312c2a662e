package mission

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// rule bounds one parameter. A value must satisfy every part that is set.
type rule struct {
	oneOf    *literals
	prefix   string
	domain   Host
	from     string
	pattern  *regexp.Regexp
	excluded *regexp.Regexp
	min, max *bound
	maxBytes Limit
	content  bool
	optional bool
	absent   bool
	inline   bool
	closed   bool
	in       place

	// These are pattern and excluded as typed.
	patternText, excludedText string
}

type bound struct {
	text  string
	value *big.Rat
}

// anyType reports a rule that says nothing of a value's type, and so also
// allows a file or a whole object.
func (r *rule) anyType() bool {
	return r.oneOf == nil && r.prefix == "" && r.domain == "" && r.from == "" && r.pattern == nil && r.excluded == nil && r.min == nil && r.max == nil && !r.inline
}

// namesRecipient reports whether a value that passes cannot pick an unforeseen recipient. For a
// captured value that is decided apart, by where it came from.
func (r *rule) namesRecipient() bool { return r.oneOf != nil || r.content || r.from != "" }

// fault says how a value breaks the rule, without repeating the value. It is
// empty when the value passes.
func (r *rule) fault(v Value) string {
	switch {
	case r.absent:
		return "is not allowed"
	case r.maxBytes != Unlimited && Limit(v.Size) > r.maxBytes:
		return "is longer than its max_bytes"
	case r.anyType():
		return ""
	case !v.Scalar():
		return "is an object or a file, where a single value is expected"
	case v.Kind == Text && !utf8.ValidString(v.Text):
		// Servers replace such bytes, drop them, or leave the whole value undecoded.
		return "is not UTF-8"
	case r.oneOf != nil && !r.oneOf.matches(v):
		if r.oneOf.listsText(v.Text) {
			return "has the right text but the wrong JSON type"
		}
		return "has a value that the Mission does not allow"
	case r.prefix != "" && (!v.isText() || !strings.HasPrefix(v.Text, r.prefix)):
		return "does not start with its prefix"
	case r.inline && (!v.isText() || !isInline(v.Text)):
		return "is neither a data: URL nor base64"
	case r.domain != "" && (!v.isText() || !inDomain(v.Text, r.domain)):
		return "is not one address or URL in its domain"
	case r.pattern != nil && (!v.isText() || !r.pattern.MatchString(v.Text)):
		return "does not match its pattern"
	case r.excluded != nil && r.excluded.MatchString(v.Text):
		return "contains text that its rule excludes, " + safetext.Quote(r.excludedText)
	}
	if r.from != "" {
		if _, ok := v.Captured(); !ok {
			return "cannot be a captured value, which is a plain number or a string of 1 to 4096 bytes"
		}
	}
	return r.rangeFault(v)
}

// isInline uses no pattern, which would take a second over a large file.
func isInline(text string) bool {
	const base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\r\n"
	return strings.HasPrefix(text, "data:") || strings.TrimLeft(text, base64) == ""
}

func (r *rule) rangeFault(v Value) string {
	if r.min == nil && r.max == nil {
		return ""
	}
	number, ok := v.decimal()
	switch {
	case !ok:
		return "is not a number"
	case r.min != nil && number.Cmp(r.min.value) < 0:
		return "is below its min"
	case r.max != nil && number.Cmp(r.max.value) > 0:
		return "is above its max"
	}
	return ""
}

var (
	// A mailbox has no "%" or "!", which relay mail onward, and no display name.
	mailbox = lazy.Regexp(`^[A-Za-z0-9._+'=-]{1,64}@([A-Za-z0-9.-]+)$`)
	// A URL has nothing that another parser could take for a separator in a list,
	// and no "@": a mailer reads https://ours.example/x@theirs.example as an address.
	singleURL = lazy.Regexp(`^(?i:https?)://([A-Za-z0-9.-]+)(?::[0-9]{1,5})?(?:[/?#][A-Za-z0-9._~:/?#!$&'()*+=%\[\]-]*)?$`)
)

// inDomain accepts one mail address, one URL or one bare host.
func inDomain(text string, domain Host) bool {
	if match := mailbox().FindStringSubmatch(text); match != nil {
		text = match[1]
	} else if match := singleURL().FindStringSubmatch(text); match != nil {
		text = match[1]
	}
	host, err := ParseHost(text)
	// Only ASCII is accepted: IDNA could map into the domain a name that the service reads differently.
	if text = strings.TrimSuffix(text, "."); err != nil || len(text) != len(host) || !strings.EqualFold(text, string(host)) {
		return false
	}
	return host == domain || host.below(domain)
}

// MarshalJSON writes the rule with the keys of the Mission file. Numbers are
// exact, so bounds are strings.
func (r *rule) MarshalJSON() ([]byte, error) {
	out := struct {
		OneOf    []json.RawMessage `json:"one_of,omitempty"`
		Prefix   string            `json:"prefix,omitempty"`
		Domain   Host              `json:"domain,omitempty"`
		From     string            `json:"from,omitempty"`
		Matches  string            `json:"matches,omitempty"`
		Excludes string            `json:"excludes,omitempty"`
		Min      string            `json:"min,omitempty"`
		Max      string            `json:"max,omitempty"`
		MaxBytes *Limit            `json:"max_bytes,omitempty"`
		Content  bool              `json:"content,omitempty"`
		Optional bool              `json:"optional,omitempty"`
		Absent   bool              `json:"absent,omitempty"`
		Inline   bool              `json:"inline,omitempty"`
		Closed   bool              `json:"closed,omitempty"`
		In       string            `json:"in,omitempty"`
	}{Prefix: r.prefix, Domain: r.domain, From: r.from, Matches: r.patternText, Excludes: r.excludedText, Content: r.content, Optional: r.optional, Absent: r.absent, Inline: r.inline, Closed: r.closed, In: r.in.String()}
	if r.oneOf != nil {
		for _, literal := range r.oneOf.list {
			out.OneOf = append(out.OneOf, encodeLiteral(literal))
		}
	}
	if r.min != nil {
		out.Min = r.min.text
	}
	if r.max != nil {
		out.Max = r.max.text
	}
	if r.maxBytes != Unlimited {
		out.MaxBytes = &r.maxBytes
	}
	return json.Marshal(out)
}

// encodeLiteral wraps a number that a float would respell, or two Missions that
// name different ids would share an RFC 8785 digest.
func encodeLiteral(literal Value) json.RawMessage {
	switch literal.Kind {
	case String:
		encoded, _ := json.Marshal(literal.Text) // a string always encodes
		return encoded
	case Number:
		float, _ := strconv.ParseFloat(literal.Text, 64) // a plain decimal always parses
		if literal.Text == "-0" || strconv.FormatFloat(float, 'f', -1, 64) != literal.Text {
			return json.RawMessage(`{"number":"` + literal.Text + `"}`)
		}
	}
	return json.RawMessage(literal.Text)
}
