package agent

import (
	"slices"
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// commandLine adds the prompt, if there is one, and the words for running without a terminal.
// Arguments that say by themselves what to do are passed as they are, and asTyped is then set.
func (p *Preset) commandLine(args []string, onTerminal bool, in inputs) (line []string, asTyped bool) {
	line, rest, m := []string{p.command}, args, p.interactive
	if words := p.headless.args; len(words) > 0 && len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
		rest, onTerminal = args[len(words):], false
	}
	operands, needsNoPrompt := p.operands(rest)
	switch {
	case len(operands) == 1 && !needsNoPrompt && strings.ContainsFunc(rest[operands[0]], unicode.IsSpace):
		// No subcommand has a space, so this is the user's own prompt.
		in["prompt"], rest = rest[operands[0]], slices.Delete(slices.Clone(rest), operands[0], operands[0]+1)
	case len(operands) > 0 || needsNoPrompt:
		return append(line, args...), true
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
	return append(line, rest...), false
}

// operands returns the places of the words that are neither a flag nor a flag's value.
func (p *Preset) operands(args []string) (places []int, needsNoPrompt bool) {
	valuesLeft := 0
	for i, arg := range args {
		flag, _, hasValue := strings.Cut(arg, "=")
		switch isFlag := strings.HasPrefix(arg, "-") && arg != "-"; {
		case !isFlag && valuesLeft > 0:
			valuesLeft--
		case !isFlag:
			places = append(places, i)
		case arg == "--" || slices.Contains(p.noPromptFlags, flag):
			return nil, true
		case !hasValue && slices.Contains(p.listFlags, flag):
			valuesLeft = len(args)
		case !hasValue && slices.Contains(p.valueFlags, flag):
			valuesLeft = 1
		default:
			valuesLeft = 0
		}
	}
	return places, false
}

// unattended is what turns off an agent's permission prompts.
type unattended struct {
	args []string
	env  map[string]string
	// unless has the flags with which the user chooses for themselves.
	unless []string
}

func (u *unattended) read(n yamlfile.Node) error {
	return n.Decode(yamlfile.Fields{
		"args":   yamlfile.ListInto(&u.args, yamlfile.Node.Text),
		"env":    mapInto(&u.env, parseVariableName),
		"unless": yamlfile.ListInto(&u.unless, yamlfile.Node.Text),
	})
}

// apply puts the arguments first, where they also hold for a subcommand.
func (u unattended) apply(line, env, given []string) (_, _ []string) {
	if slices.ContainsFunc(given, func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains(u.unless, flag)
	}) {
		return line, env
	}
	for name, template := range u.env {
		env = append(env, name+"="+inputs{}.expand(template))
	}
	return slices.Insert(line, 1, u.args...), env
}
