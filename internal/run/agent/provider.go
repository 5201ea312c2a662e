package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// Choice is what the user said of the model's provider. Either part may be "".
type Choice struct {
	Profile string
	// Login is "key" or "own".
	Login string
}

func (c Choice) matches(p *Provider) bool {
	return (c.Profile == "" || c.Profile == p.Profile) && (c.Login == "" || (c.Login == "own") == p.OwnLogin())
}

func (p *Preset) candidates(c Choice) ([]*Provider, error) {
	matching := slices.DeleteFunc(slices.Clone(p.Providers), func(provider *Provider) bool { return !c.matches(provider) })
	switch {
	case len(matching) > 0:
		return matching, nil
	case c.Login == "own" && c.Profile == "":
		return nil, fmt.Errorf("%s takes API keys only; leave out --login own", p.Description)
	}
	return nil, fmt.Errorf("%s has no such provider for that kind of login; choose from %s", p.Description, profilesOf(p.Providers))
}

func profilesOf(providers []*Provider) string {
	var names []string
	for _, provider := range providers {
		if !slices.Contains(names, provider.Profile) {
			names = append(names, provider.Profile)
		}
	}
	return strings.Join(names, ", ")
}

// Model is the Mission's entry for a model's API.
type Model struct {
	// Profile may be "", for the first provider whose key is set.
	Profile string
	// BaseURL is "" for the provider's own.
	BaseURL  string
	OwnLogin bool
	// Allow is empty for the profile's default operations.
	Allow []string
	// Members are allowed beside those that the profile knows.
	Members []string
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

// ModelToDraft returns the Mission's entry for the first provider that can be used.
// checkKey reports whether the gateway has a profile's key.
func (p *Preset) ModelToDraft(c Choice, checkKey func(profile string) error) (Model, error) {
	c.Login = cmp.Or(c.Login, "key")
	candidates, err := p.candidates(c)
	if err != nil {
		return Model{}, err
	}
	for _, provider := range candidates {
		model := Model{Profile: provider.Profile, OwnLogin: provider.OwnLogin(), BaseURL: strings.TrimRight(os.Getenv(provider.baseURLEnv), "/")}
		if model.BaseURL == provider.defaultBaseURL {
			model.BaseURL = ""
		}
		if model.BaseURL == "" {
			// Another server has the API for inference alone.
			model.Allow = provider.allow
		}
		if model.OwnLogin || model.Local() {
			return model, nil
		}
		missing := checkKey(provider.Profile)
		if missing == nil {
			return model, nil
		}
		err = errors.Join(err, missing)
	}
	needs := "an API key"
	if slices.ContainsFunc(p.Providers, (*Provider).OwnLogin) {
		needs += ", or --login own for a subscription"
	}
	return Model{}, fmt.Errorf("%s needs %s:\n%w", p.Description, needs, err)
}

// ProviderIn returns the first provider that a Mission file has an entry for, and that
// entry's base URL. The file must have compiled. A file alone never hands the agent the user's login.
func (p *Preset) ProviderIn(c Choice, name string, file []byte) (_ *Provider, baseURL string, err error) {
	candidates, err := p.candidates(c)
	if err != nil {
		return nil, "", err
	}
	onlyOwnLogin := false
	for _, provider := range candidates {
		for _, entry := range profileEntries(name, file, provider.Profile) {
			switch {
			case strings.EqualFold(textAt(entry, "with", "login"), "own") != provider.OwnLogin():
			case provider.OwnLogin() && c.Login != "own":
				onlyOwnLogin = true
			default:
				return provider, strings.TrimRight(textAt(entry, "with", "base_url"), "/"), nil
			}
		}
	}
	if onlyOwnLogin {
		return nil, "", fmt.Errorf("%s has login: own, which hands your subscription's login to %s; add --login own if you mean that", name, p.Description)
	}
	remedy := "add one under grants"
	if c.Login == "own" {
		remedy += ", with the input login: own"
	}
	return nil, "", fmt.Errorf("%s has no entry for the model that %s needs (profile: %s); %s", name, p.Description, profilesOf(candidates), remedy)
}

func profileEntries(name string, file []byte, profile string) (entries []yamlfile.Node) {
	root, err := yamlfile.Parse(name, file)
	if err != nil {
		return nil
	}
	if grants, present := root.Field("grants"); present {
		_ = grants.Each(func(entry yamlfile.Node) error { // it fails only if there are none
			if strings.EqualFold(textAt(entry, "profile"), profile) {
				entries = append(entries, entry)
			}
			return nil
		})
	}
	return entries
}

// textAt returns the text under a path of keys, or "".
func textAt(n yamlfile.Node, keys ...string) string {
	n, present := n.At(keys...)
	if !present {
		return ""
	}
	text, _ := n.Text() // anything else counts as left out
	return text
}
