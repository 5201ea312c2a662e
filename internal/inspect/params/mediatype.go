package params

import (
	"errors"
	"mime"
	"net/textproto"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	formMediaType      = "application/x-www-form-urlencoded"
	multipartMediaType = "multipart/form-data"
)

var (
	jsonMediaType = lazy.Regexp(`^application/(?:json|x-amz-json-1\.[01]|[a-z0-9][a-z0-9._+-]*\+json)$`)
	// Parsers disagree on backslashes, on commas, and on which of key= and key*= wins.
	plainMediaType = lazy.Regexp(`^[\w.+/-]+(?: *; *[\w.-]+=(?:[\w.+'*~-]+|"[^"\\,;]*"))* *;?$`)
	// Servers pick a parser by a prefix of the header, or by finding one of these anywhere in it.
	otherParser = lazy.Regexp(`(?i)urlencoded|multipart|form-data|octet-stream|boundary`)
)

func isJSON(kind string) bool { return jsonMediaType().MatchString(kind) }

func isUTF8(charset string) bool { return onlyValue([]string{charset}, "utf-8", "utf8", "us-ascii") }

// IsMultipart reports whether Parse would read the body as multipart.
func IsMultipart(header textproto.MIMEHeader) bool {
	kind, _, _ := mediaType(header)
	return kind == multipartMediaType
}

// mediaType parses the Content-Type, provided that it names only one format.
func mediaType(header textproto.MIMEHeader) (string, map[string]string, error) {
	if len(header["Content-Type"]) != 1 {
		return "", nil, errors.New("it needs exactly one Content-Type")
	}
	text := header["Content-Type"][0]
	kind, attributes, err := mime.ParseMediaType(text)
	if err != nil || !plainMediaType().MatchString(text) {
		return "", nil, errors.New("its Content-Type is malformed or ambiguous")
	}
	charset, stated := attributes["charset"]
	if stated && !isUTF8(charset) {
		return "", nil, errors.New("its charset is not UTF-8")
	}
	_, rest, _ := strings.Cut(text, ";")
	if isJSON(kind) && otherParser().MatchString(text) || kind == formMediaType && len(attributes) > 0 && (!stated || strings.Count(rest, "=") > 1) {
		return "", nil, errors.New("its Content-Type could be taken for another format, so send a plain type with at most a charset")
	}
	return kind, attributes, nil
}
