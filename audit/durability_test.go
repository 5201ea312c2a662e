package audit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
)

// disk stands in for fsync, and notes what would survive a power cut.
type disk struct {
	mu      sync.Mutex
	failure error
	// synced has each path's size at its last fsync.
	synced map[string]int64
}

func (d *disk) fsync(file *os.File) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	info, err := file.Stat()
	if err == nil && d.failure == nil {
		d.synced[file.Name()] = info.Size()
	}
	return errors.Join(err, d.failure)
}

func (d *disk) fail(with error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = with
}

// requireSynced fails unless each directory has been fsynced, and each file up to its end.
func (d *disk) requireSynced(t *testing.T, paths ...string) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range paths {
		info, err := os.Stat(path)
		must(t, err)
		if size, synced := d.synced[path]; !synced || (!info.IsDir() && size != info.Size()) {
			t.Errorf("%s has %d bytes, of which %d are fsynced", path, info.Size(), size)
		}
	}
}

func openOnDisk(t *testing.T, o Options, fileBytes int64) (*Log, *disk) {
	t.Helper()
	d, tune := &disk{synced: map[string]int64{}}, quiet(fileBytes)
	tune.fsync = d.fsync
	return openLog(t, o, tune), d
}

func TestTheStandardFsyncReachesTheFile(t *testing.T) {
	file, err := os.Open(t.TempDir())
	must(t, err)
	must(t, errors.Join(standard.fsync(file), file.Close()))
	if err := standard.fsync(file); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the fsync of a closed file gave %v", err)
	}
}

func TestCommitReturnsOnlyOnceTheRecordAndItsFileNameAreOnDisk(t *testing.T) {
	o := optionsIn(t.TempDir())
	l, d := openOnDisk(t, o, oneFile)
	for range 3 {
		commitEach(t, l, 1)
		d.requireSynced(t, filePath(o.Dir, 1), o.Dir, filepath.Dir(o.Dir))
	}
}

func TestANewFileWaitsForOthersLinesInTheOldOne(t *testing.T) {
	o := optionsIn(t.TempDir())
	l, d := openOnDisk(t, o, threeToAFile)
	session(t, o, threeToAFile, 3)
	commitEach(t, l, 1)
	d.requireSynced(t, filePath(o.Dir, 1), filePath(o.Dir, 4))
}

func TestTheLogsOwnRecordsAreFsynced(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 1)
	rewrite(t, filePath(o.Dir, 1), func(l [][]byte) [][]byte { return append(l, []byte("torn")) })
	_, d := openOnDisk(t, o, oneFile)
	d.requireSynced(t, filePath(o.Dir, 1))
}

func TestAFailedFsyncRefusesRecordsAndIsNotCheckpointed(t *testing.T) {
	o := optionsIn(t.TempDir())
	l, d := openOnDisk(t, o, oneFile)
	commitEach(t, l, 1)
	d.fail(errors.New("the disk has failed"))
	wantError(t, l.Commit(t.Context(), numbered("m", 1)), "the disk has failed")
	wantError(t, l.Append(numbered("m", 2)), "the disk has failed")
	_, err := l.Count("likeness", "decision", "m")
	wantError(t, err, "the disk has failed")
	if seq := l.writer.chain.durableSeq(); seq != 1 {
		t.Errorf("a checkpoint could cover record %d", seq)
	}

	d.fail(nil)
	must(t, l.Close())
	d.requireSynced(t, filePath(o.Dir, 1))
	verified(t, o)
	if !slices.ContainsFunc(entries(t, o, Query{}), func(e Entry) bool { return e.Type == typeOutage }) {
		t.Error("the outage is not recorded")
	}
}

// After a failed fsync, the kernel may drop the pages and report the next fsync as a success.
func TestLinesWhoseFsyncFailedAreWrittenAgain(t *testing.T) {
	o, d, tune := optionsIn(t.TempDir()), &disk{synced: map[string]int64{}}, quiet(oneFile)
	o.Logger, tune.fsync = zap.NewNop(), d.fsync
	c, err := joinChain(o, tune)
	must(t, err)
	record := []body{newBody(time.Now(), "decision", "m", nil)}
	_, err = c.extend(record)
	must(t, err)
	d.fail(errors.New("the disk has failed"))
	if placed, err := c.extend(record); !placed || err == nil {
		t.Fatalf("got %t, %v", placed, err)
	}
	rewrite(t, filePath(o.Dir, 1), func(l [][]byte) [][]byte {
		clear(l[1])
		return l
	})
	d.fail(nil)
	_, err = c.extend(record)
	must(t, err)
	if r := verified(t, o); r.Records != 3 || r.Crashes != 0 {
		t.Errorf("report = %+v", r)
	}
}
