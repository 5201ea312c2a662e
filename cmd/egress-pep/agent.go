package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/permits"
)

type agentFlags struct {
	runFlags
	draft                        scaffold.Options
	choice                       agent.Choice
	yes, printDraft, keepPrompts bool
}

func agentCommand(a *app) *cobra.Command {
	var f agentFlags
	command := &cobra.Command{
		Use:   "agent NAME [--issue N] [--mission FILE] [--yes] [--login key|own] [-- ARG...]",
		Short: "Run Claude Code, Codex, Gemini CLI or opencode in this project",
		Long: `Run a coding agent in a sandbox, under a Mission. NAME is claude, codex, gemini, opencode or a preset of your own.
Without --mission, the Mission is drafted from this project, and you are asked about what you have not yet approved here.
Each ARG goes to the agent. The exit status is the agent's, or 125 if egress-pep itself fails.`,
		Example: `  egress-pep agent claude --issue 42
  egress-pep agent codex --login own --yes -- exec "Add a test for the parser"`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.check(command, args); err != nil {
				return err
			}
			return f.run(command.Context(), a, args[0], args[1:])
		},
	}
	flags := command.Flags()
	f.register(flags)
	flags.Func("issue", "the `number` of the issue to fix", func(text string) error {
		number, err := strconv.ParseUint(strings.TrimPrefix(text, "#"), 10, 32)
		if f.draft.Issue = uint(number); err != nil || number == 0 {
			return errors.New("give the number in the issue's URL, such as 42")
		}
		return nil
	})
	flags.BoolVarP(&f.yes, "yes", "y", false, "approve the drafted Mission without being asked")
	flags.StringVar(&f.choice.Login, "login", "", "`key` keeps your API key from the agent (default); own lets it use its subscription login")
	flags.StringVar(&f.choice.Profile, "provider", "", "the model's `profile`, for an agent that has several (default: the first whose key is set)")
	flags.StringVar(&f.draft.Branch, "branch", "", "the `name` of the branch to push (default agent/fix-ISSUE, or agent/work)")
	flags.StringArrayVar(&f.draft.Model.Members, "allow-member", nil, "allow a new `member` of the model's API, as the Mission's allow_members does")
	flags.BoolVar(&f.keepPrompts, "keep-prompts", false, "leave the agent's own permission prompts on, although it works in a copy")
	flags.BoolVar(&f.printDraft, "draft", false, "print the drafted Mission, to edit it for --mission, and run nothing")
	return command
}

func (f *agentFlags) check(command *cobra.Command, args []string) error {
	own := args
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		own = args[:dash]
	}
	if len(own) != 1 {
		return usagef("name one agent, and put its own arguments after --, as in: egress-pep agent claude -- --model opus")
	}
	if !slices.Contains([]string{"", "key", "own"}, f.choice.Login) {
		return usagef("--login %s is not a kind of login; use key or own", safetext.Quote(f.choice.Login))
	}
	for _, name := range []string{"branch", "allow-member", "draft"} {
		if f.MissionFile != "" && command.Flags().Changed(name) {
			return usagef("--%s is for a drafted Mission; leave it out, and edit the file that --mission names", name)
		}
	}
	return f.draft.Check()
}

func (f *agentFlags) run(ctx context.Context, a *app, name string, args []string) error {
	r := f.runner(a)
	start, err := r.FindAgent(name, args)
	if err == nil && !f.printDraft && f.Image == "" {
		err = start.Preset.CheckInstalled()
	}
	if err != nil {
		return err
	}
	var draft scaffold.Draft
	var proposal permits.Proposal
	if f.MissionFile != "" {
		proposal, err = readProposal(a, f.MissionFile)
	} else {
		f.draft.Dir = start.Dir
		draft, err = scaffold.ForAgent(ctx, f.draft, start.Preset, f.choice, a.local.Loaded(), start.OnTerminal)
		proposal = permits.Proposal{FileName: "the drafted Mission", File: []byte(draft.Text), Dir: start.Dir, Approver: actor()}
	}
	if err != nil {
		return err
	}
	if f.printDraft {
		if proposal, err = r.Extend(proposal); err != nil {
			return err
		}
		draft.Text = string(proposal.File)
		return deliverDraft(&a.output, draft, "-")
	}
	for _, line := range draft.Skipped {
		a.notef("skipped %s", line)
	}
	if len(draft.Incomplete) > 0 {
		a.notef("left out of the Mission: %s; --draft shows what is missing", strings.Join(draft.Incomplete, ", "))
	}
	start.Choice, start.Issue, start.Yes, start.Env, start.Origin = f.choice, f.draft.Issue, f.yes, draft.Env, draft.Origin
	start.KeepPrompts = f.keepPrompts
	result, err := r.RunAgent(ctx, start, proposal)
	if err == nil {
		f.conclude(ctx, a, result, f.MissionFile == "")
	}
	return err
}
