package scaffold

import (
	"os"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/run/agent"
)

var modelKeys = []struct{ profile, variable string }{
	{"anthropic", "ANTHROPIC_API_KEY"}, {"openai", "OPENAI_API_KEY"}, {"gemini", "GEMINI_API_KEY"},
}

func modelEntry(m agent.Model) entry {
	for _, key := range modelKeys {
		if m.Profile == "" && os.Getenv(key.variable) != "" {
			m.Profile = key.profile
		}
	}
	if m.Profile == "" {
		return entry{profile: "anthropic", gaps: []string{"choose anthropic, openai or gemini, and set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY"}}
	}
	out := entry{profile: m.Profile, withoutCredential: m.Local(), members: m.Members}
	if len(m.Allow) > 0 {
		out.allow = list(m.Allow)
	}
	if m.BaseURL != "" {
		out.with = append(out.with, input{"base_url", yamlfile.Inline(strings.TrimRight(m.BaseURL, "/"))})
	}
	if m.OwnLogin {
		out.with = append(out.with, input{"login", "own"})
	}
	return out
}
