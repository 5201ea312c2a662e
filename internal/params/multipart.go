package params

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"regexp"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
)

var (
	errMultipart      = errors.New("the multipart framing is broken or ambiguous")
	extendedAttribute = regexp.MustCompile(`;\s*[a-z]+\*`)
	nameAttribute     = regexp.MustCompile(`(?i)\bname\s*=`)
)

func parseMultipart(body []byte, boundary string) ([]mission.Param, error) {
	// A preamble or an epilogue is a place for parts that only some parsers see.
	delimiter := "--" + boundary
	if !bytes.HasPrefix(body, []byte(delimiter)) || !bytes.HasSuffix(bytes.TrimRight(body, "\r\n"), []byte(delimiter+"--")) {
		return nil, errMultipart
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
		if len(params) == maxValues {
			return nil, errTooMany
		}
		param, err := readPart(part)
		if err != nil {
			return nil, err
		}
		params = append(params, param)
	}
	// So is a delimiter that this parser took for content.
	if bytes.Count(body, []byte(delimiter)) != len(params)+1 {
		return nil, errMultipart
	}
	return params, nil
}

func readPart(part *multipart.Part) (param mission.Param, err error) {
	disposition, attributes, err := mediaType(part.Header, "Content-Disposition")
	if err != nil {
		return param, err
	}
	param.Name = attributes["name"]
	names := nameAttribute.FindAllStringIndex(part.Header.Get("Content-Disposition"), 2)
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
