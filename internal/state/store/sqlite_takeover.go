package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/stall"
)

// A frozen process cannot be made to give up SQLite's locks. So whoever waits for it takes the
// store over: it copies the database, and makes state.db a symbolic link to the copy. When the
// other thaws, it has only files that nobody reads.
//
// The new link begins as a claim, in a directory of its own, before anything is copied. Every
// writer removes all claims after its commit, and then looks at state.db. If that is unchanged, no
// copy that lacks the commit can ever become the store. If it has changed, the copy tells how many
// commits it took in. Any step may be late by any time, so none of this rests on a clock.
const (
	claimsName = "state.claims"
	// commitsSetting numbers the commits. copiedSetting, with a database's name, has its last one.
	commitsSetting, copiedSetting = "commits", "copied from "
	// revisionGap puts a copy's revisions past any that a gateway read in the original.
	revisionGap = 1 << 20
	// maxJournalBytes is far more than the 4 MB at which SQLite empties the journal, when it can.
	maxJournalBytes = 64 << 20
)

var errOvertaken = errors.New("another process went on first")

// commitID has a commit's number in its high bits, and random ones below. A number alone could be
// given twice: by a writer that was killed with its commit in the journal, and by the next.
type commitID int64

const commitRandomBits = 20

func numberCommit(tx Tx) (id commitID, err error) {
	err = tx.scan(`INSERT INTO settings VALUES ($1, (1 << $2) + $3)
		ON CONFLICT (name) DO UPDATE SET value = (((value >> $2) + 1) << $2) + $3 RETURNING value`,
		[]any{commitsSetting, commitRandomBits, rand.IntN(1 << commitRandomBits)}, &id)
	return id, err
}

// includes reports whether a database whose last commit is last has the given one.
func (last commitID) includes(id commitID) bool {
	return id == last || id>>commitRandomBits < last>>commitRandomBits
}

func (s *sqliteFile) beside(name string) string { return filepath.Join(filepath.Dir(s.path), name) }

func (s *sqliteFile) heartbeat() stall.Heartbeat { return stall.Heartbeat(s.beside(claimsName)) }

// resolve returns the database that path stands for. SQLite names its journal after that.
func resolve(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return path
	}
	if _, isCopy := lineageOf(target); isCopy {
		return filepath.Join(filepath.Dir(path), target)
	}
	if final, err := filepath.EvalSymlinks(path); err == nil {
		return final
	}
	return path
}

// lineageOf reads a copy's name, state.db-LINEAGE-RANDOM. The lineage is the inode of the first
// database, and tells a copy of our own store from one of a store that was put in its place.
func lineageOf(name string) (lineage uint64, isCopy bool) {
	rest, named := strings.CutPrefix(name, FileName+"-")
	digits, _, _ := strings.Cut(rest, "-")
	lineage, err := strconv.ParseUint(digits, 10, 64)
	return lineage, named && err == nil
}

// follow moves on to the copy that has replaced old, and reports whether there is one.
func (s *sqliteFile) follow(old *sqlitePools) (bool, error) {
	current := resolve(s.path)
	if lineage, isCopy := lineageOf(filepath.Base(current)); current == old.path || !isCopy || lineage != old.lineage || s.closed.Load() {
		return false, nil
	}
	fresh, err := openPools(s.path)
	if err != nil {
		return false, err
	}
	if fresh.lineage != old.lineage || !s.pools.CompareAndSwap(old, fresh) {
		return true, fresh.close()
	}
	_ = old.close() // nothing reads its files again
	originals.forget(old.path)
	if filepath.Dir(old.path) == filepath.Dir(s.path) && keyfile.SyncDir(filepath.Dir(s.path)) == nil {
		s.removeDatabase(old.path)
	}
	return true, nil
}

// removeDatabase only frees room, so it reports no failure.
func (s *sqliteFile) removeDatabase(path string) {
	for _, suffix := range fileSuffixes {
		if path+suffix != s.path {
			_ = os.Remove(path + suffix)
		}
	}
}

