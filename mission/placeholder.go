package mission

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
)

// bindPlaceholders turns each segment {NAME} into a wildcard that takes only captured values.
func (p *Pattern) bindPlaceholders() error {
	segments := strings.Split(p.typed, "/")
	shown, names, found := strings.Split(p.path.escaped, "/"), []string{}, false
	for i, segment := range segments {
		name := strings.TrimSuffix(strings.TrimPrefix(segment, "{"), "}")
		switch {
		case len(name) == len(segment)-len("{}") && referenceName().MatchString(name):
			segments[i], shown[i], names, found = anySegment, segment, append(names, name), true
		case segment == anySegment:
			names = append(names, "")
		case strings.ContainsAny(segment, "{}"):
			return errors.New("it has a brace that is no placeholder")
		}
	}
	if found {
		p.path, _ = parsePath(strings.Join(segments, "/")) // it parsed with the braces
		p.path.escaped, p.placeholders = strings.Join(shown, "/"), names
	}
	return nil
}

// placeholdersAt yields the place of each placeholder among the segments, with its name.
func (p Pattern) placeholdersAt(how reading) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		names := p.placeholders
		for at, segment := range p.path.segments[how] {
			if segment != anySegment || len(names) == 0 {
				continue
			}
			if names[0] != "" && !yield(at, names[0]) {
				return
			}
			names = names[1:]
		}
	}
}

// Bound reports a pattern whose only wildcards, if it has any, take captured values.
func (p Pattern) Bound() bool {
	return p.Exact() || (p.Host.Exact() && !p.subtree && p.placeholders != nil && !slices.Contains(p.placeholders, ""))
}

// keepsPlaceholders reports whether p has a fixed segment or the same placeholder for each of outer's.
func (p Pattern) keepsPlaceholders(outer Pattern) bool {
	own := maps.Collect(p.placeholdersAt(literal))
	for at, name := range outer.placeholdersAt(literal) {
		if p.path.segments[literal][at] == anySegment && own[at] != name {
			return false
		}
	}
	return true
}
