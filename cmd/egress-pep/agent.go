package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

type agentFlags struct {
	runFlags
	draft           scaffold.Options
	choice          agent.Choice
	yes, printDraft bool
}

func (a *app) agentCommand() *cobra.Command {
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
			exit, err := a.runAgent(command.Context(), &f, args[0], args[1:])
			if err == nil {
				exit.Mirror()
			}
			return err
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
	flags.StringArrayVar(&f.draft.Model.Members, "allow-member", nil, "admit a new `member` of the model's API, as the Mission's allow_members does")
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
		if f.missionFile != "" && command.Flags().Changed(name) {
			return usagef("--%s is for a drafted Mission; leave it out, and edit the file that --mission names", name)
		}
	}
	return f.draft.Check()
}

func (a *app) runAgent(ctx context.Context, f *agentFlags, name string, args []string) (exit sandbox.Exit, err error) {
	start := agent.Start{Args: args, OnTerminal: isTerminal(a.stdin) && isTerminal(a.stdout), Note: func(text string) { a.notef("%s", safetext.Message(text)) }}
	if start.Dir, err = os.Getwd(); err != nil {
		return exit, err
	}
	start.Project = scaffold.ProjectRoot(start.Dir)
	presets, err := a.loadPresets(start.Project)
	if err != nil {
		return exit, err
	}
	if start.Preset, err = presets.Find(name); err != nil {
		return exit, err
	}
	if f.printDraft {
		return exit, a.printAgentDraft(ctx, f, start)
	}
	if err := start.Preset.CheckInstalled(); err != nil {
		return exit, err
	}
	file, err := a.agentMission(ctx, f, &start)
	if err != nil {
		return exit, err
	}
	if start.Briefing = agent.Briefing(file.Spec); f.draft.Issue != 0 {
		if issue := agent.GitHubInput(file.FileName, file.File, "issue"); issue != "" && issue != fmt.Sprint(f.draft.Issue) {
			return exit, usagef("--issue is %d, but %s is for issue %s; change one of them", f.draft.Issue, f.missionFile, issue)
		}
		start.Prompt = agent.IssuePrompt(f.draft.Issue, agent.GitHubInput(file.FileName, file.File, "branch"))
	}
	launch, err := presets.Prepare(start)
	if err != nil {
		return exit, err
	}
	exit, err = a.run(ctx, &f.runFlags, job{
		proposal: file, argv: launch.Command, layout: launch.Layout, login: launch.Pins, namesAddr: sandbox.UnreservedAddr,
		placeholders: keyVariables(start.Provider, file.Spec), approved: file.Spec, drafted: f.missionFile == "",
		quiet: func(v permits.Verdict) bool { return start.Preset.Quiet(v.Destination, v.Path) },
	})
	return exit, errors.Join(err, launch.Close())
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (a *app) loadPresets(project string) (agent.Presets, error) {
	loaded, err := a.local.Config()
	if err != nil {
		return nil, err
	}
	if inProject(project, loaded.AgentsDir) {
		return nil, usagef("agents_dir is inside the project, where a commit could change a preset; move it out")
	}
	return agent.LoadPresets(loaded.AgentsDir)
}

// keyVariables lists where the agent and gh look for a key, wherever the gateway has it from.
func keyVariables(provider *agent.Provider, spec *mission.Spec) (names []string) {
	if provider.KeyEnv != "" {
		names = append(names, provider.KeyEnv)
	}
	if slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Details().Repository != "" && g.Credential != "" }) {
		names = append(names, "GH_TOKEN", "GH_ENTERPRISE_TOKEN")
	}
	return names
}
