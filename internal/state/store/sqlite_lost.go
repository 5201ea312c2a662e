package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// ErrLost means that the SQLite files which this process has open are no longer those
// that another would find. SQLite would go on with them, where no revocation can reach.
var ErrLost = errors.New("the store is lost")

// restWait is how long the files must be left alone before they are opened anew, so
// that a restore is not caught half done.
const restWait = 500 * time.Millisecond

const (
	databaseFile = iota
	journalFile
	indexFile
)

var fileSuffixes = [...]string{databaseFile: "", journalFile: "-wal", indexFile: "-shm"}

// fileSet has nil for a file that is not there.
type fileSet [len(fileSuffixes)]os.FileInfo

func lookAt(path string) (found fileSet) {
	// The database comes last: it is made first, and so is never missed beside a new journal.
	for i := len(found) - 1; i >= 0; i-- {
		found[i], _ = os.Stat(path + fileSuffixes[i])
	}
	return found
}

func (f fileSet) shares(file int, other fileSet) bool {
	return f[file] != nil && other[file] != nil && os.SameFile(f[file], other[file])
}

// forkedIn reports that another process has begun a second journal for our database.
func (f fileSet) forkedIn(found fileSet) bool {
	foreign := func(file int) bool { return f[file] != nil && found[file] != nil && !f.shares(file, found) }
	return f.shares(databaseFile, found) && (foreign(journalFile) || foreign(indexFile))
}

func (f fileSet) restedSince(earlier fileSet) bool {
	for file := range f {
		if (f[file] != nil || earlier[file] != nil) && !f.shares(file, earlier) {
			return false
		}
	}
	return unchanged(f[databaseFile], earlier[databaseFile])
}

func unchanged(now, before os.FileInfo) bool {
	return before != nil && os.SameFile(now, before) && now.ModTime().Equal(before.ModTime())
}

func lost(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrLost, fmt.Sprintf(format, args...))
}

// inPlace returns the connections, if their files are still the store.
func (s *sqliteFile) inPlace() (*sqlitePools, error) {
	pools, found := s.pools.Load(), lookAt(s.path)
	for file, ours := range pools.files {
		// Once they are closed, a new file may get the number of one of ours.
		if ours != nil && (!pools.files.shares(file, found) || pools.folded.Load()) {
			return nil, lost("%s was removed or replaced; put it back, or restart", s.path+fileSuffixes[file])
		}
	}
	return pools, nil
}

// refuseOrphanJournal keeps a new database from being made where one was moved away.
// SQLite would delete the journal, which has that one's latest changes.
func refuseOrphanJournal(path string) error {
	if found := lookAt(path); found[databaseFile] == nil && found[journalFile] != nil {
		return fmt.Errorf("%s is missing, but its journal is there; put it back, or remove %[2]s-wal and %[2]s-shm to start afresh", path, FileName)
	}
	return nil
}

// Reopen is for a caller that got ErrLost, and has dropped all that it knew of the store.
// It takes up the files that are there now, if they have the given Issuer, and reports
// whether they are a copy. It is to be called again while it fails.
func (s *Store) Reopen(ctx context.Context, issuer string) (replaced bool, err error) {
	file, isLocal := s.engine.(*sqliteFile)
	if !isLocal {
		return false, nil
	}
	file.reopening.Lock()
	defer file.reopening.Unlock()
	if _, err = file.inPlace(); err == nil {
		file.lookedAt, file.lastLook, file.obstacle = time.Time{}, fileSet{}, nil
		return false, nil
	}
	if time.Since(file.lookedAt) >= restWait {
		found, earlier := lookAt(file.path), file.lastLook
		file.lookedAt, file.lastLook, file.obstacle = time.Now(), found, nil
		if found[databaseFile] != nil && found[databaseFile].Size() > 0 && found.restedSince(earlier) {
			replaced = !file.pools.Load().files.shares(databaseFile, found)
			if file.obstacle = file.reopen(ctx, found, issuer); file.obstacle == nil {
				file.lookedAt, file.lastLook = time.Time{}, fileSet{}
				return replaced, nil
			}
		}
	}
	return false, cmp.Or(file.obstacle, err)
}

func (s *sqliteFile) reopen(ctx context.Context, found fileSet, issuer string) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	old := s.pools.Load()
	switch ours := old.files; {
	case old.folded.Load():
	case ours.forkedIn(found):
		return lost("the journal of %s was removed, and another process has begun a new one; restart, and make recent changes again", s.path)
	case ours.shares(databaseFile, found):
		if err := old.fold(); err != nil {
			return lost("the journal of %s was removed, and cannot be saved yet: %v", s.path, err)
		}
	case ours.shares(journalFile, found) || ours.shares(indexFile, found):
		return lost("%s was replaced, but the old journal would damage it; remove %[2]s-wal and %[2]s-shm, or put the old file back", s.path, FileName)
	}
	fresh, err := s.connectIfOurs(ctx, found[databaseFile], issuer)
	if err != nil {
		return err
	}
	s.pools.Store(fresh)
	// SQLite leaves the journal's name alone when it closes a database that has moved.
	_ = old.close()
	return nil
}

// connectIfOurs opens another store only once, so as not to be in it when it is swapped back.
func (s *sqliteFile) connectIfOurs(ctx context.Context, database os.FileInfo, issuer string) (*sqlitePools, error) {
	if !unchanged(database, s.stranger) {
		fresh, err := connect(ctx, s.path)
		if err != nil {
			return nil, lost("%v", err)
		}
		theirs, err := Reader{fresh}.Setting(Issuer)
		if err == nil && theirs == issuer {
			return fresh.pools.Load(), nil
		}
		if err := errors.Join(err, fresh.close()); err != nil {
			return nil, lost("%v", err)
		}
		if left := lookAt(s.path)[databaseFile]; left != nil && os.SameFile(left, database) {
			s.stranger = left
		}
	}
	return nil, lost("%s is another store than the one that this process began with; put that one back, or restart", s.path)
}

// fold saves a journal that has lost its name into the database, and lets go of both.
func (p *sqlitePools) fold() error {
	var busy, pages, moved int
	release := nostop.Delay()
	err := Reader{sqliteConn{p.writer}}.scan("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, &pages, &moved)
	release()
	if err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("another process is reading it")
	}
	p.folded.Store(true)
	return p.close()
}
