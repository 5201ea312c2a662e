// Package scaffold drafts a Mission for the repository at hand, from what package project reads there.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// Options are the user's choices. All but Dir may be left out.
type Options struct {
	// Dir is the working directory.
	Dir string
	// MissionDir is where the file will be, to which lockfiles' paths are relative.
	// Without it, they are absolute.
	MissionDir string
	Issue      uint
	Branch     string
	Model      agent.Model
	Channels   []string
	// CheckToken, if set, reports whether the gateway has a token for the origin's server.
	// Without one, that server is left out.
	CheckToken func(project.Remote) error
}

// Draft is a Mission file.
type Draft struct {
	Text string `json:"text"`
	// Incomplete lists the profiles that are commented out, for the user to fill in.
	Incomplete []string `json:"incomplete"`
	// Skipped says, a line each, what the draft has no grant for and why. The lines are safe to print.
	Skipped []string `json:"skipped"`
	// Env tells package clients the registries whose settings the sandbox hides, as NAME=VALUE.
	Env []string `json:"-"`
	// Origin is the remote that the github or gitlab entry is for, and NoForge says why there is no such entry.
	Origin  string `json:"-"`
	NoForge error  `json:"-"`
}

const maxIssue = 999_999_999

var (
	branchName  = lazy.Regexp(`^\w[\w-]*([./]\w[\w-]*)*$`)
	channelName = lazy.Regexp(`^#?[\pL\pN._-]{1,80}$`)
)

// Check reports a choice that no Mission can hold.
func (o Options) Check() error {
	if !slices.Contains([]string{"", "anthropic", "openai", "gemini"}, o.Model.Profile) {
		return errors.New("--model names no profile; use anthropic, openai or gemini")
	}
	if o.Issue > maxIssue {
		return errors.New("--issue is too large; give the number in the issue's URL")
	}
	if o.Branch != "" && !branchName().MatchString(o.Branch) {
		return errors.New("--branch is not a plain branch name; use one like agent/fix-42")
	}
	for _, channel := range o.Channels {
		if !channelName().MatchString(channel) {
			return errors.New("--slack is not a channel; write it as the agent will, such as C0123456789 or '#builds'")
		}
	}
	return nil
}

// Compose drafts the Mission, for options that passed Check.
func Compose(ctx context.Context, options Options) (Draft, error) {
	registries, skipped, err := project.Registries(ctx, options.Dir, options.MissionDir)
	if err != nil {
		return Draft{}, err
	}
	origin, noOrigin := project.Origin(ctx, options.Dir)
	server, noForge := forgeEntries(options, origin, noOrigin)
	entries := append([]entry{modelEntry(options.Model)}, server...)
	if len(options.Channels) > 0 {
		entries = append(entries, entry{profile: "slack", with: []input{{"channels", list(options.Channels)}}})
	}
	for _, registry := range registries {
		entries = append(entries, packageEntry(registry))
	}
	shareReadBytes(entries)
	if noForge != nil {
		skipped = append([]string{"the repository's server: " + noForge.Error()}, skipped...)
	}
	draft := render(options.Issue, cmp.Or(forges[origin.Profile].proposal, "pull request"), entries, skipped)
	draft.Origin, draft.NoForge = origin.String(), noForge
	return draft, nil
}

// totalReadBytes is all that a drafted Mission may send in its reads, but for the model's.
const totalReadBytes = 3_800_000

// shareReadBytes divides totalReadBytes evenly. The first entry is the model's, and Slack's has no read.
func shareReadBytes(entries []entry) {
	var readers []*entry
	for i := 1; i < len(entries); i++ {
		if entries[i].profile != "slack" {
			readers = append(readers, &entries[i])
		}
	}
	for _, e := range readers {
		e.readBytes = totalReadBytes / len(readers)
	}
}

const preamble = `# Review this file, then: egress-pep agent NAME --mission FILE, or egress-pep run --mission FILE -- COMMAND
# What it does not grant is refused. "egress-pep mission check FILE" says what it does.
version: 2
goal: %s
expires_in: 2h
tools: [fs.read, fs.write]
# The agent reads private code and strangers' text, and can write to the places below.
accept_trifecta: true
grants:
`

func render(issue uint, proposal string, entries []entry, skipped []string) Draft {
	goal := "Make one change, and open a " + proposal
	if issue != 0 {
		goal = fmt.Sprintf("Fix issue %d, and open a %s", issue, proposal)
	}
	var text strings.Builder
	fmt.Fprintf(&text, preamble, goal)
	incomplete, env := []string{}, []string{}
	for _, e := range entries {
		e.writeTo(&text)
		env = append(env, e.env...)
		if len(e.gaps) > 0 {
			incomplete = append(incomplete, e.profile)
		}
	}
	lines := make([]string, len(skipped))
	for i, line := range skipped {
		lines[i] = safetext.Line(line)
		fmt.Fprintf(&text, "  # Skipped %s.\n", lines[i])
	}
	return Draft{Text: text.String(), Incomplete: incomplete, Skipped: lines, Env: env}
}
