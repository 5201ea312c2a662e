package mission

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"
)

// Pattern is the set of URLs that a grant covers.
type Pattern struct {
	Scheme string
	Host   HostPattern
	Port   uint16
	path   path
	// subtree is set by a final "/**", which path then lacks.
	subtree bool
	// ignoreCase is set by a profile, for a service that does so in its paths.
	ignoreCase bool
	// typed is the path as it was written, less a final "/**".
	typed string
	// placeholders has, for each "*" of path, the name of the captured values that it takes, or "" for any.
	placeholders []string
}

const anySegment = "*"

// ParsePattern reads a grant's url.
func ParsePattern(text string) (Pattern, error) {
	scheme, authority, target, err := splitURL(strings.TrimSpace(text))
	if err != nil {
		return Pattern{}, err
	}
	switch scheme {
	case "ws", "wss":
		return Pattern{}, errors.New("a WebSocket is granted by its method; write an http or https URL with methods: [WEBSOCKET]")
	case SchemeTCP:
		return parseTCPPattern(authority, target)
	}
	p := Pattern{Scheme: scheme}
	var name string
	if name, p.Port, err = splitAuthority(scheme, authority); err != nil {
		return Pattern{}, err
	}
	if p.Host, err = parseGrantedHost(name); err != nil {
		return Pattern{}, err
	}
	return p, p.parsePath(target)
}

func parseGrantedHost(name string) (HostPattern, error) {
	pattern, err := ParseHostPattern(name)
	if pattern.host == InternalHost {
		return HostPattern{}, errors.New("mission.internal is the gateway's own name and needs no grant; remove this one")
	}
	return pattern, err
}

func (p *Pattern) parsePath(text string) (err error) {
	if strings.ContainsAny(text, "?#") {
		return errors.New("a grant's url has no query or fragment; bind query values under params")
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("the url holds a control character; remove it")
	}
	if text == "" {
		text = "/**"
	}
	if text, p.subtree = strings.CutSuffix(text, "/**"); text == "" {
		return nil
	}
	if p.path, err = parsePath(text); err != nil {
		return err
	}
	p.typed = text
	for segment := range strings.SplitSeq(text, "/") {
		if segment != anySegment && strings.Contains(segment, "*") {
			return errors.New("* stands for one whole segment, and /** only ends a path; write /a/*/b or /a/**")
		}
	}
	for _, segments := range p.path.segments {
		if countOf(segments, anySegment) != strings.Count(text, "*") {
			return errors.New("an encoded * would read as a wildcard; write * itself")
		}
	}
	return nil
}

func countOf(segments []string, word string) (n int) {
	for _, segment := range segments {
		if segment == word {
			n++
		}
	}
	return n
}

// Exact reports a pattern without any wildcard.
func (p Pattern) Exact() bool { return p.Host.Exact() && p.exactPath() }

func (p Pattern) exactPath() bool {
	return !p.subtree && !slices.Contains(p.path.segments[literal], anySegment)
}

func (p Pattern) coversOrigin(o Origin) bool {
	return p.Port == o.Port && p.Scheme == o.Scheme && p.Host.Matches(o.Host)
}

func (p Pattern) coversPath(other path, how reading) bool {
	want, got := p.path.segments[how], other.segments[how]
	if len(got) < len(want) || (len(got) > len(want) && !p.subtree) {
		return false
	}
	for i, segment := range want {
		// The lengths must be equal, so that no non-ASCII letter matches an ASCII one by folding.
		same := segment == got[i] || (p.ignoreCase && len(segment) == len(got[i]) && strings.EqualFold(segment, got[i]))
		if !same && (segment != anySegment || got[i] == "") {
			return false
		}
	}
	return true
}

// within reports whether every URL of p is one of outer's. A "*" segment of p
// is covered only by another, since no literal segment is spelled so.
func (p Pattern) within(outer Pattern) bool {
	if p.Scheme != outer.Scheme || p.Port != outer.Port || !p.Host.Within(outer.Host) || (p.subtree && !outer.subtree) {
		return false
	}
	return outer.coversPath(p.path, literal) && outer.coversPath(p.path, decoded) && outer.coversPath(p.path, lax) && p.keepsPlaceholders(outer)
}

// compareSpecificity orders two patterns that cover one URL.
func (p Pattern) compareSpecificity(other Pattern) int {
	return cmp.Or(
		compareBool(p.Host.Exact(), other.Host.Exact()),
		cmp.Compare(len(p.Host.host), len(other.Host.host)),
		cmp.Compare(p.literalBytes(), other.literalBytes()),
		compareBool(p.exactPath(), other.exactPath()),
	)
}

func (p Pattern) literalBytes() (n int) {
	for _, segment := range p.path.segments[literal] {
		if segment != anySegment {
			n += 1 + len(segment)
		}
	}
	return n
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (p Pattern) String() string {
	text := p.Scheme + "://" + p.Host.String() + portSuffix(p.Scheme, p.Port) + p.path.escaped
	if p.subtree {
		text += "/**"
	}
	return text
}

// MarshalText writes the pattern in its canonical spelling.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }
