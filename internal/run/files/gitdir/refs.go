package gitdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

// The names of the refs that Refs has.
const (
	Head         = "HEAD"
	Stash        = "refs/stash"
	BranchPrefix = "refs/heads/"
)

const symbolicPrefix = "ref: "

var (
	objectID = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// Git has a few more rules, and applies them itself. These keep a name from passing for an option or a revision.
	branchRef = lazy.Regexp(`^refs/heads/[^-\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]{0,1000}$`)
)

// Refs maps HEAD, the stash and each branch to an object's id. HEAD may name a branch instead.
type Refs map[string]string

// Branch returns the ref that HEAD names, or "" if it is detached.
func (r Refs) Branch() string {
	if name, isSymbolic := strings.CutPrefix(r[Head], symbolicPrefix); isSymbolic {
		return name
	}
	return ""
}

// Commit returns the commit at HEAD, or "" on a branch that has none.
func (r Refs) Commit() string {
	if branch := r.Branch(); branch != "" {
		return r[branch]
	}
	return r[Head]
}

func (r Refs) add(name, value string) {
	isBranch := func(name string) bool {
		return branchRef().MatchString(name) && !strings.Contains(name, "..") && !strings.Contains(name, "@{") && !strings.HasSuffix(name, ".lock")
	}
	value = strings.TrimSpace(value)
	target, isSymbolic := strings.CutPrefix(value, symbolicPrefix)
	if (name == Head || name == Stash || isBranch(name)) && (objectID().MatchString(value) || (name == Head && isSymbolic && isBranch(target))) {
		r[name] = value
	}
}

// ReadRefs takes a repository's two directories as paths in base, and follows no link out of that.
// It passes over whatever is not a well-formed ref.
func ReadRefs(base, dir, common string) (Refs, error) {
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	refs := Refs{}
	read := func(name string, limit int64) string {
		content, _ := regularfile.ReadIn(root, name, limit) // what cannot be read is no ref
		return string(content)
	}
	for line := range strings.Lines(read(path.Join(common, "packed-refs"), maxFileBytes)) {
		value, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs.add(name, value)
	}
	refs.add(Head, read(path.Join(dir, Head), 2<<10))
	refs.add(Stash, read(path.Join(common, Stash), 2<<10))
	heads := path.Join(common, BranchPrefix)
	return refs, fs.WalkDir(root.FS(), heads, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			refs.add(BranchPrefix+strings.TrimPrefix(name, heads+"/"), read(name, 2<<10))
		}
		return nil
	})
}

// CheckRefFormat refuses a repository whose refs ReadRefs cannot read.
func (r Repo) CheckRefFormat() error {
	if exists.Entry(path.Join(r.Common, "reftable")) {
		return errors.New("its refs are in the reftable format; convert them with `git refs migrate --ref-format=files`, or use --workspace live")
	}
	return nil
}
