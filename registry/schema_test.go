package registry

import (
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

	"github.com/egress-pep/egress-pep/configs"
)

func schemaText(t *testing.T) []byte {
	t.Helper()
	text, err := fs.ReadFile(configs.Files(), "schema/profile.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTheSchemaListsTheReadersKeys(t *testing.T) {
	var schema struct {
		Definitions map[string]struct{ Properties map[string]json.RawMessage }
	}
	if err := json.Unmarshal(schemaText(t), &schema); err != nil {
		t.Fatal(err)
	}
	const key = "no_such_key_anywhere: 1"
	inGrant := func(keys string) string { return version2("", "", "{"+keys+"}") }
	for name, probe := range map[string]string{
		"version1": key, "input1": "with: {a: {" + key + "}}", "operation1": "operations: {a: {" + key + "}}",
		"version2": version2("", key, ""), "input": version2("a: {"+key+"}", "", ""), "operation": version2("", "", "") + "\n    " + key,
		"grant": inGrant(key), "rule": inGrant("params: {a: {" + key + "}}"), "wire": inGrant("wire: {" + key + "}"),
		"lookup": inGrant("wire: {ids: {a: {" + key + "}}}"), "answer": inGrant("answer: {" + key + "}"),
		"refusal": inGrant("refusals: {" + key + "}"), "new_members": inGrant("new_members: {" + key + "}"),
	} {
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(schema.Definitions[name].Properties)), func(key string) bool {
			return slices.Contains([]string{"if", "then", "else", "for", "do"}, key)
		})
		if _, err := read(probe); err == nil || !strings.HasSuffix(err.Error(), "use one of: "+strings.Join(keys, ", ")) {
			t.Errorf("the schema's %s has %v, and the reader says: %v", name, keys, err)
		}
	}
}

func TestTheSchemaKnowsBothVersions(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(schemaText(t))))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("schema.json", document)
	}
	if err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	valid := map[string]bool{
		version2("", "", "{if: a, then: {url: a}}"): true, version2("", "", "{if: a, then: {urls: a}}"): false,
		version1("- url: a"): true, "version: 2\n" + version1("- url: a"): false,
		strings.TrimPrefix(version2("", "", "{url: a}"), "version: 2"): false,
	}
	files, _ := filepath.Glob("testdata/*/*.yaml") // the pattern is valid
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		valid[string(text)] = true
	}
	for text, want := range valid {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(value); (err == nil) != want {
			t.Errorf("got %v for\n%.300s", err, text)
		}
	}
}
