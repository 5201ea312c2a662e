// Package written tells which of a project's capability files a sandboxed command may have written.
// It notes when each run could write where, and compares that with the times of the files.
package written

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
	"github.com/egress-pep/egress-pep/registry"
)

const writtenSuffix = ".written"

// Log is kept in a state directory, which is its value.
type Log string

func (l Log) path(names ...string) string {
	return filepath.Join(append([]string{string(l), "projects", "capabilities"}, names...)...)
}

// span is a time in which a command could write below root. It has no end while the run lasts.
type span struct {
	began, ended int64
	root         string
}

func (l Log) append(spans ...span) error {
	file, err := os.OpenFile(l.path("spans"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	var lines []byte
	for _, s := range spans {
		lines = fmt.Appendf(lines, "%d %d %q\n", s.began, s.ended, s.root)
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// Begin notes a run in workDir that can write below the roots.
func (l Log) Begin(workDir string, roots []string) (end func() error, err error) {
	began := time.Now().UnixNano()
	note := func(ended int64) error {
		var spans []span
		for _, root := range roots {
			spans = append(spans, span{began, ended, root})
		}
		return l.append(spans...)
	}
	alive, err := filelock.Create(l.path(fmt.Sprint("run-", began)), nil)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer filelock.Release(alive)
		err := errors.Join(note(time.Now().UnixNano()), os.Remove(l.path(fmt.Sprint("run-", began))))
		_, markErr := l.Unaccepted(workDir)
		return errors.Join(err, markErr)
	}, note(0)
}

// spans ends those of runs that were killed at the moment when it first finds them so.
func (l Log) spans() (all []span, err error) {
	lines, err := os.ReadFile(l.path("spans"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	latest := map[span]int64{}
	for line := range strings.Lines(string(lines)) {
		var s span
		if _, err := fmt.Sscanf(line, "%d %d %q", &s.began, &s.ended, &s.root); err == nil {
			latest[span{began: s.began, root: s.root}] = s.ended
		}
	}
	for s, ended := range latest {
		if s.ended = ended; ended == 0 {
			if s.ended = time.Now().UnixNano(); filelock.Abandoned(l.path(fmt.Sprint("run-", s.began))) {
				err = errors.Join(err, l.append(s))
			}
		}
		all = append(all, s)
	}
	return all, err
}

// Unaccepted returns the capability files of a working directory that appeared or changed during a
// run, and that nobody has accepted as they now are. It marks each, since a checkout would give it a new time.
func (l Log) Unaccepted(workDir string) (files []string, err error) {
	if files = slices.DeleteFunc(capabilityFiles(workDir), l.isAccepted); len(files) == 0 {
		return nil, nil
	}
	spans, err := l.spans()
	files = slices.DeleteFunc(files, func(file string) bool {
		_, unmarked := os.Stat(l.receipt(file) + writtenSuffix)
		return unmarked != nil && !changedDuring(spans, workDir, file)
	})
	for _, file := range files {
		err = errors.Join(err, os.WriteFile(l.receipt(file)+writtenSuffix, nil, 0o600))
	}
	return files, err
}

// Accept remembers a working directory's capability files as they now are.
func (l Log) Accept(workDir string) error {
	for _, file := range slices.DeleteFunc(capabilityFiles(workDir), l.isAccepted) {
		if err := errors.Join(os.MkdirAll(l.path(), 0o700), os.WriteFile(l.receipt(file), nil, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

func (l Log) receipt(file string) string {
	content, _ := regularfile.Read(file, yamlfile.MaxBytes) // the registry reports a file that cannot be read
	return l.path(fmt.Sprintf("%x", sha256.Sum256(append([]byte(file+"\x00"), content...))))
}

func (l Log) isAccepted(file string) bool {
	_, err := os.Stat(l.receipt(file))
	return err == nil
}

func capabilityFiles(workDir string) (files []string) {
	dir := filepath.Join(workDir, registry.ProjectDir)
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if kind := strings.ToLower(filepath.Ext(name)); err == nil && !entry.IsDir() && (kind == ".yaml" || kind == ".yml") {
			files = append(files, filepath.Join(dir, name))
		}
		return nil
	})
	return files
}

// changedDuring takes the inode's time, which no program can set. A later one of a folder or a link on
// the way counts too, since an old file may have been moved into place.
func changedDuring(spans []span, workDir, file string) bool {
	target, _ := filepath.EvalSymlinks(file) // "" if it leads nowhere
	paths := []string{target}
	for path := file; path != workDir; path = filepath.Dir(path) {
		paths = append(paths, path)
	}
	var latest int64
	return slices.ContainsFunc(paths, func(path string) bool {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil {
			latest = max(latest, stat.Ctim.Nano())
		}
		return slices.ContainsFunc(spans, func(s span) bool {
			return s.began <= latest && latest <= s.ended && (view.Within(target, s.root) || view.Within(file, s.root))
		})
	})
}
