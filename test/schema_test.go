package test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

// schemaUnderTest is a schema as the binary prints it, beside the parser that it describes.
type schemaUnderTest struct {
	w        *world
	kind     string
	document any
	compiled *jsonschema.Schema
}

func schemaOf(w *world, kind string) schemaUnderTest {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(w.cli("schema", kind)))
	must(w.t, err)
	compiler := jsonschema.NewCompiler()
	must(w.t, compiler.AddResource("schema.json", document))
	compiled, err := compiler.Compile("schema.json")
	must(w.t, err)
	w.write("profiles/tickets.yaml", `version: 1
description: Tickets
with:
  ids: {description: Which ones, list: true}
default_allow: [read]
operations:
  read: {description: Read, effect: read, legs: [], grants: "- url: https://api.test/tickets"}
  call: {description: Call, effect: write, legs: [], params_under: arguments, grants: "- {url: 'https://api.test/call', methods: POST, params: {id: 1}}"}
`)
	w.configure("profiles_dir", "profiles")
	return schemaUnderTest{w, kind, document, compiled}
}

func (s schemaUnderTest) validate(text string) error {
	var value any
	must(s.w.t, yaml.Unmarshal([]byte(text), &value))
	encoded, err := json.Marshal(value)
	must(s.w.t, err)
	value, err = jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	must(s.w.t, err)
	return s.compiled.Validate(value)
}

// load has the product read the text. Status 2 is a bad file.
func (s schemaUnderTest) load(text string) outcome {
	if s.kind == "config" {
		return s.w.try("registry", "list", "--config", s.w.write("sample.yaml", text))
	}
	return s.w.try("mission", "check", s.w.write("sample.yaml", text))
}

func TestSchemasAcceptEverySample(t *testing.T) {
	w := newWorld(t)
	missions, configs, profiles := schemaOf(w, "mission"), schemaOf(w, "config"), schemaOf(w, "profile")
	checked := 0
	check := func(where, name, text string) {
		schema := missions
		switch {
		case filepath.Base(name) == "gateway.yaml":
			schema = configs
		case strings.Contains(name, "profiles/"):
			schema = profiles
		case name == "cases.yaml", name == "templates/support.yaml", strings.Contains(name, "capabilities/"), strings.Contains(name, "agents/"):
			return
		}
		if err := schema.validate(text); err != nil {
			t.Errorf("%s: %v\n%s", where, err, text)
		}
		checked++
	}
	must(t, filepath.WalkDir("../configs", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ".yaml" {
			var content []byte
			content, err = os.ReadFile(path)
			check(path, path, string(content))
		}
		return err
	}))
	for page, text := range manualPages(t) {
		for _, sample := range yamlSample.FindAllStringSubmatch(text, -1) {
			check(page, sample[1], sample[2])
		}
	}
	equal(t, "samples were found", checked > 5, true)
	w.expect(2, words("schema missions"), `did you mean "mission"`)
}

