package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/internal/run/terminal"
)

const (
	bold, inverse = "\x1b[1m", "\x1b[7m"
	// maxTyped is longer than any answer.
	maxTyped = 8
	// minRequestRows is what the request keeps on a small screen, with the rules above and below it.
	minRequestRows = 5
)

var briefWords = map[string]string{
	"n": "deny", "y": "approve", "m": "for the Mission", "p": "for the project", "h": "the host, for the Mission", "a": "the host, for the project", "x": "deny and suspend",
}

// page is one question on screen. Only the request scrolls, so the facts and the answers stay in view.
type page struct {
	view           question.View
	place          string
	typed, problem string
	// request is wrapped to columns. first is its first line in view, of height.
	request                []string
	columns, first, height int
	// cramped is set while the screen has no room for what a yes needs to be told.
	cramped bool
}

func (p *page) press(key terminal.Key) {
	switch key {
	case terminal.Noise:
		p.typed = ""
	case terminal.Backspace:
		p.typed = p.typed[:max(0, len(p.typed)-1)]
	case terminal.Up, terminal.Down, terminal.PageUp, terminal.PageDown:
		p.first += map[terminal.Key]int{terminal.Up: -1, terminal.Down: 1, terminal.PageUp: -p.height, terminal.PageDown: p.height}[key]
	default:
		if p.problem = ""; len(p.typed) < maxTyped {
			p.typed += string(key)
		}
	}
}

func (p *page) lines(rows, columns int) []string {
	columns = max(columns-1, 20)
	head, foot := p.head(columns, false), p.foot(columns, false)
	if len(head)+len(foot)+minRequestRows > rows {
		head, foot = p.head(columns, true), p.foot(columns, true)
	}
	if p.cramped = len(head)+len(foot)+minRequestRows > rows; p.cramped {
		lines := wrapWords("This window is too small for the question. Enlarge it, or press Enter to deny, or Esc to go back.", columns)
		return lines[:min(len(lines), rows)]
	}
	p.wrapRequest(columns)
	p.height = max(1, rows-len(head)-len(foot)-2)
	p.first = max(0, min(p.first, len(p.request)-p.height))
	shown := p.request[p.first:min(len(p.request), p.first+p.height)]
	rule := func(text string) string { return terminal.Wrap(text+strings.Repeat("-", columns), columns)[0] }
	end := rule("")
	if rest := len(p.request) - p.first - len(shown); rest > 0 {
		end = bold + rule(fmt.Sprintf("-- %s not shown; Space or the arrow keys scroll ", safetext.Count(int64(rest), "more line")))
	}
	return slices.Concat(head, []string{rule("-- What would be sent, all written by the agent ")}, shown, []string{end}, foot)
}

func (p *page) wrapRequest(columns int) {
	if p.columns == columns {
		return
	}
	p.columns, p.request = columns, nil
	for _, line := range p.view.Request()[1:] {
		// Each part of the agent's text keeps its bar.
		text, isAgents := strings.CutPrefix(line, "  | ")
		for _, part := range terminal.Wrap(text, columns-len("| ")) {
			if isAgents {
				part = "| " + part
			}
			p.request = append(p.request, part)
		}
	}
}

// head clips the title if it is to be brief, since the request below repeats the agent's part of it.
func (p *page) head(columns int, brief bool) []string {
	lines := []string{inverse + terminal.Wrap(" egress-pep: the agent asks for your approval ("+p.place+") ", columns)[0]}
	title, facts := terminal.Wrap(question.Title(p.view.Approval), columns-len("...")), p.view.Facts()
	if brief && len(title) > 1 {
		title = []string{title[0] + "..."}
	} else if !brief && p.view.Goal != "" {
		facts = append(facts, [2]string{"Goal", safetext.Short(p.view.Goal) + ", for " + safetext.Short(p.view.Subject)})
	}
	for _, line := range title {
		lines = append(lines, bold+line)
	}
	const labelWidth = len("Credential: ")
	for _, fact := range facts {
		label := fact[0] + ":"
		for _, line := range wrapWords(fact[1], columns-labelWidth) {
			lines, label = append(lines, fmt.Sprintf("%-*s%s", labelWidth, label, line)), ""
		}
	}
	return lines
}

func wrapWords(text string, columns int) (lines []string) {
	for {
		parts := terminal.Wrap(text, columns)
		if len(parts) == 1 {
			return append(lines, text)
		}
		end := cmp.Or(strings.LastIndex(parts[0], " ")+1, len(parts[0]))
		lines, text = append(lines, text[:end]), text[end:]
	}
}

func (p *page) foot(columns int, brief bool) (lines []string) {
	if p.view.State != "pending" {
		return wrapWords("It was answered elsewhere, or has ended. Press Enter to go on. ", columns)
	}
	var inBrief []string
	for _, choice := range question.Choices(p.view.Approval) {
		lines, inBrief = append(lines, terminal.Wrap(" "+choice.Key+"  "+choice.Words, columns)...), append(inBrief, choice.Key+": "+briefWords[choice.Key])
	}
	if brief {
		lines = wrapWords(strings.Join(inBrief, ", "), columns)
	}
	if p.problem != "" {
		lines = append(lines, wrapWords(p.problem, columns)...)
	}
	return append(lines, terminal.Wrap("A letter and Enter answers, Enter alone denies, Esc goes back: "+p.typed, columns)...)
}
