package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

// maxApproved bounds the remembered terms. Past it, the oldest are asked about again.
const maxApproved = 500_000

// Approvals is what a person has approved for one project. It lives in the state
// directory, which no sandbox can see.
type Approvals struct{ path string }

type approvedFile struct {
	Terms []string `json:"terms"`
}

// OpenApprovals finds the approvals of the project that has this root.
func OpenApprovals(stateDir, root string) Approvals {
	return Approvals{filepath.Join(stateDir, "projects", projectKey(root)+".json")}
}

// Exist reports a project in which something has been approved.
func (a Approvals) Exist() bool {
	_, err := os.Stat(a.path)
	return err == nil
}

// Unapproved returns the terms that are new.
func (a Approvals) Unapproved(terms []Term) ([]Term, error) {
	stored, err := readStored[approvedFile](a.path)
	approved := setOf(stored.Terms)
	return slices.DeleteFunc(slices.Clone(terms), func(t Term) bool { return approved[t.key] }), err
}

// Approve remembers terms. Of two calls at once one may be lost, and is then asked again.
func (a Approvals) Approve(terms []Term) error {
	stored, err := readStored[approvedFile](a.path)
	if err != nil {
		return err
	}
	for _, term := range terms {
		stored.Terms = append(stored.Terms, term.key)
	}
	return writeStored(a.path, approvedFile{stored.Terms[max(0, len(stored.Terms)-maxApproved):]})
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// readStored takes a missing file for an empty one.
func readStored[T approvedFile | runFile](path string) (stored T, err error) {
	content, err := regularfile.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	}
	if err == nil && json.Unmarshal(content, &stored) != nil {
		err = fmt.Errorf("%s is damaged; delete it, and review the next Mission on a terminal", path)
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
