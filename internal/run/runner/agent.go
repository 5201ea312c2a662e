package runner

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/ask"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Agent is a known agent that is about to start.
type Agent struct {
	agent.Start
	Choice agent.Choice
	// Issue is the number of the issue to fix, or 0.
	Issue uint
	// Yes approves a drafted Mission without asking.
	Yes bool
	// KeepPrompts leaves the agent's permission prompts on in a copy.
	KeepPrompts bool
	// Origin is the remote that a drafted Mission's github entry is for.
	Origin string

	presets agent.Presets
}

// FindAgent looks up a preset, for a start in the working directory.
func (r *Runner) FindAgent(name string, args []string) (a Agent, err error) {
	a.Start = agent.Start{Args: args, OnTerminal: isTerminal(r.Stdin) && isTerminal(r.Stdout), Note: func(text string) { r.Setup.Notef("%s", safetext.Message(text)) }}
	if a.Dir, err = os.Getwd(); err != nil {
		return a, err
	}
	a.Project = project.Root(a.Dir)
	loaded, err := r.Setup.Config()
	if err != nil {
		return a, err
	}
	if project.Contains(a.Project, loaded.AgentsDir) {
		return a, errors.New("agents_dir is inside the project, where a commit could change a preset; move it out")
	}
	if a.presets, err = agent.LoadPresets(loaded.AgentsDir); err == nil {
		a.Preset, err = a.presets.Find(name)
	}
	return a, err
}

// RunAgent runs an agent under the proposal. Without a Mission file that is a draft, which the user must approve.
func (r *Runner) RunAgent(ctx context.Context, a Agent, proposal permits.Proposal) (result Result, err error) {
	file, files, err := r.admit(proposal)
	if err != nil {
		return result, err
	}
	defer files.close()
	if a.Provider, a.BaseURL, err = a.Preset.ProviderIn(a.Choice, file.FileName, file.File); err != nil {
		return result, err
	}
	if err := r.Setup.Loaded().CheckSecrets(ctx, file.Spec); err != nil {
		return result, err
	}
	terms := agent.Terms(file.Spec, a.Origin)
	if r.MissionFile == "" {
		err = r.obtainConsent(ctx, a, terms)
	} else {
		err = r.checkLockfiles(ctx, file.Spec, a.Dir)
	}
	if err != nil {
		return result, err
	}
	if a.Unattended = files.Workspace == mission.CopiedWorkspace && !a.KeepPrompts; files.confined() {
		a.Slot = files.slot
	}
	if a.Briefing = agent.Briefing(terms, files.about()); a.Issue != 0 {
		if a.Prompt, err = agent.IssuePrompt(a.Issue, file.FileName, file.File); err != nil {
			return result, err
		}
	}
	launch, err := a.presets.Prepare(a.Start)
	if err != nil {
		return result, err
	}
	result, err = r.run(ctx, job{
		mission: file, files: files, argv: launch.Command, namesAddr: sandbox.UnreservedAddr,
		layout: launch.Layout, login: launch.Pins, placeholders: keyVariables(a.Provider, file.Spec),
		isApproved: func(stored *mission.Spec) bool { return slices.Equal(agent.Terms(stored, a.Origin), terms) },
		quiet:      a.Preset.Quiet,
	})
	return result, errors.Join(err, launch.Close())
}

func (r *Runner) consent(yes bool) (agent.Consent, error) {
	stateDir, err := r.Setup.StateDir()
	consent := agent.Consent{StateDir: stateDir, Yes: yes, Out: r.Stderr}
	if isTerminal(r.Stdin) && isTerminal(r.Stderr) {
		consent.Ask = func(question string) bool { return ask.IsYes(ask.Line(r.Stdin, r.Stderr, question)) }
	}
	return consent, err
}

func (r *Runner) obtainConsent(ctx context.Context, a Agent, terms []agent.Term) error {
	consent, err := r.consent(a.Yes)
	if err != nil {
		return err
	}
	return consent.Obtain(ctx, a.Start, terms)
}

// checkLockfiles is for a Mission file, which the user wrote, but whose lockfiles an agent may have added to.
func (r *Runner) checkLockfiles(ctx context.Context, spec *mission.Spec, workDir string) error {
	consent, err := r.consent(r.AcceptLockfiles)
	if err != nil {
		return err
	}
	return consent.ObtainForPackages(ctx, workDir, agent.Terms(spec, ""))
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// keyVariables lists where the agent, gh and glab look for a key, wherever the gateway has it from.
func keyVariables(provider *agent.Provider, spec *mission.Spec) (names []string) {
	if provider.KeyEnv != "" {
		names = append(names, provider.KeyEnv)
	}
	if slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Details().Repository != "" && g.Credential != "" }) {
		names = append(names, "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN")
	}
	return names
}
