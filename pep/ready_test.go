package pep_test

import (
	"os"
	"testing"
)

func TestAGatewayWhoseKeysAreGoneIsNotReady(t *testing.T) {
	w := newWorld(t)
	if !w.gateway.Ready() {
		t.Fatal("not ready with its keys")
	}
	if err := os.Rename(w.path("state/keys"), w.path("moved")); err != nil {
		t.Fatal(err)
	}
	must(0, os.Mkdir(w.path("state/keys"), 0o700))
	if w.gateway.Ready() {
		t.Error("ready without its keys")
	}
	must(0, os.Remove(w.path("state/keys")))
	if err := os.Rename(w.path("moved"), w.path("state/keys")); err != nil {
		t.Fatal(err)
	}
	if !w.gateway.Ready() {
		t.Error("not ready with its keys back")
	}
}
