package scaffold

import (
	"context"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/mission"
)

// ForAgent drafts the Mission of `egress-pep agent`, with only the services whose secrets the config has.
func ForAgent(ctx context.Context, options Options, preset *agent.Preset, choice agent.Choice, loaded *config.Config, onTerminal bool) (Draft, error) {
	model, err := preset.ModelToDraft(choice, func(profile string) error {
		if _, defined := loaded.Credentials[profile]; !defined {
			return nil
		}
		return loaded.CheckSecret(ctx, profile)
	})
	if err != nil {
		return Draft{}, err
	}
	model.Members = options.Model.Members
	options.Model = model
	options.CheckGitHubToken = func(host string) error {
		pattern, err := mission.ParsePattern("https://" + host)
		if credential := loaded.Credentials["github"]; err != nil || credential.Allows(pattern) != nil {
			return fmt.Errorf("there is no token for %s; if that is your GitHub server, define the credential github for it in the config", host)
		}
		if err := loaded.CheckSecret(ctx, "github"); err != nil {
			return fmt.Errorf("%w (`gh auth token` prints yours)", err)
		}
		return nil
	}
	draft, err := Compose(ctx, options)
	// Only run and agent take files, so mission init leaves it out.
	keys := "\nfiles: {workspace: copy}\n"
	if onTerminal {
		keys += "on_ungranted: ask\n"
	}
	draft.Text = strings.Replace(draft.Text, "\ngrants:\n", keys+"grants:\n", 1)
	if err == nil && draft.NoGitHub != nil && options.Issue != 0 {
		return draft, fmt.Errorf("--issue needs GitHub, but %w", draft.NoGitHub)
	}
	return draft, err
}
