package receipt

import (
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Lines says what was done, with at most so many lines for writes.
func (r Receipt) Lines(maxWrites int) (lines []string) {
	for _, w := range r.Writes[:min(len(r.Writes), maxWrites)] {
		lines = append(lines, safetext.Line(w.Text)+times(w.Count))
	}
	if len(r.Writes) > maxWrites {
		lines = append(lines, "and "+safetext.Count(int64(len(r.Writes)-maxWrites), "other write"))
	}
	if r.Reads > 0 {
		lines = append(lines, "Made "+safetext.Count(r.Reads, "read"))
	}
	if r.Tokens > 0 {
		lines = append(lines, "Used "+safetext.Count(r.Tokens, "token"))
	}
	if r.Files != nil {
		lines = append(lines, fmt.Sprintf("Left %s and %s in its copy of the project",
			safetext.Count(int64(r.Files.Changed), "changed file"), safetext.Count(int64(r.Files.Commits), "new commit")))
	}
	return lines
}

// Line says what was refused, and why.
func (r Refusal) Line() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s%s: %s: %s", safetext.Line(r.Method), safetext.Line(r.URL), times(r.Count), r.Reason, safetext.OneLine(r.Detail)), ": ")
}

// Remedy is the Command, with its Caution as a shell's comment.
func (r Refusal) Remedy() string { return strings.TrimSuffix(r.Command+"  # "+r.Caution, "  # ") }

func times(count int64) string {
	switch count {
	case 1:
		return ""
	case 2:
		return " (twice)"
	}
	return " (" + safetext.Count(count, "time") + ")"
}
