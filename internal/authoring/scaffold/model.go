package scaffold

import (
	"net/url"
	"os"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
)

// Model is the Mission's entry for a model's API.
type Model struct {
	// Profile may be "", for the first provider whose key is set.
	Profile string
	// BaseURL is "" for the provider's own.
	BaseURL  string
	OwnLogin bool
	// Allow is empty for the profile's default operations.
	Allow []string
	// Members are admitted beside those that the profile knows.
	Members []string
}

var modelKeys = []struct{ profile, variable string }{
	{"anthropic", "ANTHROPIC_API_KEY"}, {"openai", "OPENAI_API_KEY"}, {"gemini", "GEMINI_API_KEY"},
}

// Local reports a server on this machine, which needs no key.
func (m Model) Local() bool {
	base, err := url.Parse(m.BaseURL)
	if err != nil {
		return false
	}
	origin, err := mission.ParseOrigin(base.Scheme, base.Host)
	address, _ := origin.Host.Addr()
	return err == nil && (origin.Host == "localhost" || address.IsLoopback())
}

func (m Model) entry() entry {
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
		out.with = append(out.with, input{"base_url", scalar(strings.TrimRight(m.BaseURL, "/"))})
	}
	if m.OwnLogin {
		out.with = append(out.with, input{"login", "own"})
	}
	return out
}
