package params

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

const maxHeadBytes = 8 << 10

var (
	errMultipart      = errors.New("the multipart framing is broken or ambiguous")
	extendedAttribute = lazy.Regexp(`;\s*[a-z]+\*`)
	nameAttribute     = lazy.Regexp(`(?i)\bname\s*=`)
	boundaryAttribute = lazy.Regexp(`(?i)boundary\s*=`)
	plainBoundary     = lazy.Regexp(`^[A-Za-z0-9'()+_./:=?*~-]{1,128}$`)
	headerLines       = lazy.Regexp(`^(?:\r\n[A-Za-z0-9-]+:[^\r\n]*)+$`)
)

func parseMultipart(body []byte, contentType, boundary string) ([]mission.Param, error) {
	// Some parsers take the first "boundary=" that they see, or end its value at a comma.
	if len(boundaryAttribute().FindAllStringIndex(contentType, 2)) != 1 || !plainBoundary().MatchString(boundary) {
		return nil, errMultipart
	}
	framed, ok := countParts(body, "--"+boundary)
	if !ok {
		return nil, errMultipart
	}
	if framed > maxValues {
		return nil, errTooMany
	}
	var params []mission.Param
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the body was cut short
			break
		}
		if err != nil {
			return nil, errMultipart
		}
		param, err := readPart(part)
		if err != nil {
			return nil, err
		}
		params = append(params, param)
	}
	if len(params) != framed {
		return nil, errMultipart
	}
	return params, nil
}

// countParts accepts only framing that every parser splits alike. A preamble, an
// epilogue, a delimiter inside content, and a header line that is folded or ends
// without CRLF are all places for a part that only some of them see.
func countParts(body []byte, delimiter string) (parts int, ok bool) {
	rest, opened := bytes.CutPrefix(body, []byte(delimiter))
	for ; opened; parts++ {
		part, after, found := bytes.Cut(rest, []byte(delimiter))
		if !found {
			return parts, string(bytes.TrimRight(rest, "\r\n")) == "--"
		}
		head, _, hasHead := bytes.Cut(part, []byte("\r\n\r\n"))
		if !hasHead || len(head) > maxHeadBytes || !headerLines().Match(head) || !bytes.HasSuffix(part, []byte("\r\n")) {
			break
		}
		rest = after
	}
	return 0, false
}

func readPart(part *multipart.Part) (param mission.Param, err error) {
	disposition, attributes, err := mediaType(part.Header, "Content-Disposition")
	if err != nil {
		return param, err
	}
	param.Name = attributes["name"]
	names := nameAttribute().FindAllStringIndex(part.Header.Get("Content-Disposition"), 2)
	if disposition != "form-data" || param.Name == "" || len(names) != 1 {
		return param, errors.New("a part lacks one clear form-data name")
	}
	if !onlyValue(part.Header["Content-Transfer-Encoding"], "binary", "8bit", "7bit") {
		return param, errors.New("a part has a Content-Transfer-Encoding")
	}
	if _, isFile := attributes["filename"]; isFile {
		size, err := io.Copy(io.Discard, part)
		if param.Value = (mission.Value{Kind: mission.File, Size: int(size)}); err != nil {
			return param, errMultipart
		}
		return param, nil
	}
	if len(part.Header["Content-Type"]) > 0 {
		if kind, _, err := mediaType(part.Header, "Content-Type"); err != nil || strings.HasPrefix(kind, "multipart/") {
			return param, errors.New("a part's Content-Type is malformed, nested or not UTF-8")
		}
	}
	text, err := io.ReadAll(part)
	if param.Value = scalar(mission.Text, string(text)); err != nil {
		return param, errMultipart
	}
	return param, nil
}
