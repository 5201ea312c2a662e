package params

import (
	"bytes"
	"errors"
	"fmt"
	"net/textproto"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// PHP reads what follows the first 5 KiB of a header line as a new line.
const maxHeadBytes = 4 << 10

const (
	boundaryText = `[A-Za-z0-9'()+_./:=?*~-]{1,128}`
	charsetText  = `(?:; ?(?i:charset)=(?:[\w-]+|"[\w-]+"))?`
	// Some parsers split at a semicolon inside quotes, so no "=" may follow one.
	quotedFilename = `"[^"\\;\x00-\x1f]*(?:;[^"\\=\x00-\x1f]*)?"`
)

var (
	errMultipart = errors.New("the multipart framing is broken or ambiguous")

	multipartHeader   = lazy.Regexp(`^multipart/form-data` + charsetText + `; ?boundary=(?:` + boundaryText + `|"` + boundaryText + `")` + charsetText + `$`)
	boundaryAttribute = lazy.Regexp(`(?i)boundary=`)
	// Each pattern starts after the header's colon.
	partDisposition = lazy.Regexp(`^ form-data; ?name=([\w.-]+|"[^"\\;=:\x00-\x1f]+")` +
		`(?:; ?filename=([\w.!#$%&'+^~-]+|` + quotedFilename + `)(?:; ?filename\*=(?i:utf-8)''[\w.!#$%&+^~-]+)?)?$`)
	partType = lazy.Regexp(`^ ([\w.+-]+/[\w.+-]+)(?:; ?(?i:charset)=([\w-]+|"[\w-]+")|; ?(?:codecs|format|header|method|version)=(?:[\w.,-]+|"[\w., -]+"))?$`)
)

// parseMultipart accepts only the form that client libraries write. A preamble, an epilogue and a
// delimiter inside content are all places for a part that only some parsers see.
func parseMultipart(body []byte, contentType, boundary string) ([]mission.Param, error) {
	if !multipartHeader().MatchString(contentType) || len(boundaryAttribute().FindAllStringIndex(contentType, 2)) != 1 {
		return nil, errors.New("its Content-Type must be multipart/form-data with one plain boundary, and at most a charset besides")
	}
	var params []mission.Param
	delimiter := []byte("--" + boundary)
	rest, opened := bytes.CutPrefix(body, delimiter)
	for opened {
		part, after, found := bytes.Cut(rest, delimiter)
		if !found {
			break
		}
		if len(params) == maxValues {
			return nil, errTooMany
		}
		param, err := readPart(part)
		if err != nil {
			return nil, err
		}
		params, rest = append(params, param), after
	}
	if !opened || string(bytes.TrimRight(rest, "\r\n")) != "--" {
		return nil, errMultipart
	}
	return params, nil
}

// readPart reads all that lies between two delimiters.
func readPart(part []byte) (param mission.Param, err error) {
	part, opens := bytes.CutPrefix(part, []byte("\r\n"))
	part, closes := bytes.CutSuffix(part, []byte("\r\n"))
	lines, content, hasHead := bytes.Cut(part, []byte("\r\n\r\n"))
	if !opens || !closes || !hasHead {
		return param, errMultipart
	}
	if len(lines) > maxHeadBytes || !utf8.Valid(lines) {
		return param, fmt.Errorf("a part's headers are not UTF-8, or are longer than %d bytes", maxHeadBytes)
	}
	head, err := readPartHead(string(lines), len(content))
	if err != nil {
		return param, err
	}
	disposition := partDisposition().FindStringSubmatch(head["Content-Disposition"])
	if disposition == nil {
		return param, errors.New(`a part's Content-Disposition must be form-data; name="NAME", with at most a plain filename after it`)
	}
	name, filename := strings.Trim(disposition[1], `"`), disposition[2]
	// Browsers send an empty file name when no file is chosen. Some parsers take that part for text.
	if filename == `""` && len(content) > 0 {
		return param, errors.New("a part has content but an empty filename")
	}
	param = mission.Param{Name: name, Value: mission.Value{Kind: mission.File, Size: len(content)}}
	if filename == "" {
		param.Value = scalar(mission.Text, string(content))
	}
	if contentType, stated := head["Content-Type"]; stated {
		err = checkPartType(contentType, param.Value.Text)
	}
	return param, err
}

// readPartHead allows no other header, since some parsers search the whole head for a name.
func readPartHead(lines string, size int) (map[string]string, error) {
	head := map[string]string{}
	for line := range strings.SplitSeq(lines, "\r\n") {
		name, value, _ := strings.Cut(line, ":")
		name = textproto.CanonicalMIMEHeaderKey(name)
		if _, repeated := head[name]; repeated {
			return nil, errors.New("a part repeats a header")
		}
		switch head[name] = value; name {
		case "Content-Disposition", "Content-Type":
		case "Content-Length":
			if value != " "+strconv.Itoa(size) {
				return nil, errors.New("a part's Content-Length is not its length")
			}
		case "Content-Transfer-Encoding":
			if !onlyValue([]string{value}, " binary", " 8bit", " 7bit") {
				return nil, errors.New("a part has a Content-Transfer-Encoding other than binary, 8bit or 7bit")
			}
		default:
			return nil, errors.New("a part has a header other than Content-Disposition, Content-Type, Content-Length and Content-Transfer-Encoding")
		}
	}
	return head, nil
}

// checkPartType takes the part's text, which is empty for a file.
func checkPartType(contentType, text string) error {
	match := partType().FindStringSubmatch(contentType)
	if match == nil {
		return errors.New("a part's Content-Type is malformed or has an unknown attribute")
	}
	kind, charset := strings.ToLower(match[1]), strings.Trim(match[2], `"`)
	if strings.HasPrefix(kind, "multipart/") || strings.HasPrefix(kind, formMediaType) {
		return errors.New("a part is itself multipart or a form")
	}
	// Apache HttpClient labels text as ISO-8859-1, which agrees with UTF-8 on ASCII.
	plainLatin := strings.EqualFold(charset, "iso-8859-1") && !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
	if text != "" && charset != "" && !isUTF8(charset) && !plainLatin {
		return errors.New("a part's charset is not UTF-8")
	}
	return nil
}