// removeClaims makes every takeover that has begun fail, but for the one named.
func (s *sqliteFile) removeClaims(own string) error {
	claims, err := os.ReadDir(s.beside(claimsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, claim := range claims {
		if _, isCopy := lineageOf(claim.Name()); !isCopy || claim.Name() == own {
			continue
		}
		// A claim that is gone may have become the store.
		if err := os.Remove(filepath.Join(s.beside(claimsName), claim.Name())); err == nil {
			s.removeDatabase(s.beside(claim.Name()))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}

// confirm returns errOvertaken if a commit went to a database that had been copied already.
func (s *sqliteFile) confirm(pools *sqlitePools, commit commitID) error {
	// This spares the claim of a copy that is being migrated before it becomes the store.
	err := s.removeClaims(filepath.Base(s.path))
	if err == nil {
		err = s.requireCurrent(pools)
	}
	if errors.Is(err, errOvertaken) {
		var copied commitID
		if err = (Reader{s}).scan("SELECT value FROM settings WHERE name = $1", []any{copiedSetting + filepath.Base(pools.path)}, &copied); err == nil && !copied.includes(commit) {
			return errOvertaken
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %s", ErrInDoubt, err.Error())
	}
	return nil
}

// takeOver replaces the database with a copy that nobody has locked.
func (s *sqliteFile) takeOver(ctx context.Context, old *sqlitePools) (err error) {
	name := fmt.Sprintf("%s-%d-%x", FileName, old.lineage, rand.Uint64())
	claim := filepath.Join(s.beside(claimsName), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(claim), 0o700), os.Symlink(name, claim)); err != nil {
		return err
	}
	defer s.heartbeat().Start()()
	if err = s.removeClaims(name); err == nil {
		err = s.requireCurrent(old)
	}
	if err == nil {
		err = copyDatabase(old, s.beside(name))
	}
	if err == nil {
		err = noteCopy(ctx, s.beside(name), filepath.Base(old.path))
	}
	if err == nil {
		err = os.Rename(claim, s.path)
	}
	if err != nil {
		_ = os.Remove(claim) // or else the next commit does
		s.removeDatabase(s.beside(name))
	}
	return err
}

// boundJournal empties a journal that has grown past the limit. A reader that is frozen blocks no
// write, but keeps the journal from being emptied, and so the store is then taken over from it.
// The next write makes up for a failure.
func (s *sqliteFile) boundJournal(ctx context.Context, pools *sqlitePools, limit int64) {
	if info, err := os.Stat(pools.path + fileSuffixes[journalFile]); err != nil || info.Size() <= limit || s.writeQueue.take(ctx) != nil {
		return
	}
	defer s.writeQueue.release()
	conn, err := pools.writer.Conn(ctx)
	if err != nil {
		return
	}
	defer conn.Close()
	var busy, pages, moved int
	tx := newTx(sqliteConn{conn})
	// The write lock keeps out the commits that would make the takeover fail.
	if tx.scan("PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, &pages, &moved) == nil && busy != 0 && tx.exec("BEGIN IMMEDIATE") == nil {
		_, _ = s.takeOver(ctx, pools), tx.exec("ROLLBACK")
	}
}

// copyDatabase copies bytes, since the frozen process may keep SQLite from reading too. The journal
// comes second, and so has every page that a checkpoint was moving, unless it was begun anew meanwhile.
func copyDatabase(old *sqlitePools, to string) error {
	database, err := originals.open(old)
	if err != nil {
		return err
	}
	journalPath, journalCopy := old.path+fileSuffixes[journalFile], to+fileSuffixes[journalFile]
	header := readJournalHeader(journalPath)
	if err := copyFile(database, to); err != nil {
		return err
	}
	journal, err := os.Open(journalPath)
	if err == nil {
		err = errors.Join(copyFile(journal, journalCopy), journal.Close())
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && (!bytes.Equal(header, readJournalHeader(journalPath)) || !bytes.Equal(header, readJournalHeader(journalCopy))) {
		return errOvertaken
	}
	return err
}

func readJournalHeader(path string) []byte {
	const headerBytes = 32
	journal, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer journal.Close()
	header, _ := io.ReadAll(io.LimitReader(journal, headerBytes)) // a short one matches no other
	return header
}

func copyFile(from io.ReaderAt, path string) error {
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.NewSectionReader(from, 0, math.MaxInt64))
	return errors.Join(err, to.Sync(), to.Close())
}

// noteCopy also has the gateways read every live Mission again: they may have seen a commit that came too late.
func noteCopy(ctx context.Context, path, original string) error {
	copied, err := connect(ctx, path)
	if err != nil {
		return err
	}
	err = copied.exclusively(ctx, func(tx Tx, _ *sqlitePools) error {
		return tx.exec(`PRAGMA synchronous = FULL; BEGIN IMMEDIATE;
			REPLACE INTO settings SELECT $1, COALESCE((SELECT value FROM settings WHERE name = $2), 0);
			UPDATE revision SET n = n + $3;
			UPDATE missions SET revision = (SELECT n FROM revision) WHERE `+isLive+`; COMMIT`, copiedSetting+original, commitsSetting, revisionGap)
	})
	return errors.Join(err, copied.close())
}

// openFiles keeps databases open for copying. Closing one that is still the store would drop
// the locks of all this process's connections to it.
type openFiles struct {
	mu    sync.Mutex
	files map[string]*os.File
}

var originals = openFiles{files: map[string]*os.File{}}

func (o *openFiles) open(pools *sqlitePools) (*os.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if file := o.files[pools.path]; file != nil {
		if info, err := file.Stat(); err == nil && os.SameFile(info, pools.files()[databaseFile]) {
			return file, nil
		}
	}
	file, err := os.OpenFile(pools.path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err == nil {
		o.files[pools.path] = file
	}
	return file, err
}

func (o *openFiles) forget(path string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if file := o.files[path]; file != nil {
		_ = file.Close()
		delete(o.files, path)
	}
}
