package mission

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	// minEchoBytes is the length from which a text that occurs in both a request and its
	// Location is taken for a copy, and not a coincidence.
	minEchoBytes = 6
	// These bound the comparison, of which an agent may have written both sides.
	maxLocationBytes = 16 << 10
	maxChosenBytes   = 128 << 10
	maxBucketBytes   = 256
)

var (
	// shortPairs is a query with no room for a URL, however that is encoded.
	shortPairs    = lazy.Regexp(`^[\w.-]{1,32}(=[\w.-]{0,16})?(&[\w.-]{1,32}(=[\w.-]{0,16})?){0,7}$`)
	toURLAlphabet = strings.NewReplacer("+", "-", "/", "_")
)

// Choices is what the agent was free to choose in one request. It tells an open redirect
// from one whose destination the service chose.
type Choices struct {
	grant *Grant
	// unchecked is set for a body or a long query that no rule looked at, and for more values than are compared.
	unchecked  bool
	valueBytes int
	// texts must not name the Location's host or first segment, which on shared storage is the bucket.
	texts []string
	// path is the request's, which a mirror of the service repeats.
	path string
	// userAgent must not name the host. That of pip, say, is full of ordinary words which also occur in the names of buckets.
	userAgent []string
	// private must occur nowhere in the Location.
	private []string
}

// Choices collects what the agent chose in a request that the grant allowed.
// params are those that its rules read.
func (g *Grant) Choices(u URL, header map[string][]string, params []Param, hasBody bool) *Choices {
	c := &Choices{grant: g, path: u.Path(), userAgent: header["User-Agent"]}
	c.addURL(u)
	if g.Params.Ruled() {
		for _, param := range params {
			if r := g.Params.rules[param.Name]; r == nil || r.oneOf == nil {
				c.addValue(param.Value)
			}
		}
	} else {
		c.unchecked = hasBody || (u.Query != "" && !shortPairs().MatchString(u.Query))
		for pair := range strings.SplitSeq(u.Query, "&") {
			name, value, hasValue := strings.Cut(pair, "=")
			if !hasValue {
				value = name
			}
			c.texts, c.private = append(c.texts, name, value), append(c.private, value)
		}
	}
	for name, values := range header {
		if name != "User-Agent" {
			c.texts = append(append(c.texts, name), values...)
		}
		// A signed URL often states the type and caching of its response.
		if name != "Accept" && name != "Content-Type" && name != "Cache-Control" {
			c.private = append(c.private, values...)
		}
	}
	return c
}

// addURL adds what the grant's wildcards matched. A path that a profile binds is not free.
func (c *Choices) addURL(u URL) {
	pattern, details := c.grant.URL, c.grant.Details()
	c.texts = append(c.texts, strings.TrimSuffix(string(u.Host), string(pattern.Host.host)))
	if details.Path != "" || details.Named {
		return
	}
	fixed := pattern.path.segments[literal]
	for i, segment := range u.path.segments[literal] {
		if i >= len(fixed) || fixed[i] == anySegment {
			c.texts = append(c.texts, segment)
		}
	}
}

func (c *Choices) addValue(v Value) {
	if c.valueBytes += 1 + v.Size; c.valueBytes > maxChosenBytes {
		c.unchecked = true
		return
	}
	c.texts = append(c.texts, v.Text)
	for _, item := range v.Items {
		c.addValue(item)
	}
	for _, member := range v.Members {
		c.texts = append(c.texts, member.Name)
		c.addValue(member.Value)
	}
}

// Steer reports whether the agent may have chosen the location. A service may repeat the
// request's path below a host and a first segment of its own choice: the agent's text then
// reaches nobody new.
func (c *Choices) Steer(location URL) bool {
	entry, found := c.grant.followed(location)
	whole := plainText(location.String())
	if !found || c.unchecked || len(whole) > maxLocationBytes {
		return true
	}
	if slices.ContainsFunc(c.private, func(text string) bool {
		return len(text) >= minEchoBytes && strings.Contains(whole, plainText(text))
	}) {
		return true
	}
	host, bucket := string(location.Host), ""
	labels := strings.TrimSuffix(host, string(entry.Host.host))
	if fixed := entry.path.segments[literal]; (len(fixed) == 0 || fixed[0] == anySegment) && location.Path() != c.path {
		bucket = plainText(location.path.segments[lax][0])
		bucket = bucket[:min(len(bucket), maxBucketBytes)]
	}
	namesHost := func(word string) bool { return strings.Contains(word, host) }
	return slices.ContainsFunc(wordsOf(c.userAgent...), namesHost) ||
		slices.ContainsFunc(wordsOf(c.texts...), func(word string) bool {
			return namesHost(word) || isPartOfName(word, labels) || isPartOfName(word, bucket)
		})
}

// isPartOfName reports whether a word that the agent chose is a name, some of its labels, or a
// distinctive part of it. A word that is all digits counts only as a whole label.
func isPartOfName(word, name string) bool {
	name = strings.TrimSuffix(name, ".")
	distinctive := len(word) >= minEchoBytes && strings.Trim(word, "0123456789") != ""
	return strings.Contains("."+name+".", "."+word+".") || (distinctive && strings.Contains(name, word))
}

// plainText undoes percent-encoding and case, which a redirect may change.
func plainText(text string) string {
	for range maxDecodings {
		text = unescapeLeniently(text)
	}
	return strings.ToLower(text)
}

// wordsOf splits the texts where a URL's parts end. It adds the words of what they decode
// to, since redirectors take their target in base64 or hex as well.
func wordsOf(texts ...string) (words []string) {
	endsWord := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	for _, text := range texts {
		bare := strings.TrimRight(unescapeLeniently(text), "=")
		// Each of these returns what it could decode before any error.
		fromBase64, _ := base64.RawURLEncoding.DecodeString(toURLAlphabet.Replace(bare))
		fromHex, _ := hex.DecodeString(bare)
		readings := []string{text}
		for _, decoded := range []string{string(fromBase64), string(fromHex)} {
			if len(decoded) >= minEchoBytes && !strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r > '~' }) {
				readings = append(readings, decoded)
			}
		}
		for word := range strings.FieldsFuncSeq(plainText(strings.Join(readings, " ")), endsWord) {
			if word = strings.Trim(word, "."); word != "" {
				words = append(words, word)
			}
		}
	}
	return words
}
