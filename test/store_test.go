package test

import (
	"database/sql"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"
)

// openStore reaches behind the product, to bring about faults and the passing of time.
func (w *world) openStore() *sql.DB {
	w.t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(w.stateDir, "state.db")+"?_txlock=immediate&_pragma=busy_timeout(30000)")
	must(w.t, err)
	w.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (w *world) editStore(statement string) {
	w.t.Helper()
	db := w.openStore()
	_, err := db.Exec(statement)
	must(w.t, err)
	must(w.t, db.Close())
}

// blockRenewals puts a file where gateways keep their leases, until unblock is called.
func (w *world) blockRenewals() (unblock func()) {
	path := w.inState("gateways")
	// A gateway makes the folder again if it finds it gone.
	eventually(w.t, "the folder is replaced", func() bool { return os.RemoveAll(path) == nil && os.WriteFile(path, nil, 0o600) == nil })
	return func() { must(w.t, os.Remove(path)) }
}
