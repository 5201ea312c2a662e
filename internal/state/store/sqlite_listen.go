package store

import (
	"context"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// changedName is an empty file that is touched after each change that gateways must hear of.
	changedName = "state.changed"
	// sqlitePoll finds a change whose maker was frozen or killed before it could tell of it.
	sqlitePoll = time.Second
)

func (*sqliteFile) notify(Tx) error             { return nil }
func (*sqliteFile) pollInterval() time.Duration { return sqlitePoll }

func (s *sqliteFile) notifyCommitted() {
	_ = os.Chtimes(s.beside(changedName), time.Now(), time.Now()) // the next poll makes up for a failure
}

// listen leaves all to the polls where the file cannot be watched.
func (s *sqliteFile) listen(ctx context.Context, wake func()) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	defer watcher.Close()
	if os.WriteFile(s.beside(changedName), nil, 0o600) != nil || watcher.Add(s.beside(changedName)) != nil {
		return
	}
	for {
		wake()
		select {
		case <-watcher.Events:
		case <-watcher.Errors: //nolint:errcheck // events may have been lost, and the wake makes up for them
		case <-ctx.Done():
			return
		}
	}
}
