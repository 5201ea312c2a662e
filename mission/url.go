package mission

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// URL is a request's destination, checked once. Its path and query are what the
// upstream receives.
type URL struct {
	Origin
	// Query is still escaped, and has no leading "?".
	Query string
	path  path
}

// ParseURL reads an absolute http or https URL.
func ParseURL(text string) (URL, error) {
	scheme, authority, target, err := splitURL(text)
	if err != nil {
		return URL{}, err
	}
	origin, err := ParseOrigin(scheme, authority)
	if err != nil {
		return URL{}, err
	}
	return origin.Resolve(target)
}

func splitURL(text string) (scheme, authority, target string, err error) {
	scheme, rest, absolute := strings.Cut(text, "://")
	if !absolute {
		return "", "", "", errors.New("the URL has no scheme; start it with https://")
	}
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	return strings.ToLower(scheme), rest[:end], rest[end:], nil
}

// Resolve joins the origin to a request's path and query.
func (o Origin) Resolve(target string) (URL, error) {
	if strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '#' }) {
		return URL{}, errors.New("the URL holds a space, a control character or a fragment; percent-encode it")
	}
	escaped, query, _ := strings.Cut(target, "?")
	parsed, err := parsePath(escaped)
	return URL{Origin: o, Query: query, path: parsed}, err
}

// Path returns the path with the client's own escaping.
func (u URL) Path() string { return u.path.escaped }

func (u URL) String() string {
	if u.Query == "" {
		return u.Origin.String() + u.Path()
	}
	return u.Origin.String() + u.Path() + "?" + u.Query
}

// reading is one way in which servers split a path into segments.
type reading int

const (
	// literal splits at "/" alone.
	literal reading = iota
	// decoded also splits at "%2F".
	decoded
	// lax also decodes again, splits at "\", drops ";parameters" and merges "//".
	lax
	readings
)

type path struct {
	escaped  string
	segments [readings][]string
}

const (
	maxPathBytes = 32 << 10
	maxDecodings = 4
)

func parsePath(text string) (path, error) {
	if text == "" {
		text = "/"
	}
	if text[0] != '/' || len(text) > maxPathBytes {
		return path{}, errors.New("the path does not start with /, or is longer than 32 KiB; correct it")
	}
	p := path{escaped: escapeUnsafe(text)}
	bare, plain := text, strings.Split(text[1:], "/")
	p.segments = [readings][]string{plain, plain, plain}
	if strings.ContainsAny(text, `%;\`) || strings.Contains(text, "//") {
		whole, err := url.PathUnescape(text[1:])
		if err != nil || strings.Contains(whole, "\x00") {
			return path{}, errors.New("the path holds a broken percent-escape or a NUL; correct its encoding")
		}
		for i, segment := range plain {
			plain[i], _ = url.PathUnescape(segment) // a part of what just decoded
		}
		if bare, err = decodeFully(whole); err != nil {
			return path{}, err
		}
		p.segments[decoded], p.segments[lax] = strings.Split(whole, "/"), laxSegments(bare)
	}
	if hasDotSegment(bare) {
		return path{}, errors.New(`the path holds a "." or ".." segment; write the path that it stands for`)
	}
	return p, nil
}

// lookalikes holds the overlong and full-width forms that some servers map to ASCII.
var lookalikes = strings.NewReplacer(
	"\xc0\xae", ".", "\xe0\x80\xae", ".", "\uff0e", ".", "\u2024", ".", "\u2025", "..", "\ufe52", ".",
	"\xc0\xaf", "/", "\xe0\x80\xaf", "/", "\uff0f", "/", "\xc1\x9c", "/", "\uff3c", "/", `\`, "/",
)

// hasDotSegment reports a fully decoded path in which any server could find "." or "..".
func hasDotSegment(bare string) bool {
	for segment := range strings.SplitSeq(lookalikes.Replace(bare), "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' }); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

func decodeFully(text string) (string, error) {
	for range maxDecodings {
		next := unescapeLeniently(text)
		if next == text {
			return text, nil
		}
		text = next
	}
	return "", errors.New("the path is percent-encoded more than 4 times over; encode it once")
}

func laxSegments(whole string) []string {
	var segments []string
	parts := strings.Split(strings.ReplaceAll(whole, `\`, "/"), "/")
	for i, part := range parts {
		if part, _, _ = strings.Cut(part, ";"); part != "" || i == len(parts)-1 {
			segments = append(segments, part)
		}
	}
	return segments
}

// unescapeLeniently leaves a stray "%" alone, so that one cannot shield the
// escapes beside it.
func unescapeLeniently(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if one, err := url.PathUnescape(text[i : i+3]); err == nil {
				out.WriteString(one)
				i += 2
				continue
			}
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// escapeUnsafe encodes the bytes that would make net/url re-encode the whole
// path, which turns "%2F" into "/".
func escapeUnsafe(text string) string {
	unsafe := func(r rune) bool { return r <= ' ' || r >= 0x7f || strings.ContainsRune("\"<>\\^`{|}", r) }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var out strings.Builder
	for _, b := range []byte(text) {
		if unsafe(rune(b)) {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}

// ambiguous reports a path that servers split in different ways.
func (p path) ambiguous() bool {
	return !slices.Equal(p.segments[literal], p.segments[decoded]) || !slices.Equal(p.segments[literal], p.segments[lax])
}
