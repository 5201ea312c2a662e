package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAStoreThatIsMissingBesideItsLogIsReportedOnce(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	options := Options{StateDir: filepath.Join(t.TempDir(), "state"), Existing: true, Logger: zap.New(core)}
	if err := os.MkdirAll(options.auditDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(options.auditDir(), "1.jsonl"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(options.StateDir, "state.db")
	if _, err := Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), "restore "+path) {
		t.Errorf("got %v", err)
	}
	options.Existing = false
	for range 2 {
		db, err := Open(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if logs.FilterField(zap.String("path", path)).Len() != 1 {
		t.Errorf("the warnings are %v", logs.All())
	}
}
