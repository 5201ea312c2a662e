package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

const writersDirName = "writers"

// writerFile is an empty file that a writer keeps locked, and removes when it
// closes. The kernel drops the lock however a process ends, so a file that is
// there and unlocked means a crash. A process id could not tell: ids are reused,
// and differ between namespaces.
type writerFile struct{ file *os.File }

// registerWriter makes the file under the directory's lock, so that no one can find it
// before it is locked. All its information is in its name, so it can be made on a full disk.
func (c *chain) registerWriter() (*writerFile, error) {
	unlock, err := c.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	dir := filepath.Join(c.dir, writersDirName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%d-%d-%x", time.Now().UnixMicro(), os.Getpid(), randomBytes(4))
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	p := &writerFile{file}
	if err := filelock.Try(file, filelock.Exclusive); err != nil {
		return nil, errors.Join(err, p.close(true))
	}
	return p, nil
}

// close releases the lock. After a clean exit it removes the file first, so that no
// other process sees a crash.
func (p *writerFile) close(clean bool) (err error) {
	if clean {
		err = removeDurably(filepath.Dir(p.file.Name()), filepath.Base(p.file.Name()))
	}
	return errors.Join(err, p.file.Close())
}

// removeDurably fsyncs, or a power cut could bring a file back as a crash.
func removeDurably(dir string, names ...string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := keyfile.SyncDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// deadWriter is a writer that ended without closing the log.
type deadWriter struct {
	PID      int    `json:"pid"`
	OpenedAt string `json:"opened_at"`
	name     string
}

// findDeadWriters needs the directory's lock, shared or exclusive.
func findDeadWriters(logDir string) (dead []deadWriter, err error) {
	dir := filepath.Join(logDir, writersDirName)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		writer, named := parseWriterName(entry.Name())
		if named && entry.Type().IsRegular() && isAbandoned(filepath.Join(dir, entry.Name())) {
			dead = append(dead, writer)
		}
	}
	return dead, nil
}

func parseWriterName(name string) (deadWriter, bool) {
	parts := strings.Split(name, "-")
	if len(parts) != 3 {
		return deadWriter{}, false
	}
	opened, openedErr := strconv.ParseInt(parts[0], 10, 64)
	pid, pidErr := strconv.Atoi(parts[1])
	return deadWriter{PID: pid, OpenedAt: timestamp(time.UnixMicro(opened)), name: name}, openedErr == nil && pidErr == nil
}

// isAbandoned reports a file that no writer has locked. In doubt it reports false, and
// the file is checked again later.
func isAbandoned(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	// Shared, so that two verifiers do not take each other for the writer.
	if filelock.Try(file, filelock.Shared) != nil {
		return false
	}
	// The writer may have closed cleanly between the open and the lock.
	_, err = os.Lstat(path)
	return err == nil
}

func removeWriterFiles(logDir string, recorded []deadWriter) error {
	names := make([]string, len(recorded))
	for i, writer := range recorded {
		names[i] = writer.name
	}
	return removeDurably(filepath.Join(logDir, writersDirName), names...)
}
