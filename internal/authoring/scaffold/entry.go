package scaffold

import (
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// entry is one use of a profile.
type entry struct {
	profile string
	with    []input
	allow   string
	members []string
	// readBytes bounds what its reads send, unless it is 0.
	readBytes int
	comments  []string
	// env has what a client needs in the sandbox, as NAME=VALUE.
	env []string
	// withoutCredential turns off the profile's default, which is for its public hosts.
	withoutCredential bool
	// gaps say what the user must supply. An entry with any is commented out.
	gaps []string
}

// input is a key of `with`, and its value as YAML.
type input struct{ name, value string }

func (e *entry) lacks(gap string) { e.gaps = append(e.gaps, gap) }

func (e *entry) writeTo(text *strings.Builder) {
	for _, comment := range e.comments {
		fmt.Fprintf(text, "  # %s\n", safetext.Line(comment))
	}
	margin := "  "
	for _, gap := range e.gaps {
		fmt.Fprintf(text, "  # Not granted yet: %s.\n", safetext.Line(gap))
		margin = "  # "
	}
	fmt.Fprintf(text, "%s- profile: %s\n", margin, e.profile)
	if len(e.with) > 0 {
		pairs := make([]string, len(e.with))
		for i, in := range e.with {
			pairs[i] = in.name + ": " + in.value
		}
		fmt.Fprintf(text, "%s  with: {%s}\n", margin, strings.Join(pairs, ", "))
	}
	if e.withoutCredential {
		fmt.Fprintf(text, "%s  credential: \"\"\n", margin)
	}
	if len(e.members) > 0 {
		fmt.Fprintf(text, "%s  allow_members: %s\n", margin, list(e.members))
	}
	if e.readBytes > 0 {
		fmt.Fprintf(text, "%s  egress_bytes: {reads: %dKB}\n", margin, e.readBytes/1000)
	}
	if e.allow != "" {
		fmt.Fprintf(text, "%s  allow: %s\n", margin, e.allow)
	}
}

func list(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = yamlfile.Inline(text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// oneOrList writes a single value without brackets.
func oneOrList(values []string) string {
	if len(values) == 1 {
		return yamlfile.Inline(values[0])
	}
	return list(values)
}

func packageEntry(r project.Registry) entry {
	out := entry{profile: r.Profile, comments: r.Hints, gaps: r.Gaps, env: r.Env}
	for _, in := range r.Inputs {
		out.with = append(out.with, input{in.Name, oneOrList(in.Values)})
	}
	if r.Lockfiles != nil {
		out.with = append(out.with, input{"lockfile", oneOrList(r.Lockfiles)})
	}
	return out
}
