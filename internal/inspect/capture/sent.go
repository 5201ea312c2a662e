package capture

import (
	"iter"
	"math/big"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxListBytes is the longest text that is taken for a list. The pieces of longer prose would soon fill MaxValues.
	maxListBytes = 1 << 10
	// maxNesting bounds JSON within the strings of JSON.
	maxNesting = 3
)

// SentAnything stands for the values that a family sent once it had reached MaxValues.
func SentAnything(family string) string { return digest.Printf("%s sent anything", family) }

// SentUnread stands for the values in a body or a stream that the gateway could not read.
func SentUnread(family string, to mission.Host) string {
	return digest.Printf("%s sent unread to %s", family, to)
}

// SentDigest takes one of Readings.
func SentDigest(family, reading string) string { return digest.Printf("%s sent %q", family, reading) }

// Services differ on which characters can start an address.
var mailAddresses = []func() *regexp.Regexp{
	lazy.Regexp(`[\pL\pN_.+-]+@[\pL\pN.-]+`),
	lazy.Regexp(`[^\s<>,;:"]+ ?@ ?[\pL\pN.-]+`),
}

// Readings yields the values that a service may commonly take from a text: the whole, the items of a list, mail
// addresses, and the same for each value if it is JSON. No such list is complete, which is why mission check warns.
func Readings(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := true
		read(text, maxNesting, func(reading string) { more = more && yield(fold(reading)) })
	}
}

func read(text string, nesting int, found func(string)) {
	found(text)
	if number, ok := new(big.Rat).SetString(decimal().FindString(text)); ok && number.IsInt() {
		found(number.RatString())
	}
	if nesting > 0 && IsJSON(text) {
		tokens := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
		for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
			if kind := token.Kind(); kind == '"' || kind == '0' {
				read(token.String(), nesting-1, found)
			}
		}
		return
	}
	if len(text) <= maxListBytes && strings.ContainsAny(text, separators) {
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			found(item)
		}
	}
	for i := 0; i < len(mailAddresses) && strings.Contains(text, "@"); i++ {
		for _, address := range mailAddresses[i]().FindAllString(text, MaxValues) {
			found(address)
		}
	}
}

const separators = ",;|\n"

var decimal = lazy.Regexp(`^\d{1,32}(\.\d{1,32})?([eE]\+?\d\d?)?$`)

// IsJSON reports an object or a list, in which Readings finds every value.
func IsJSON(text string) bool {
	start := strings.TrimSpace(text)
	return (strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[")) && jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
}

// fold leaves out case, spacing, punctuation and leading zeros, which services change in what they keep.
func fold(text string) string {
	return strings.TrimLeft(strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsNumber(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text)), "0")
}
