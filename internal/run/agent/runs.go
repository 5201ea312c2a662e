package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// Runs keeps track of what sandboxed commands wrote into the files that drafts are made
// from. It covers all projects, since worktrees share an origin, and all share the user's settings.
type Runs struct{ dir, workDir, root string }

// runFile is stored for as long as a run lasts, and afterwards if the run wrote something.
type runFile struct {
	Root string `json:"root"`
	Dir  string `json:"dir"`
	// Before holds the keys and sources of the facts at the start. It is nil once the run is over.
	Before []string `json:"before"`
	// Written holds the sources of the facts that appeared since.
	Written []string `json:"written"`
}

// OpenRuns is for a command that starts in workDir.
func OpenRuns(stateDir, workDir string) Runs {
	return Runs{filepath.Join(stateDir, "projects", "runs"), workDir, project.Root(workDir)}
}

// Watch notes the facts before a run. end compares them afterwards; if it is never
// called, a later start does that.
func (r Runs) Watch(ctx context.Context) (end func() error, err error) {
	run, path := runFile{Root: r.root, Dir: r.workDir}, r.newPath()
	for _, f := range factsOf(ctx, r.workDir) {
		run.Before = append(run.Before, f.key, f.source)
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	running, err := tryLock(path)
	if err != nil {
		return nil, err
	}
	if err := writeStored(path, run); err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return func() error {
		_ = running.Close() // nothing was written to it
		_, err := review(context.WithoutCancel(ctx), path)
		return err
	}, nil
}

func (r Runs) newPath() string   { return filepath.Join(r.dir, rand.Text()+".json") }
func (r Runs) timesPath() string { return filepath.Join(r.dir, projectKey(r.root)+".times") }

// NoteTimes stands in for Watch where reading the project would slow a short command. It
// notes when a run in a repository began and ended, to compare with the files' times later.
func (r Runs) NoteTimes() (end func() error, err error) {
	if !exists.Entry(filepath.Join(r.root, ".git")) {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	began := time.Now().UnixNano()
	note := func(ended int64) error {
		file, err := os.OpenFile(r.timesPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(file, began, ended)
		return errors.Join(err, file.Close())
	}
	return func() error { return note(time.Now().UnixNano()) }, note(math.MaxInt64)
}

// reviewTimes takes all facts of a file for written, if it last changed during a noted run.
func (r Runs) reviewTimes(ctx context.Context) error {
	lines, err := os.ReadFile(r.timesPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	endOf := map[int64]int64{}
	for line := range strings.Lines(string(lines)) {
		first, second, _ := strings.Cut(strings.TrimSpace(line), " ")
		// A line that was cut short gives an end of 0, which must not replace the run's first line.
		began, _ := strconv.ParseInt(first, 10, 64)
		if ended, _ := strconv.ParseInt(second, 10, 64); ended >= began {
			endOf[began] = ended
		}
	}
	run := runFile{Root: r.root}
	for _, f := range factsOf(ctx, r.workDir) {
		if slices.ContainsFunc(f.files, func(path string) bool { return changedDuring(path, endOf) }) {
			run.Written = append(run.Written, f.source)
		}
	}
	if err := writeStored(r.newPath(), run); err != nil {
		return err
	}
	return os.RemoveAll(r.timesPath())
}

// changedDuring looks at the time of the inode's last change, which no program can set.
func changedDuring(path string, endOf map[int64]int64) bool {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return false
	}
	for began, ended := range endOf {
		if changed := stat.Ctim.Nano(); began <= changed && changed <= ended {
			return true
		}
	}
	return false
}

// SplitWritten sets apart the terms that come from what appeared during a run.
func (r Runs) SplitWritten(ctx context.Context, terms []Term) (written, others []Term, err error) {
	if err := r.reviewTimes(ctx); err != nil {
		return nil, nil, err
	}
	others = slices.Clone(terms)
	names, _ := fs.Glob(os.DirFS(r.dir), "*.json") // the pattern is well formed
	for _, name := range names {
		run, err := review(ctx, filepath.Join(r.dir, name))
		if err != nil {
			return nil, nil, err
		}
		before, during := setOf(run.Before), setOf(run.Written)
		// An agent can make a folder of its project into a repository of its own.
		isRelated := strings.HasPrefix(r.root+"/", run.Root+"/") || strings.HasPrefix(run.Root+"/", r.root+"/")
		others = slices.DeleteFunc(others, func(t Term) bool {
			// A run that is still under way may write a fact and take it away again.
			mayWrite := run.Before != nil && run.Dir == r.workDir && !before[t.source]
			suspect := t.source != "" && (mayWrite || (during[t.source] && (isRelated || !t.IsPackage)))
			if suspect {
				written = append(written, t)
			}
			return suspect
		})
	}
	return written, others, nil
}

// tryLock takes the lock that shows a run to be under way.
func tryLock(runPath string) (*os.File, error) {
	file, err := os.OpenFile(runPath+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := filelock.Try(file, filelock.Exclusive); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// review returns a run's file, with what has been written so far. If the run is over, it stores that as final.
func review(ctx context.Context, path string) (runFile, error) {
	run, err := readStored[runFile](path)
	if err != nil || run.Before == nil {
		return run, err
	}
	// The lock comes first, so that a run which is over has written all that it will.
	over, lockErr := tryLock(path)
	before := setOf(run.Before)
	for _, f := range factsOf(ctx, run.Dir) {
		if !before[f.key] {
			run.Written = append(run.Written, f.source)
		}
	}
	if errors.Is(lockErr, filelock.ErrBusy) {
		return run, nil
	} else if lockErr != nil {
		return run, lockErr
	}
	defer over.Close()
	if run.Before = nil; len(run.Written) > 0 {
		err = writeStored(path, run)
	} else {
		err = os.RemoveAll(path)
	}
	return run, errors.Join(err, os.RemoveAll(over.Name()))
}
