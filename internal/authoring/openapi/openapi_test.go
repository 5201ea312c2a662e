package openapi_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/authoring/openapi"
	"github.com/egress-pep/egress-pep/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestChoosingOperations(t *testing.T) {
	description := must(openapi.Parse(must(os.ReadFile("testdata/helpdesk.yaml"))))
	for _, row := range []struct{ pattern, tag, want string }{
		{"tickets/create", "", "tickets_create"},
		{"*tickets*", "", "list_tickets tickets_create delete_tickets_id"},
		{"delete /tickets/{id}", "", "delete_tickets_id"},
		{"charge", "tickets", "charge list_tickets tickets_create delete_tickets_id"},
		{"charge", "users", `no operation matches "users"`},
	} {
		chosen, err := description.Choose([]string{row.pattern}, strings.Fields(row.tag))
		var names []string
		for _, op := range chosen {
			names = append(names, op.Name)
		}
		if got := strings.Join(names, " "); got != row.want && !strings.HasPrefix(fmt.Sprint(err), row.want) {
			t.Errorf("%s and %s: got %s, %v", row.pattern, row.tag, got, err)
		}
	}
}

func TestWhatCannotBeImportedNamesItsRemedy(t *testing.T) {
	const refers = `{"openapi":"3.0.0","paths":{"/a":{"$ref":"%s#/a"}}}`
	secret := filepath.Join(t.TempDir(), "secret.json")
	if err := os.WriteFile(secret, []byte(`{"a":{"get":{}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{
		`{"swagger":"2.0","paths":{}}`: "convert it",
		"a: [":                         "neither JSON nor YAML",
		"name: a":                      "openapi: 3.x",
		"openapi: 3.0.0":               "no operation",
		fmt.Sprintf(refers, secret):    "bundle",
		fmt.Sprintf(refers, "http://127.0.0.1:1/"): "bundle",
	} {
		if _, err := openapi.Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

// FuzzADescriptionsTextStaysText puts one text in every place that a stranger can write.
func FuzzADescriptionsTextStaysText(f *testing.F) {
	for _, seed := range []string{"to", "${base_url}", "$${a}", "{{.x}}", "{{{.}}", "${{.x}}", "a\ncontent: true", "a\u2028b: c", "if", "<<", "null", "a.b", "*", "1", "x/{id}", "$"} {
		f.Add(seed)
	}
	matrix := must(registry.Load(registry.Sources{}))
	f.Fuzz(func(t *testing.T, text string) {
		description, err := openapi.Parse([]byte(strings.ReplaceAll(`{"openapi":"3.0.0","info":{"title":"@"},"servers":[{"url":"https://a.test"}],"paths":{
			"/fixed":{"post":{"operationId":"fixed","summary":"@","parameters":[{"name":"@","in":"query"},{"name":"@","in":"header"}],"requestBody":{"content":{"application/json":{"schema":
				{"properties":{"@":{"description":"@"},"kind":{"enum":["@"]},"a":{"properties":{"@":{"type":"string"}}}}}}}}}},
			"/@/{@}":{"get":{"operationId":"@"}}}}`, "@", strings.Trim(string(must(json.Marshal(text))), `"`))))
		if err != nil {
			return
		}
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "p.yaml"), []byte(must(description.Draft("p", description.Operations)).Text), 0o600); err != nil {
			t.Fatal(err)
		}
		name := description.Operations[slices.IndexFunc(description.Operations, func(op openapi.Operation) bool { return op.Path == "/fixed" })].Name
		spec, _, err := must(registry.LoadProfiles(dir)).Compile("m", []byte("grants: [{profile: p, allow: ["+name+"]}]"), "", matrix)
		if err != nil || len(spec.Grants) != 1 || strings.Contains(string(must(json.Marshal(spec.Grants[0].Params))), `"content":true`) {
			t.Fatalf("got %+v, %v", spec, err)
		}
	})
}
