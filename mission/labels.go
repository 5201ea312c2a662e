package mission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// maxLabels bounds those of one Mission.
const maxLabels = 32

var (
	labelKey   = lazy.Regexp(`^[A-Za-z0-9][\w./-]{0,62}$`)
	labelValue = lazy.Regexp(`^[\w./@:+-]{0,255}$`)
)

// Labels are keys and values by which Missions are found. They are text, so that a Record stays comparable, and an object in JSON.
type Labels string

// NewLabels checks each key and value.
func NewLabels(pairs map[string]string) (Labels, error) {
	if len(pairs) > maxLabels {
		return "", fmt.Errorf("there are more than %d labels; give fewer", maxLabels)
	}
	text := ""
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if !labelKey().MatchString(key) || !labelValue().MatchString(pairs[key]) {
			return "", fmt.Errorf("%s is not a label; a key has up to 63 letters, digits or any of _./-, and a value up to 255 of those or @:+", safetext.Quote(key+"="+pairs[key]))
		}
		text = cmp.Or(text, ",") + key + "=" + pairs[key] + ","
	}
	return Labels(text), nil
}

// Pairs returns each as KEY=VALUE, in order.
func (l Labels) Pairs() []string {
	return strings.FieldsFunc(string(l), func(r rune) bool { return r == ',' })
}

// Include reports whether l has all of the others.
func (l Labels) Include(others Labels) bool {
	return !slices.ContainsFunc(others.Pairs(), func(pair string) bool { return !slices.Contains(l.Pairs(), pair) })
}

// MarshalJSON writes an object.
func (l Labels) MarshalJSON() ([]byte, error) {
	pairs := map[string]string{}
	for _, pair := range l.Pairs() {
		key, value, _ := strings.Cut(pair, "=")
		pairs[key] = value
	}
	return json.Marshal(pairs)
}

// UnmarshalJSON reads an object.
func (l *Labels) UnmarshalJSON(text []byte) (err error) {
	var pairs map[string]string
	if err = json.Unmarshal(text, &pairs); err == nil {
		*l, err = NewLabels(pairs)
	}
	return err
}

// ParseLabels takes KEY=VALUE pairs.
func ParseLabels(pairs []string) (Labels, error) {
	byKey := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if _, repeated := byKey[key]; !found || repeated {
			return "", fmt.Errorf("%s is not KEY=VALUE, or repeats a key; write a label as team=billing", safetext.Quote(pair))
		}
		byKey[key] = value
	}
	return NewLabels(byKey)
}
