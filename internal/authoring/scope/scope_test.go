package scope

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

func TestAFleetsStoreIsNamedWithoutItsPassword(t *testing.T) {
	loaded, err := config.Parse("", []byte("store: postgres://pep:hunter2@db.test/pep?sslmode=require\nkeys_dir: "+t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	statement := New(loaded, t.TempDir(), nil)
	var printed strings.Builder
	statement.Print(&printed)
	encoded, err := json.Marshal(statement)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{printed.String(), string(encoded)} {
		if !strings.Contains(text, "postgres://pep@db.test/pep") || strings.Contains(text, "hunter2") {
			t.Errorf("got %s", text)
		}
	}
}
