package test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// /dev/stdout is a link, and /dev/null a device. Root could replace either.
func TestACertificateReplacesOnlyAPlainFile(t *testing.T) {
	w := newWorld(t)
	must(t, syscall.Mkfifo(filepath.Join(w.dir, "pipe"), 0o666))
	must(t, os.Symlink(w.write("dir/old.pem", "old"), filepath.Join(w.dir, "link")))
	file := w.write("mission.yaml", "goal: Wait")
	for _, name := range []string{"pipe", "link", "dir"} {
		w.expect(2, words("ca -o", name), name, "not a plain file")
		w.expect(2, words("mission create --ca-bundle", name, file), name, "not a plain file")
		info, err := os.Lstat(filepath.Join(w.dir, name))
		must(t, err)
		equal(t, name+" was replaced", info.Mode().IsRegular(), false)
	}
	equal(t, "Missions", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), 0)
	w.cli("ca", "-o", "dir/old.pem")
	equal(t, "the file", w.read("dir/old.pem"), w.cli("ca"))
}
