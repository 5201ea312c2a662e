package mission

import (
	"math/big"
	"regexp"
	"strings"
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
}

// Param is a named value of a request.
type Param struct {
	Name  string
	Value Value
}

func (v Value) isText() bool { return v.Kind == Text || v.Kind == String }

// Scalar reports a value that Text holds whole.
func (v Value) Scalar() bool { return v.Kind != File && v.Kind != List && v.Kind != Object }

// Leading zeros could mean octal, and the lengths keep big.Rat cheap.
var (
	plainDecimal = regexp.MustCompile(`^-?(0|[1-9][0-9]{0,63})(\.[0-9]{1,64})?$`)
	jsonDecimal  = regexp.MustCompile(`^-?(0|[1-9][0-9]{0,63})(\.[0-9]{1,64})?([eE][+-]?[0-9]{1,3})?$`)
)

func (v Value) decimal() (*big.Rat, bool) {
	if (v.Kind == Number && jsonDecimal.MatchString(v.Text)) || (v.Kind == Text && plainDecimal.MatchString(v.Text)) {
		return new(big.Rat).SetString(v.Text)
	}
	return nil, false
}

// matches compares a literal of a Mission file with a request's value.
func (v Value) matches(got Value) bool {
	if got.Kind != Text && got.Kind != v.Kind {
		return false
	}
	// 500 is 500.0, but 1.10 was typed so for a reason, and is not 1.1.
	if got.Kind == Number && plainDecimal.MatchString(got.Text) && v.Text == trimFraction(got.Text) {
		return true
	}
	return v.Text == got.Text
}

func trimFraction(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}
