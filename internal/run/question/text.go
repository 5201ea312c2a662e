package question

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/permits"
)

// Title says what is asked, in the most meaningful terms that there are.
func Title(a permits.Approval) string {
	return safetext.Line(cmp.Or(a.Summary, a.Method+" "+a.Origin+a.Path))
}

// Standing says whether the agent still waits, or what became of the approval.
func Standing(a permits.Approval) string {
	left := func(until time.Time) string {
		return safetext.Duration(max(time.Until(until).Round(time.Second), time.Second))
	}
	switch {
	case a.State == "pending" && a.Waiting > 1:
		return fmt.Sprintf("%d like requests wait, for up to %s more", a.Waiting, left(a.WaitsUntil))
	case a.State == "pending" && a.Waiting == 1:
		return "the agent waits for up to " + left(a.WaitsUntil) + " more"
	case a.State == "pending":
		return "the agent has stopped waiting; a yes is for its next try, within " + left(a.ExpiresAt)
	case a.For != "":
		return fmt.Sprintf("allowed for the %s by %s: %s", a.For, safetext.Line(a.DecidedBy), safetext.Line(a.Granted))
	case a.State == "approved":
		return "approved by " + safetext.Line(a.DecidedBy) + ", and not sent yet; it lapses in " + left(a.ExpiresAt)
	case a.State == "used":
		return "approved by " + safetext.Line(a.DecidedBy) + ", and used"
	case a.State == "denied":
		return "denied by " + safetext.Line(a.DecidedBy)
	case a.Cause != "":
		return "cancelled, since " + safetext.Line(a.Cause)
	}
	return a.State
}

// Facts returns labelled lines, none of which an agent wrote freely.
func (v View) Facts() (facts [][2]string) {
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, [2]string{label, text})
		}
	}
	add("Why", safetext.OneLine(v.Why))
	if v.Ungranted == "" {
		add("Grant", safetext.Line(v.Grant))
	}
	add("Credential", cmp.Or(safetext.Line(v.Credential), "none of yours"))
	if v.NamesHost != "" {
		add("Note", "approving also lets the Mission's later reads of "+v.NamesHost+" pass without asking")
	}
	if v.DeniedBefore != "" {
		add("Note", "such a request was just denied, as "+v.DeniedBefore)
	}
	add("Now", Standing(v.Approval))
	return facts
}

// Request returns all that would be sent. The agent's text is behind a bar, so that it cannot imitate the page.
func (v View) Request() (lines []string) {
	lines = []string{"Request:", "  | " + v.Method + " " + safetext.Line(v.URL)}
	for _, name := range slices.Sorted(maps.Keys(v.Headers)) {
		for _, value := range v.Headers[name] {
			lines = append(lines, "  | "+safetext.Line(name)+": "+safetext.Line(value))
		}
	}
	if body := v.Body + string(v.BodyBase64); body != "" {
		lines = append(lines, "", "Body, "+safetext.Count(int64(len(body)), "byte")+", with hidden characters and backslashes escaped:")
		for line := range strings.Lines(body) {
			lines = append(lines, "  | "+safetext.Line(line))
		}
	}
	if len(v.Parameters) > 0 {
		lines = append(lines, "", map[bool]string{false: "Parameters:", true: "Parameters of the query alone:"}[v.BodyUnlisted])
	}
	for _, p := range v.Parameters {
		lines = append(lines, "  | "+safetext.Line(p.Name)+" = "+safetext.Line(p.Value))
	}
	return lines
}

// Print repeats the destination after the request, so that a long body cannot push the facts off screen.
func Print(w io.Writer, v View) {
	fmt.Fprintf(w, "Approval %s is %s.\nMission %s, for %s: %s\n", v.ID, v.State, v.RootID, safetext.Short(v.Subject), safetext.Short(v.Goal))
	if v.MissionID != v.RootID {
		fmt.Fprintf(w, "The request is from its sub-agent %s.\n", v.MissionID)
	}
	if v.URL == "" {
		fmt.Fprintf(w, "It was for %s %s%s. The request's content has been deleted.\n", v.Method, v.Origin, safetext.Line(v.Path))
	} else {
		target, _, _ := strings.Cut(v.URL, "?")
		fmt.Fprintf(w, "\n%s\n\nTo:\t%s %s\nWith:\t%s and %s, all shown above\n", strings.Join(v.Request(), "\n"), v.Method, safetext.Short(target),
			safetext.Count(int64(len(v.Parameters)), "parameter"), safetext.Count(int64(len(v.Body)+len(v.BodyBase64)), "body byte"))
	}
	for _, fact := range append([][2]string{{"Asks to", safetext.Line(v.Summary)}, {"Values", v.Bound}}, v.Facts()...) {
		if fact[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", fact[0], fact[1])
		}
	}
}
