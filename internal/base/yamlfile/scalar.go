package yamlfile

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Scalar returns a single value as it was typed, and whether quotes or a tag
// made it a string.
func (n Node) Scalar() (text string, quoted bool, err error) {
	if n.raw.Kind != yaml.ScalarNode {
		return "", false, n.Fail("expected a single value", "write one value, in quotes if it holds brackets or a colon")
	}
	if n.raw.Style&yaml.TaggedStyle != 0 && n.raw.Tag != "!!str" {
		return "", false, n.Fail("the tag "+safetext.Quote(n.raw.Tag)+" is not supported", "remove it, or quote the value")
	}
	return n.raw.Value, n.raw.Style != 0, nil
}

// Text returns a value as it was typed.
func (n Node) Text() (string, error) {
	if n.IsNull() {
		return "", n.Fail("has no value", "give it one, or remove the key")
	}
	text, _, err := n.Scalar()
	return text, err
}

// Bool reads a switch.
func (n Node) Bool() (bool, error) {
	text, err := n.Text()
	if err != nil {
		return false, err
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, n.Fail(safetext.Quote(text)+" is not a switch", "write true or false")
}

var wholeNumber = lazy.Regexp(`^(0|[1-9][0-9]{0,14})$`)

// Count reads a whole number from zero up. Leading zeros could mean octal.
func (n Node) Count() (int64, error) {
	text, err := n.Text()
	if err != nil {
		return 0, err
	}
	if !wholeNumber().MatchString(text) {
		return 0, n.Fail(safetext.Quote(text)+" is not a count", "write a whole number such as 20, without a sign, separators or leading zeros")
	}
	return strconv.ParseInt(text, 10, 64)
}

// OneOf returns a reader for one of a few words, in any case.
func OneOf[T ~string](choices ...T) func(Node) (T, error) {
	return func(n Node) (T, error) {
		text, err := n.Text()
		if err != nil {
			return "", err
		}
		word := T(strings.ToLower(strings.TrimSpace(text)))
		if slices.Contains(choices, word) {
			return word, nil
		}
		words := make([]string, len(choices))
		for i, choice := range choices {
			words[i] = string(choice)
		}
		return "", n.Fail("unknown value "+safetext.Quote(text), Suggest(text, words))
	}
}

// Version returns a reader for a file's format version.
func Version(newest int64) func(Node) error {
	return func(n Node) error {
		version, err := n.Count()
		if err == nil && (version < 1 || version > newest) {
			return n.Fail(fmt.Sprintf("format version %d is unknown", version), fmt.Sprintf("write %d, or upgrade egress-pep", newest))
		}
		return err
	}
}

const day = 24 * time.Hour

var (
	amount = lazy.Regexp(`^((?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,9})?) *([a-z]*) *`)

	sizeUnits = map[string]int64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	timeUnits = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// Size reads a number of bytes, such as 4000, 5MB or 32MiB.
func (n Node) Size() (int64, error) {
	text, err := n.Text()
	if err != nil {
		return 0, err
	}
	if match := amount().FindStringSubmatch(strings.ToLower(text)); match != nil && len(match[0]) == len(text) {
		unit := sizeUnits[match[2]]
		// "4.000" without a unit is more likely four thousand than four.
		if size, ok := scale(match[1], unit); ok && unit != 0 && (unit > 1 || !strings.Contains(match[1], ".")) {
			return size, nil
		}
	}
	return 0, n.Fail(safetext.Quote(text)+" is not a size", "write bytes, or a number with KB, MB, GB, KiB, MiB or GiB")
}

// Duration returns a reader for a length of time, such as 90m, 1h30m or 1d.
func Duration(least, most time.Duration) func(Node) (time.Duration, error) {
	return Parsed(func(text string) (time.Duration, error) {
		total, ok := parseDuration(text)
		if !ok {
			return 0, fmt.Errorf("%s is not a length of time; write a number with a unit, such as 30s, 90m, 2h or 1d", safetext.Quote(text))
		}
		if total < least || total > most {
			return 0, fmt.Errorf("%s is out of range; choose from %s to %s", safetext.Quote(text), safetext.Duration(least), safetext.Duration(most))
		}
		return total, nil
	})
}

func parseDuration(text string) (total time.Duration, ok bool) {
	const longest = 100
	if len(text) > longest {
		return 0, false
	}
	for rest := strings.ToLower(text); rest != ""; {
		match := amount().FindStringSubmatch(rest)
		if match == nil {
			return 0, false
		}
		unit, known := timeUnits[match[2]]
		if !known {
			unit, known = timeUnits[strings.TrimSuffix(match[2], "s")]
		}
		part, fits := scale(match[1], int64(unit))
		if total += time.Duration(part); !known || !fits || total < 0 {
			return 0, false
		}
		rest = rest[len(match[0]):]
	}
	return total, text != ""
}

func scale(number string, unit int64) (int64, bool) {
	value, _ := new(big.Rat).SetString(number)
	value.Mul(value, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(value.Num(), value.Denom())
	return whole.Int64(), whole.IsInt64()
}
