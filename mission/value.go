package mission

import (
	"math/big"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// Kind is the type of a parameter's value.
type Kind uint8

// The kinds. Text comes from a query or a form, which have no types.
const (
	Text Kind = iota + 1
	File
	String
	Number
	Bool
	Null
	List
	Object
)

// Value is one parameter's value. Text holds a scalar as the request spelled it.
type Value struct {
	Kind Kind
	Text string
	// Size is the length of a scalar or a file, or of an object's JSON.
	Size    int
	Items   []Value
	Members []Param
	// Filename is the one that a multipart body gives a file.
	Filename string `json:"-"`
	// Element is set on a parameter's own value when the body is a JSON array. It counts that array's elements from 1.
	Element int `json:"-"`
}

// Param is a named value of a request.
type Param struct {
	Name  string
	Value Value
}

func (v Value) isText() bool { return v.Kind == Text || v.Kind == String }

// Scalar reports a value that Text holds whole.
func (v Value) Scalar() bool { return v.Kind != File && v.Kind != List && v.Kind != Object }

// maxFractionDigits is the most that the patterns below allow.
const maxFractionDigits = 64

// Leading zeros could mean octal, and the lengths keep big.Rat cheap.
var (
	plainDecimal = lazy.Regexp(`^-?(0|[1-9][0-9]{0,63})(\.[0-9]{1,64})?$`)
	jsonDecimal  = lazy.Regexp(`^-?(0|[1-9][0-9]{0,63})(\.[0-9]{1,64})?([eE][+-]?[0-9]{1,3})?$`)
)

func (v Value) decimal() (*big.Rat, bool) {
	if (v.Kind == Number && jsonDecimal().MatchString(v.Text)) || (v.Kind == Text && plainDecimal().MatchString(v.Text)) {
		return new(big.Rat).SetString(v.Text)
	}
	return nil, false
}

// literals is the set of values that a rule names.
type literals struct {
	list []Value
	// kinds holds the types under which each text is listed.
	kinds map[string][]Kind
}

func newLiterals(values []Value) *literals {
	set := &literals{kinds: map[string][]Kind{}}
	for _, v := range values {
		if !set.lists(v.Kind, v.Text) {
			set.list, set.kinds[v.Text] = append(set.list, v), append(set.kinds[v.Text], v.Kind)
		}
	}
	return set
}

func (l *literals) lists(kind Kind, text string) bool { return slices.Contains(l.kinds[text], kind) }

func (l *literals) listsText(text string) bool { return l.kinds[text] != nil }

// matches compares a request's value with the literals of a Mission file.
func (l *literals) matches(got Value) bool {
	if got.Kind == Text {
		return l.listsText(got.Text)
	}
	// The literal 500 matches 500.0. The literal 1.10 does not match 1.1, since it may be a version.
	return l.lists(got.Kind, got.Text) ||
		(got.Kind == Number && plainDecimal().MatchString(got.Text) && l.lists(Number, trimFraction(got.Text)))
}

// longestSpelling is the size of the longest value that the literal v matches.
func (v Value) longestSpelling() Limit {
	if v.Kind != Number || v.Text != trimFraction(v.Text) {
		return Limit(v.Size)
	}
	whole, _, _ := strings.Cut(v.Text, ".")
	return Limit(len(whole) + len(".") + maxFractionDigits)
}

func trimFraction(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}
