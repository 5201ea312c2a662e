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
// closes. A file that is there and unlocked means a crash.
type writerFile struct {
	file *os.File
	path string
}

// registerWriter puts all its information in the file's name, so that it works on a full disk.
func registerWriter(logDir string) (*writerFile, error) {
	path := filepath.Join(logDir, writersDirName, fmt.Sprintf("%d-%d-%x", time.Now().UnixMicro(), os.Getpid(), randomBytes(4)))
	file, err := filelock.Create(path, nil)
	return &writerFile{file, path}, err
}

// close releases the lock. After a clean exit it removes the file first, so that no
// other process sees a crash.
func (p *writerFile) close(clean bool) (err error) {
	if clean {
		err = removeDurably(filepath.Dir(p.path), filepath.Base(p.path))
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
		if named && entry.Type().IsRegular() && filelock.Abandoned(filepath.Join(dir, entry.Name())) {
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

func removeWriterFiles(logDir string, recorded []deadWriter) error {
	names := make([]string, len(recorded))
	for i, writer := range recorded {
		names[i] = writer.name
	}
	return removeDurably(filepath.Join(logDir, writersDirName), names...)
}
