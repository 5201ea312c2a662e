package registry_test

import (
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/registry"
)

func TestWhatAModelProfilesEntryMaySay(t *testing.T) {
	profiles, err := registry.LoadProfiles("")
	if err != nil {
		t.Fatal(err)
	}
	const reaches, ruled = "reach another host", "a rule of its own"
	for entry, want := range map[string]string{
		"anthropic, allow_members: [novel, safeguards, novel, type=aside, type=text]": "",
		"openai, allow_members: [provider, transforms, seed]":                         "",
		"gemini, allow_members: labels":                                               "",

		"anthropic, allow_members: mcp_servers":           reaches,
		"anthropic, allow_members: MCPServers":            reaches,
		"anthropic, allow_members: container":             reaches,
		"anthropic, allow_members: thread":                reaches,
		"anthropic, allow_members: type=container_upload": reaches,
		"anthropic, allow_members: type=server_tool_use":  reaches,
		"openai, allow_members: web_search_options":       reaches,
		"openai, allow_members: plugins":                  reaches,
		"openai, allow_members: previous_response_id":     reaches,
		"openai, allow_members: messages":                 reaches,
		"openai, allow_members: type=item_reference":      reaches,
		"openai, allow_members: type=video_url":           reaches,
		"gemini, allow_members: cachedContent":            reaches,
		"gemini, allow_members: cached_content":           reaches,
		"gemini, allow_members: key":                      reaches,
		"anthropic, allow_members: model":                 ruled,
		"anthropic, allow_members: fallbacks":             ruled,
		"anthropic, allow_members: Tools":                 ruled,
		"gemini, allow_members: tools":                    ruled,
		"gemini, allow_members: type=aside":               "no types",
		"gemini, allow_members: tools.googleSearch":       "top-level",
		"anthropic, allow_members: 'a: b'":                "top-level",

		"anthropic, allow: list_models, allow_members: novel":               "takes new members",
		"npm, with: {registry: 'https://a.test'}, allow_members: novel":     "takes new members",
		"anthropic, with: {base_url: 'https://a.test/v1'}":                  "remove /v1",
		"gemini, with: {base_url: 'https://a.test/v1beta/'}":                "remove /v1beta",
		"openai, with: {base_url: 'https://a.test/v1', host: b.test}":       "keep base_url alone",
		"openai, with: {base_url: 'https://user:password@a.test/v1'}":       "expected form",
		"openai, with: {base_url: 'https://a.test/**'}":                     "expected form",
		"openai, with: {base_url: 'http://[::1]:11434/v1'}, credential: ''": "",
	} {
		_, _, err := profiles.Compile("m.yaml", []byte("grants: [{profile: "+entry+"}]"), "", nil)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
