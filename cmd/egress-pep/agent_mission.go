package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// agentMission returns the approved Mission, and sets the provider that it has for the agent.
func (a *app) agentMission(ctx context.Context, f *agentFlags, start *agent.Start) (file admission.Checked, err error) {
	var draft scaffold.Draft
	if f.missionFile != "" {
		file.Proposal, err = readProposal(a, f.missionFile)
	} else if draft, err = a.draftForAgent(ctx, f, *start); err == nil {
		file.Proposal = permits.Proposal{FileName: "the drafted Mission", File: []byte(draft.Text), Dir: start.Dir, Approver: actor()}
	}
	if err != nil {
		return file, err
	}
	start.Env = draft.Env
	for _, line := range draft.Skipped {
		a.notef("skipped %s", line)
	}
	if len(draft.Incomplete) > 0 {
		a.notef("left out of the Mission: %s; --draft shows what is missing", strings.Join(draft.Incomplete, ", "))
	}
	if file, err = a.checkWithFlags(file.Proposal, &f.runFlags); err != nil {
		return file, err
	}
	if start.Provider, start.BaseURL, err = start.Preset.ProviderIn(f.choice, file.FileName, file.File); err != nil {
		return file, err
	}
	if err := a.local.Loaded().CheckSecrets(ctx, file.Spec); err != nil || f.missionFile != "" {
		return file, err
	}
	return file, a.approveDraft(ctx, f, *start, agent.Terms(file.Spec, draft.Origin))
}

func (a *app) draftForAgent(ctx context.Context, f *agentFlags, start agent.Start) (scaffold.Draft, error) {
	options := f.draft
	model, err := start.Preset.ModelToDraft(f.choice, func(profile string) error {
		if _, hasNamesake := a.local.Loaded().Credentials[profile]; !hasNamesake {
			return nil
		}
		return a.local.Loaded().CheckSecret(ctx, profile)
	})
	if err != nil {
		return scaffold.Draft{}, err
	}
	model.Members = options.Model.Members
	options.Dir, options.Model = start.Dir, model
	options.CheckGitHubToken = func(host string) error {
		pattern, err := mission.ParsePattern("https://" + host)
		if credential := a.local.Loaded().Credentials["github"]; err != nil || credential.Allows(pattern) != nil {
			return fmt.Errorf("there is no token for %s; if that is your GitHub server, define the credential github for it in the config", host)
		}
		if err := a.local.Loaded().CheckSecret(ctx, "github"); err != nil {
			return fmt.Errorf("%w (`gh auth token` prints yours)", err)
		}
		return nil
	}
	draft, err := scaffold.Compose(ctx, options)
	if err == nil && draft.NoGitHub != nil && options.Issue != 0 {
		return draft, fmt.Errorf("--issue needs GitHub, but %w", draft.NoGitHub)
	}
	return draft, err
}

func (a *app) printAgentDraft(ctx context.Context, f *agentFlags, start agent.Start) error {
	draft, err := a.draftForAgent(ctx, f, start)
	if err != nil {
		return err
	}
	proposal, err := a.applyRunFlags(permits.Proposal{FileName: "the drafted Mission", File: []byte(draft.Text)}, &f.runFlags)
	if err != nil {
		return err
	}
	draft.Text = string(proposal.File)
	return a.deliverStarter(draft, "-")
}

// approveDraft asks about the terms that this project has not had approved.
func (a *app) approveDraft(ctx context.Context, f *agentFlags, start agent.Start, terms []agent.Term) error {
	stateDir, err := a.local.StateDir()
	if err != nil {
		return err
	}
	approvals := agent.OpenApprovals(stateDir, start.Project)
	first := !approvals.Exist()
	fresh, err := approvals.Unapproved(terms)
	if inProject(start.Project, stateDir) {
		// A commit could have brought those answers.
		fresh, first = terms, true
	}
	if err != nil || len(fresh) == 0 {
		return err
	}
	written, others, err := agent.OpenRuns(stateDir, start.Dir).SplitWritten(ctx, fresh)
	if err != nil {
		return err
	}
	showTerms(a.stderr, start, others, written, first)
	switch asks := isTerminal(a.stdin) && isTerminal(a.stderr); {
	case f.yes && len(written) == 0:
	case asks && !confirm(a.stdin, a.stderr):
		return errors.New("nothing was started; to change the Mission, save it with --draft, edit it and give it with --mission")
	case !asks && len(written) > 0:
		return errors.New("--yes does not approve what an agent may have written; review it on a terminal, undo it, or give a Mission with --mission")
	case !asks:
		return errors.New("there is no terminal to ask on; add --yes to approve this")
	}
	return approvals.Approve(fresh)
}

func showTerms(w io.Writer, start agent.Start, others, written []agent.Term, first bool) {
	list := func(terms []agent.Term) {
		for _, line := range agent.Sentences(terms) {
			fmt.Fprintf(w, "  - %s\n", line)
		}
	}
	if first {
		fmt.Fprintf(w, "%s may do this on the network, and nothing else:\n", start.Preset.Description)
		list(others)
	} else if len(others) > 0 {
		fmt.Fprintf(w, "Beside what you have approved for this project, %s may now:\n", start.Preset.Description)
		list(others)
	}
	if len(written) > 0 {
		fmt.Fprintln(w, "This comes from a change that was made during an earlier run, so an agent may have chosen it:")
		list(written)
	}
	if first {
		fmt.Fprintln(w, "It can read and change your files, and what it sends to those places can hold anything that it has read.")
	}
}

// confirm takes anything but a yes for a no.
func confirm(in io.Reader, out io.Writer) bool {
	fmt.Fprint(out, "Approve, and remember that for this project? [y/N] ")
	answer, _ := bufio.NewReader(in).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// watchProject has what a command writes into the project's lockfiles and origin noted, for
// later drafts. Plain run notes only its times in a project where no agent has been started.
func (a *app) watchProject(ctx context.Context, j job) (end func() error, err error) {
	stateDir, err := a.local.StateDir()
	if err != nil {
		return nil, err
	}
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	runs := agent.OpenRuns(stateDir, workDir)
	if j.approved != nil || agent.OpenApprovals(stateDir, scaffold.ProjectRoot(workDir)).Exist() {
		return runs.Watch(ctx)
	}
	return runs.NoteTimes()
}

// inProject reports a path in the project, by its name or through links.
func inProject(project, path string) bool {
	target, _ := filepath.EvalSymlinks(path) // "" is in no project
	return holds(project, path) || holds(project, target)
}
