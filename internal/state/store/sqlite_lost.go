package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// ErrLost means that the SQLite files which this process has open are no longer those
// that another would find. SQLite would keep using them, and never see a revocation.
var ErrLost = errors.New("the store is lost")

// quietPeriod is how long the files must be left alone before they are opened anew, so
// that a restore is not caught half done.
const quietPeriod = 500 * time.Millisecond

const (
	databaseFile = iota
	journalFile
	indexFile
)

var fileSuffixes = [...]string{databaseFile: "", journalFile: "-wal", indexFile: "-shm"}

// fileSet has nil for a file that is not there.
type fileSet [len(fileSuffixes)]os.FileInfo

func statFiles(path string) (found fileSet) {
	// The database comes last: it is made first, and so is never missed beside a new journal.
	for i := len(found) - 1; i >= 0; i-- {
		found[i], _ = os.Stat(path + fileSuffixes[i])
	}
	return found
}

func (f fileSet) sameFile(file int, other fileSet) bool {
	return f[file] != nil && other[file] != nil && os.SameFile(f[file], other[file])
}

// hasSecondJournal reports that another process has begun a second journal for our database.
func (f fileSet) hasSecondJournal(found fileSet) bool {
	foreign := func(file int) bool { return f[file] != nil && found[file] != nil && !f.sameFile(file, found) }
	return f.sameFile(databaseFile, found) && (foreign(journalFile) || foreign(indexFile))
}

func (f fileSet) unchangedSince(earlier fileSet) bool {
	for file := range f {
		if (f[file] != nil || earlier[file] != nil) && !f.sameFile(file, earlier) {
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

// noteJournal is for after a statement. The journal is there by then, and stays for as long as the connection does.
func (p *sqlitePools) noteJournal() {
	if files := p.files(); files[journalFile] == nil || files[indexFile] == nil {
		if found := statFiles(p.path); files.sameFile(databaseFile, found) {
			p.opened.Store(&found)
		}
	}
}

// currentPools returns the connections, if their files are still the store or it was taken over.
func (s *sqliteFile) currentPools() (*sqlitePools, error) {
	pools := s.pools.Load()
	files, path := pools.files(), resolve(s.path)
	found := statFiles(path)
	for file, ours := range files {
		// Once they are closed, a new file may reuse the inode of one of ours.
		if ours == nil || (path == pools.path && files.sameFile(file, found) && !pools.closed.Load()) {
			continue
		}
		if followed, err := s.follow(pools); followed {
			return s.currentPools()
		} else if err != nil {
			return nil, lost("%v", err)
		}
		return nil, lost("%s was removed or replaced; put it back, or restart", s.path+fileSuffixes[file])
	}
	return pools, nil
}

// requireCurrent returns errOvertaken if the store has been taken over since pools were its connections.
func (s *sqliteFile) requireCurrent(pools *sqlitePools) error {
	current, err := s.currentPools()
	if err == nil && current.path != pools.path {
		return errOvertaken
	}
	return err
}

// refuseOrphanJournal keeps a new database from being made where one was moved away.
// SQLite would delete the journal, which has that one's latest changes.
func refuseOrphanJournal(path string) error {
	if found := statFiles(path); found[databaseFile] == nil && found[journalFile] != nil {
		return fmt.Errorf("%s is missing, but its journal is there; put it back, or remove %[2]s-wal and %[2]s-shm to start afresh", path, FileName)
	}
	if _, err := os.Lstat(path); err != nil {
		entries, _ := os.ReadDir(filepath.Dir(path)) // there may be no directory yet
		for _, entry := range entries {
			if _, isCopy := lineageOf(entry.Name()); isCopy && strings.Count(entry.Name(), "-") == 2 && entry.Type().IsRegular() {
				return fmt.Errorf("%s is missing, but the database that it linked to is there; run `ln -s %s %s` beside it", path, entry.Name(), FileName)
			}
		}
	}
	return nil
}

// Reopen is for a caller that got ErrLost, and has dropped all that it knew of the store.
// It opens the files that are there now, if they have the given Issuer, and reports
// whether they are a copy. It is to be called again while it fails.
func (s *Store) Reopen(ctx context.Context, issuer string) (replaced bool, err error) {
	file, isLocal := s.engine.(*sqliteFile)
	if !isLocal {
		return false, nil
	}
	file.reopening.Lock()
	defer file.reopening.Unlock()
	if _, err = file.currentPools(); err == nil {
		file.checkedAt, file.lastSeen, file.reopenErr = time.Time{}, fileSet{}, nil
		return false, nil
	}
	if time.Since(file.checkedAt) >= quietPeriod {
		found, earlier := statFiles(resolve(file.path)), file.lastSeen
		file.checkedAt, file.lastSeen, file.reopenErr = time.Now(), found, nil
		if found[databaseFile] != nil && found[databaseFile].Size() > 0 && found.unchangedSince(earlier) {
			replaced = !file.pools.Load().files().sameFile(databaseFile, found)
			if file.reopenErr = file.reopen(ctx, found, issuer); file.reopenErr == nil {
				file.checkedAt, file.lastSeen = time.Time{}, fileSet{}
				return replaced, nil
			}
		}
	}
	return false, cmp.Or(file.reopenErr, err)
}

func (s *sqliteFile) reopen(ctx context.Context, found fileSet, issuer string) error {
	if err := s.writeQueue.take(ctx); err != nil {
		return err
	}
	defer s.writeQueue.release()
	old := s.pools.Load()
	switch ours := old.files(); {
	case old.closed.Load():
	case ours.hasSecondJournal(found):
		return lost("the journal of %s was removed, and another process has begun a new one; restart, and make recent changes again", s.path)
	case ours.sameFile(databaseFile, found):
		if err := old.checkpointAndClose(); err != nil {
			return lost("the journal of %s was removed, and cannot be saved yet: %v", s.path, err)
		}
	case ours.sameFile(journalFile, found) || ours.sameFile(indexFile, found):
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

// connectIfOurs connects if the database has our issuer. It remembers one that does not,
// so as not to have it open at the moment when ours is put back.
func (s *sqliteFile) connectIfOurs(ctx context.Context, database os.FileInfo, issuer string) (*sqlitePools, error) {
	if !unchanged(database, s.otherStore) {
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
		if left := statFiles(resolve(s.path))[databaseFile]; left != nil && os.SameFile(left, database) {
			s.otherStore = left
		}
	}
	return nil, lost("%s is another store than the one that this process began with; put that one back, or restart", s.path)
}

// checkpointAndClose saves a deleted but still open journal into the database, and closes both.
func (p *sqlitePools) checkpointAndClose() error {
	var busy, pages, moved int
	defer nostop.Delay()()
	err := Reader{sqliteConn{p.writer}}.scan("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, &pages, &moved)
	if err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("another process is reading it")
	}
	p.closed.Store(true)
	return p.close()
}
