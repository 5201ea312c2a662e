package scaffold

import (
	"context"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/project"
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
	options.CheckToken = func(origin project.Remote) error {
		pattern, err := mission.ParsePattern("https://" + origin.Host)
		if credential := loaded.Credentials[origin.Profile]; err != nil || credential.Allows(pattern) != nil {
			return fmt.Errorf("there is no token for %s; if that is your %s server, define the credential %s for it in the config", origin.Host, forges[origin.Profile].name, origin.Profile)
		}
		if err := loaded.CheckSecret(ctx, origin.Profile); err != nil {
			return fmt.Errorf("%w (%s)", err, forges[origin.Profile].tokenHint)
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
	if err == nil && draft.NoForge != nil && options.Issue != 0 {
		return draft, fmt.Errorf("--issue needs GitHub or GitLab, but %w", draft.NoForge)
	}
	return draft, err
}
