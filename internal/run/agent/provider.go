package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/authoring/scaffold"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// Choice is what the user said of the model's provider. Either part may be "".
type Choice struct {
	Profile string
	// Login is "key" or "own".
	Login string
}

func (c Choice) admits(p *Provider) bool {
	return (c.Profile == "" || c.Profile == p.Profile) && (c.Login == "" || (c.Login == "own") == p.OwnLogin())
}

func (p *Preset) candidates(c Choice) ([]*Provider, error) {
	admitted := slices.DeleteFunc(slices.Clone(p.Providers), func(provider *Provider) bool { return !c.admits(provider) })
	switch {
	case len(admitted) > 0:
		return admitted, nil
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

// ModelToDraft returns the Mission's entry for the first provider that can be used.
// checkKey reports whether the gateway has a profile's key.
func (p *Preset) ModelToDraft(c Choice, checkKey func(profile string) error) (scaffold.Model, error) {
	c.Login = cmp.Or(c.Login, "key")
	candidates, err := p.candidates(c)
	if err != nil {
		return scaffold.Model{}, err
	}
	for _, provider := range candidates {
		model := scaffold.Model{Profile: provider.Profile, OwnLogin: provider.OwnLogin(), BaseURL: strings.TrimRight(os.Getenv(provider.baseURLEnv), "/")}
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
	return scaffold.Model{}, fmt.Errorf("%s needs %s:\n%w", p.Description, needs, err)
}

// ProviderIn returns the first provider that a Mission file has an entry for, and that
// entry's base URL. The file must have compiled.
func (p *Preset) ProviderIn(c Choice, name string, file []byte) (_ *Provider, baseURL string, err error) {
	candidates, err := p.candidates(c)
	if err != nil {
		return nil, "", err
	}
	for _, provider := range candidates {
		for _, entry := range profileEntries(name, file, provider.Profile) {
			if strings.EqualFold(textAt(entry, "with", "login"), "own") == provider.OwnLogin() {
				return provider, strings.TrimRight(textAt(entry, "with", "base_url"), "/"), nil
			}
		}
	}
	remedy := "add one under grants"
	if c.Login == "own" {
		remedy += ", with the input login: own"
	}
	return nil, "", fmt.Errorf("%s has no entry for the model that %s needs (profile: %s); %s", name, p.Description, profilesOf(candidates), remedy)
}

// GitHubInput returns an input of a Mission file's first github entry, or "".
func GitHubInput(name string, file []byte, input string) string {
	if entries := profileEntries(name, file, "github"); len(entries) > 0 {
		return textAt(entries[0], "with", input)
	}
	return ""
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
