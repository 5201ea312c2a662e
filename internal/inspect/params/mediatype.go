package params

import (
	"errors"
	"mime"
	"net/textproto"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	plainJSON          = "application/json"
	formMediaType      = "application/x-www-form-urlencoded"
	multipartMediaType = "multipart/form-data"
)

var (
	// Parsers disagree on backslashes, on separators inside quotes, and on which of key= and key*= wins.
	plainMediaType = lazy.Regexp(`^[\w.+/-]+(?: *;[ \t]*[\w.-]+=(?:[\w.+'*~-]+|"[^"\\,;]*"))* *;?$`)
	jsonMediaType  = lazy.Regexp(`^application/(?:json|x-amz-json-1\.[01]|[a-z0-9][a-z0-9._+-]*\+json)$`)
	// Servers pick a parser by a prefix of the header, or by finding one of these anywhere in it.
	otherFormat = lazy.Regexp(`(?i)urlencoded|multipart|octet-stream|boundary`)
	// Some servers know a form's type and boundary in lower case only.
	formHeader = lazy.Regexp(`^(?:` + formMediaType + `|` + multipartMediaType + charsetAttribute +
		`; *boundary="?[\w'()+./:=?*~-]{1,128}"?)` + charsetAttribute + `;?$`)
	soughtAttribute = lazy.Regexp(`(?i)(charset|boundary)=`)
)

const charsetAttribute = `(?:; *(?i:charset)="?[\w-]+"?)?`

// mediaType is a parsed Content-Type.
type mediaType struct{ kind, charset, boundary string }

func (m mediaType) isJSON() bool { return m.kind == plainJSON || jsonMediaType().MatchString(m.kind) }

// IsJSON reports whether Parse would read the body as JSON.
func IsJSON(header textproto.MIMEHeader) bool {
	media, _ := bodyType(header)
	return media.isJSON()
}

// IsMultipart reports whether Parse would read the body as multipart.
func IsMultipart(header textproto.MIMEHeader) bool {
	media, _ := bodyType(header)
	return media.kind == multipartMediaType
}

// bodyType parses a request's Content-Type, provided that it names only one format.
func bodyType(header textproto.MIMEHeader) (mediaType, error) {
	if len(header["Content-Type"]) != 1 {
		return mediaType{}, errors.New("it needs exactly one Content-Type")
	}
	text := header["Content-Type"][0]
	if text == plainJSON {
		return mediaType{kind: text}, nil
	}
	media, err := parseMediaType(text)
	switch {
	case err != nil:
		return mediaType{}, err
	case media.isJSON() && otherFormat().MatchString(text):
		return mediaType{}, errors.New("its Content-Type could be taken for another format, so send application/json")
	case (media.kind == formMediaType || media.kind == multipartMediaType) && !formHeader().MatchString(text):
		return mediaType{}, errors.New("its Content-Type must be in lower case, with a plain boundary for multipart, and at most a charset besides")
	}
	return media, nil
}

func parseMediaType(text string) (mediaType, error) {
	errMalformed := errors.New("a Content-Type is malformed or ambiguous, so send one type, with no attribute but its charset or boundary")
	kind, attributes, err := mime.ParseMediaType(text)
	if err != nil || !plainMediaType().MatchString(text) {
		return mediaType{}, errMalformed
	}
	media := mediaType{kind: kind, charset: attributes["charset"], boundary: attributes["boundary"]}
	// Some parsers search the header for an attribute, and would find one inside another.
	for _, found := range soughtAttribute().FindAllStringSubmatch(text, -1) {
		name := strings.ToLower(found[1])
		if attributes[name] == "" {
			return mediaType{}, errMalformed
		}
		delete(attributes, name)
	}
	return media, nil
}

// checkCharset refuses text that one server would decode as UTF-8, and another by its label. Apache
// HttpClient labels text as ISO-8859-1. Such text is ASCII, or else is not valid UTF-8, and
// then passes only under a rule that does not look at it.
func checkCharset(charset, text string) error {
	switch strings.ToLower(charset) {
	case "", "utf-8", "utf8":
		return nil
	case "us-ascii", "iso-8859-1":
		if !utf8.ValidString(text) || utf8.RuneCountInString(text) == len(text) {
			return nil
		}
	}
	return errors.New("servers differ on text in another charset, so send UTF-8 and label it so")
}