func TestSchemasAgreeWithTheParsers(t *testing.T) {
	w := newWorld(t)
	const url = `url: "https://api.test/a"`
	for kind, files := range map[string]struct{ good, bad []string }{
		"mission": {[]string{
			"{version: 2, grants: [{url: 'https://a.test', egress_bytes: 1KB, headers: [X-A, X-B: {one_of: [b]}], params: {a: {one_of: [a], in: [query, body]}}}]}",
			"{version: 1, goal: 42, expires_in: 1H 30 min, tools: fs.read, accept_trifecta: yes, on_taint: DENY, grants: null}",
			"{budget: {writes: '3', egress_bytes: 1.5 mib}, delegation: {}}",
			"budget:",
			"grants: {" + url + ", methods: post, legs: Private_Data, params: Any}",
			"grants: [{" + url + ", methods: [get, WebSocket], legs: [], params: {}}]",
			"grants: [&a {" + url + "}, {<<: *a, max_calls: 0}]",
			"grants: {" + url + ", params: {a: null, b: {one_of: x}, c: {min: -1.5, max: '9'}, d: {content: true}, d.e: {absent: true}}}",
			"grants: {url: 'tcp://api.test:5432'}",
			"grants: {profile: tickets, name: t, credential: '', with: {ids: [1, b]}, allow: read}",
			"grants: [{profile: tickets, allow: [{read: null}, {call: {max_calls: 3, approval: always, effect: read, params: {a: b}}}]}]",
		}, []string{
			"", "version: 3", "expires_in: 90", "on_violation: ask", "accept_trifecta: maybe", "budget: {writes: -1}", "budget: {egress_bytes: 5 MiBs}",
			"delegation:", "grants: [https://api.test]", "grants: {methods: GET}", "grants: {url: api.test}", "grants: {url: 'https://api.test/?a'}",
			"grants: {" + url + ", methods: TRACE}", "grants: {" + url + ", params: all}", "grants: {" + url + ", params: {a: [b]}}",
			"grants: {" + url + ", params: {a: {}}}", "grants: {" + url + ", allow: read}", "grants: {" + url + ", token_budget: 1}",
			"grants: {profile: tickets, " + url + "}", "grants: {profile: tickets, allow: {read: {approval: never}}}",
		}},
		"config": {[]string{
			"", "{listen: null, credentials: null, profiles_dir: profiles, store: '', approvals: {notify: [echo, 1]}}",
			"limits: {connections: '20000', log_bytes_per_hour: 1TiB, disk_reserve_bytes: 0, body_wait: 5m}",
			"{upstream: {allow_private: 10.0.0.0/8}, security: {lethal_trifecta_enforcement: Off}}",
			"credentials: {a: {hosts: a.test, env: [A, B]}, b: {type: BASIC, hosts: [a.test], username: u, command: cat x, refresh: 1m}}",
			"credentials: {a: {type: dpop, hosts: a.test, token_url: 'https://a.test/t', client_id: 7, refresh_token: {env: A}}}",
		}, []string{
			"missions: [{file: a.yaml}]", "store: mysql://db.test", "decision_point:", "lease: 2", "limits: {requests: 0}", "limits: {spool_bytes: lots}", "listen: {proxy: 3128}", "credentials: {a: {env: A}}",
			"credentials: {a: {hosts: a.test, env: $A}}", "credentials: {a: {hosts: a.test, env: A, username: u}}",
			"credentials: {a: {hosts: a.test, env: A, type: digest}}", "credentials: {a: {hosts: a.test, env: A, format: Bearer}}",
			"credentials: {a: {hosts: a.test, env: A, type: github_app}}",
		}},
	} {
		schema := schemaOf(w, kind)
		for _, text := range slices.Concat(files.good, files.bad) {
			good, out, err := slices.Contains(files.good, text), schema.load(text), schema.validate(text)
			if good != (out.status != 2) || good != (err == nil) {
				t.Errorf("%s %q should be good: %t\nthe product: %.300s\nthe schema: %v", kind, text, good, out, err)
			}
		}
	}
}

// schemaMappings finds each mapping that takes no unknown key, by the name that it is
// under, and returns its keys.
func schemaMappings(name string, value any, found map[string][]string) {
	members, _ := value.(map[string]any)
	if properties, listed := members["properties"].(map[string]any); listed && members["additionalProperties"] == false {
		found[name] = slices.Sorted(maps.Keys(properties))
	}
	for key, member := range members {
		schemaMappings(key, member, found)
	}
}

func TestSchemasListTheParsersKeys(t *testing.T) {
	w := newWorld(t)
	// Each probe has ? where a key goes.
	probes := map[string]map[string]string{
		"mission": {
			"": "?", "budget": "budget: {?}", "delegation": "delegation: {?}", "grant": "grants: {?}", "rule": "grants: {params: {a: {?}}}",
			"profile": "grants: {profile: tickets, ?}", "operation": "grants: {profile: tickets, allow: {call: {?}}}",
			"files": "files: {?}", "reads": "grants: {profile: tickets, egress_bytes: {?}}",
		},
		"config": {"": "?", "proxy": "upstream: {proxy: {?}}", "declared": "missions: {?}", "password": "store: {password: {?}}", "source": "credentials: {a: {type: oauth2, refresh_token: {?}}}"},
	}
	for _, section := range words("listen admin dns store ca upstream decision_point approvals limits security retention") {
		probes["config"][section] = section + ": {?}"
	}
	for _, kind := range words("bearer basic oauth2 dpop mtls github_app aws_sigv4") {
		probes["config"][kind] = "credentials: {a: {type: " + kind + ", ?}}"
	}
	for kind, probes := range probes {
		schema, mappings := schemaOf(w, kind), map[string][]string{}
		schemaMappings("", schema.document, mappings)
		equal(t, kind+"'s mappings", strings.Join(slices.Sorted(maps.Keys(mappings)), " "), strings.Join(slices.Sorted(maps.Keys(probes)), " "))
		for name, probe := range probes {
			probe = strings.Replace(probe, "?", "no_such_key_anywhere: 1", 1)
			_, listed, _ := strings.Cut(schema.load(probe).stderr, "unknown key; use one of: ")
			equal(t, "the keys of "+probe, strings.Join(mappings[name], ", "), strings.TrimSpace(listed))
			if err := schema.validate(probe); err == nil || !strings.Contains(err.Error(), "no_such_key_anywhere") {
				t.Errorf("the schema does not flag the key in %s: %v", probe, err)
			}
		}
	}
}
