package agent

import (
	"slices"
	"strings"
)

// commandLine passes the user's arguments as they are if those say what to do. Otherwise
// it adds the prompt, if there is one, and the words for running without a terminal.
func (p *Preset) commandLine(args []string, onTerminal bool, in inputs) []string {
	line, rest, m := []string{p.command}, args, p.interactive
	if words := p.headless.args; len(words) > 0 && len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
		rest, onTerminal = args[len(words):], false
	}
	if p.hasOwnTask(rest) {
		return append(line, args...)
	}
	if !onTerminal {
		m = p.headless
	}
	added := m.args
	if in["prompt"] != "" {
		// The prompt comes first, or a flag that takes a list would swallow it.
		added = slices.Concat(m.args, m.prompt)
	}
	for _, word := range added {
		line = append(line, in.expand(word))
	}
	return append(line, rest...)
}

// hasOwnTask reports a prompt, a subcommand, or a flag such as --resume.
func (p *Preset) hasOwnTask(args []string) bool {
	for i := 0; i < len(args); i++ {
		flag, _, hasValue := strings.Cut(args[i], "=")
		switch {
		case !strings.HasPrefix(flag, "-"), flag == "-", flag == "--", slices.Contains(p.noPromptFlags, flag):
			return true
		case !hasValue && slices.Contains(p.valueFlags, flag):
			i++
		}
	}
	return false
}
