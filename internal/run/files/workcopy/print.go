package workcopy

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// largeBytes is the size above which the list has a file's.
const largeBytes = 50e6

// Print lists the changes for a person. Those that are held back come apart, and always in full;
// of the other files and of each branch's commits it lists at most limit.
func (ch *Changes) Print(w io.Writer, limit int) {
	var plain, held []string
	for _, b := range ch.Branches {
		name := safetext.Line(b.Name)
		if b.Submodule != "" {
			name += " in " + safetext.Line(b.Submodule)
		}
		fmt.Fprintf(w, "  %-9s %s%s\n", "branch", name, b.remarks())
		printSome(w, "              ", mapped(b.Commits, safetext.Short), limit)
		for _, path := range slices.Sorted(maps.Keys(b.Held)) {
			held = append(held, fmt.Sprintf("%-9s %s: %s, in a commit on %s", "committed", safetext.Line(path), b.Held[path], name))
		}
	}
	for _, f := range ch.Files {
		line := fmt.Sprintf("%-9s %s", f.Status, safetext.Line(f.Path))
		if f.From != "" {
			line = fmt.Sprintf("%-9s %s -> %s", f.Status, safetext.Line(f.From), safetext.Line(f.Path))
		}
		if f.copy.Size > largeBytes {
			line += fmt.Sprintf(" (%d MB)", f.copy.Size/1e6)
		}
		if f.Conflict {
			line += " (you have changed it too)"
		}
		if f.Held != "" {
			held = append(held, line+": "+f.Held)
		} else {
			plain = append(plain, line)
		}
	}
	printSome(w, "  ", plain, limit)
	if held != nil {
		fmt.Fprintln(w, "These are held back, and each needs --include PATH:")
		printSome(w, "  ", held, len(held))
	}
	if len(ch.Left) > 0 {
		fmt.Fprintln(w, "These are never brought over:")
		printSome(w, "  ", mapped(ch.Left, safetext.Line), limit)
	}
}

func (b Branch) remarks() (text string) {
	for _, remark := range []struct {
		applies bool
		words   string
	}{
		{b.Old == "", "new"}, {len(b.Commits) > 0, safetext.Count(int64(len(b.Commits)), "commit")},
		{b.Rewritten, "rewritten"}, {b.CheckedOut, "checked out"}, {b.Conflict != "", b.Conflict},
	} {
		if remark.applies {
			text += ", " + remark.words
		}
	}
	return text
}

func mapped(texts []string, change func(string) string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, change(text))
	}
	return changed
}

func printSome(w io.Writer, indent string, lines []string, limit int) {
	for _, line := range lines[:min(len(lines), limit)] {
		fmt.Fprintln(w, indent+line)
	}
	if len(lines) > limit {
		fmt.Fprintf(w, "%sand %d more\n", indent, len(lines)-limit)
	}
}
