package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/keyfile"
	"github.com/egress-pep/egress-pep/internal/lockfile"
	"github.com/egress-pep/egress-pep/internal/regularfile"
	"github.com/egress-pep/egress-pep/internal/starter"
)

// maxApproved bounds the remembered terms. Past it, the oldest are asked about again.
const maxApproved = 500_000

// Approvals is what a person has approved for one project, and what its agents have
// written into the files that a draft is made from. It lives in the state directory,
// which no sandbox can see.
type Approvals struct{ dir, workDir string }

// approvedFile and runFile are the stored forms.
type (
	approvedFile struct {
		Terms []string `json:"terms"`
	}
	runFile struct {
		Dir string `json:"dir"`
		// Before holds the project's facts at the start. It is nil once Written is known.
		Before  []string `json:"before"`
		Written []string `json:"written"`
	}
)

// OpenApprovals finds the approvals of the project that workDir is in.
func OpenApprovals(stateDir, workDir string) *Approvals {
	return &Approvals{filepath.Join(stateDir, "projects", projectKey(starter.ProjectRoot(workDir))), workDir}
}

// Exist reports a project in which an agent has been started.
func (a *Approvals) Exist() bool {
	_, err := os.Stat(a.dir)
	return err == nil
}

// facts returns a key for all that a draft takes from the project's files.
func facts(ctx context.Context, workDir string) []string {
	origin, _ := starter.Origin(ctx, workDir) // having none is a fact too
	keys := []string{originFact(origin)}
	for _, file := range starter.Lockfiles(workDir) {
		entries, _ := lockfile.Read(file.Kind, file.Path) // a draft grants nothing of an unreadable one
		for _, entry := range entries {
			keys = append(keys, keyOf(entry))
		}
	}
	return keys
}

func originFact(origin string) string { return keyOf("origin", origin) }

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// Unapproved returns the terms that are new, and reports whether any were approved before.
func (a *Approvals) Unapproved(terms []Term) (fresh []Term, first bool, err error) {
	stored, err := readStored[approvedFile](filepath.Join(a.dir, "approved.json"))
	approved := setOf(stored.Terms)
	return slices.DeleteFunc(slices.Clone(terms), func(t Term) bool { return approved[t.key] }), len(approved) == 0, err
}

// Approve remembers terms. Of two calls at once one may be lost, and is then asked again.
func (a *Approvals) Approve(terms []Term) error {
	path := filepath.Join(a.dir, "approved.json")
	stored, err := readStored[approvedFile](path)
	if err != nil {
		return err
	}
	for _, term := range terms {
		stored.Terms = append(stored.Terms, term.key)
	}
	return writeStored(path, approvedFile{stored.Terms[max(0, len(stored.Terms)-maxApproved):]})
}

// SplitWritten sets apart the terms that come from what appeared in the project during a run.
func (a *Approvals) SplitWritten(ctx context.Context, terms []Term) (written, others []Term, err error) {
	names, err := fs.Glob(os.DirFS(a.dir), "run-*.json")
	if err != nil {
		return nil, nil, err
	}
	others = slices.Clone(terms)
	for _, name := range names {
		run, err := review(ctx, filepath.Join(a.dir, name))
		if err != nil {
			return nil, nil, err
		}
		before, during := setOf(run.Before), setOf(run.Written)
		others = slices.DeleteFunc(others, func(t Term) bool {
			// A run that is still under way may write a fact and take it away again.
			suspect := t.source != "" && (during[t.source] || (run.Before != nil && !before[t.source]))
			if suspect {
				written = append(written, t)
			}
			return suspect
		})
	}
	return written, others, nil
}

// Watch notes the project's facts before a run. end compares them afterwards; if it is
// never called, the next start does that.
func (a *Approvals) Watch(ctx context.Context) (end func() error, err error) {
	path := filepath.Join(a.dir, "run-"+rand.Text()+".json")
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return nil, err
	}
	running, err := tryLock(path)
	if err != nil {
		return nil, err
	}
	if err := writeStored(path, runFile{Dir: a.workDir, Before: facts(ctx, a.workDir)}); err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return func() error {
		_ = running.Close() // nothing was written to it
		_, err := review(context.WithoutCancel(ctx), path)
		return err
	}, nil
}

// tryLock takes the lock that shows a run to be under way.
func tryLock(runPath string) (*os.File, error) {
	file, err := os.OpenFile(runPath+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// review returns a run's file. If the run is over, it first works out what was written during it.
func review(ctx context.Context, path string) (runFile, error) {
	run, err := readStored[runFile](path)
	if err != nil || run.Before == nil {
		return run, err
	}
	over, err := tryLock(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return run, nil
	} else if err != nil {
		return run, err
	}
	defer over.Close()
	before := setOf(run.Before)
	run = runFile{Written: slices.DeleteFunc(facts(ctx, run.Dir), func(key string) bool { return before[key] })}
	if len(run.Written) > 0 {
		err = writeStored(path, run)
	} else {
		err = os.RemoveAll(path)
	}
	return run, errors.Join(err, os.RemoveAll(over.Name()))
}

// readStored takes a missing file for an empty one.
func readStored[T approvedFile | runFile](path string) (stored T, err error) {
	content, err := regularfile.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	}
	if err == nil && json.Unmarshal(content, &stored) != nil {
		err = fmt.Errorf("%s is damaged; delete its folder, and the project's Mission will be shown in full again", path)
	}
	return stored, err
}

func writeStored[T approvedFile | runFile](path string, stored T) error {
	content, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return keyfile.Replace(path, content)
}
