package params

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// PHP reads what follows the first 5 KiB of a header line as a new line.
const maxHeadBytes = 4 << 10

const (
	tokenPattern = "[\\w.!#$%&*+^`|~-]"
	// A plain value needs no parser to understand quotes. A colon before the name hides it from Rack.
	plainFilename = `(` + tokenPattern + `+|"[^"\\;=:]*")`
	anyFilename   = `(` + tokenPattern + `(?:'|` + tokenPattern + `)*|"(?:[^"\\]|\\.)*")`
)

var (
	errMultipart = errors.New("the multipart framing is broken or ambiguous, so end its lines with CRLF, and send the boundary only between parts, with nothing before or after them")

	bodyEnd         = lazy.Regexp(`^--(?:\r\n)*$`)
	headLine        = lazy.Regexp(`^([A-Za-z-]+): *([^\x00-\x1f]*)$`)
	partDisposition = lazy.Regexp(`^form-data(?:; ?filename=` + plainFilename + `)?; ?name=([\w.-]+|"[^"\\;=]+")` +
		`(?:; ?filename=` + anyFilename + `)?(?:; ?filename\*=(?i:utf-8)''(` + tokenPattern + `+))?$`)
)

// parseMultipart accepts only the form that client libraries write. A preamble, an epilogue and a
// delimiter inside content are all places for a part that only some parsers see.
func parseMultipart(body []byte, media mediaType) ([]mission.Param, error) {
	var params []mission.Param
	delimiter := []byte("--" + media.boundary)
	rest, opened := bytes.CutPrefix(body, delimiter)
	for opened {
		part, after, found := bytes.Cut(rest, delimiter)
		if !found {
			break
		}
		if len(params) == fieldsAlwaysRead {
			return nil, fmt.Errorf("some servers read only %d parts, so send fewer", fieldsAlwaysRead)
		}
		param, err := readPart(part, media.charset)
		if err != nil {
			return nil, err
		}
		params, rest = append(params, param), after
	}
	if !opened || !bodyEnd().Match(rest) {
		return nil, errMultipart
	}
	return params, nil
}

// readPart reads all that lies between two delimiters.
func readPart(part []byte, charset string) (param mission.Param, err error) {
	part, opens := bytes.CutPrefix(part, []byte("\r\n"))
	part, closes := bytes.CutSuffix(part, []byte("\r\n"))
	lines, content, hasHead := bytes.Cut(part, []byte("\r\n\r\n"))
	if !opens || !closes || !hasHead {
		return param, errMultipart
	}
	head, err := readPartHead(lines, len(content))
	if err != nil {
		return param, err
	}
	name, filenames, err := readDisposition(head["Content-Disposition"])
	if err = cmp.Or(err, checkCharset(charset, name)); err != nil {
		return param, err
	}
	contentType, typed := head["Content-Type"]
	if kind := strings.ToLower(contentType); strings.Contains(kind, "multipart/") || strings.Contains(kind, formMediaType) || couldHoldName(kind) {
		return param, errors.New("a part's Content-Type makes it a form, or could be read as giving it a name, so leave it out")
	}
	if filenames != "" {
		// Servers differ on whether filename="" or a lone filename* makes a file. That does no harm,
		// since a rule that allows a file allows any text of its size.
		return mission.Param{Name: name, Value: mission.Value{Kind: mission.File, Size: len(content), Filename: filenames}}, nil
	}
	if typed {
		media, err := parseMediaType(contentType)
		if err != nil {
			return param, err
		}
		charset = cmp.Or(media.charset, charset)
	}
	param = mission.Param{Name: name, Value: scalar(mission.Text, string(content))}
	return param, checkCharset(charset, param.Value.Text)
}

// readPartHead allows only the headers that clients write, since some parsers search the whole head for a name.
func readPartHead(lines []byte, size int) (map[string]string, error) {
	if len(lines) > maxHeadBytes || !utf8.Valid(lines) {
		return nil, fmt.Errorf("a part's headers, with its file name, must be UTF-8 and at most %d bytes", maxHeadBytes)
	}
	head := map[string]string{}
	for line := range strings.SplitSeq(string(lines), "\r\n") {
		match := headLine().FindStringSubmatch(line)
		if match == nil {
			return nil, errors.New("a part has a header that is malformed or folded, so write each on one line, with no control character")
		}
		name, value := textproto.CanonicalMIMEHeaderKey(match[1]), match[2]
		if _, repeated := head[name]; repeated {
			return nil, errors.New("a part repeats a header, so send each once")
		}
		switch head[name] = value; name {
		case "Content-Disposition", "Content-Type":
		case "Content-Length":
			if value != strconv.Itoa(size) {
				return nil, errors.New("a part's Content-Length is not its length, so correct it or leave it out")
			}
		case "Content-Transfer-Encoding":
			if !onlyValue([]string{value}, "binary", "8bit", "7bit") {
				return nil, errors.New("only some servers undo a part's Content-Transfer-Encoding, so send its bytes as they are")
			}
		default:
			return nil, errors.New("some servers search a part's other headers for a name, so send only Content-Disposition, Content-Type, Content-Length and Content-Transfer-Encoding")
		}
	}
	return head, nil
}

// readDisposition returns a part's name, and every spelling of its file name as written, which is empty for text.
func readDisposition(text string) (name, filenames string, err error) {
	match := partDisposition().FindStringSubmatch(text)
	if match == nil {
		return "", "", errors.New(`servers differ on a part's Content-Disposition, so write it as form-data; name="NAME", with at most ; filename="FILE" after that`)
	}
	before, after, extended := match[1], match[3], match[4]
	if before != "" && after != "" || couldHoldName(after) {
		return "", "", errors.New("a part has two file names, or one that could be read as the part's name, so send one, without ; or =")
	}
	// Flask reads no field at all if it cannot decode this.
	if decoded, err := url.PathUnescape(extended); err != nil || !utf8.ValidString(decoded) {
		return "", "", errors.New("a part's filename* must be percent-encoded UTF-8")
	}
	return strings.Trim(match[2], `"`), before + after + extended, nil
}

// couldHoldName reports text in which a parser that mistakes its quotes or escapes could find a name attribute.
func couldHoldName(text string) bool {
	return strings.ContainsAny(text, ";=") && strings.Contains(strings.ToLower(text), "name")
}
