// Package project reads what a Mission is drafted from: a repository's origin and lockfiles,
// and the registries that the user's package clients are set to.
//
// The repository is untrusted, since an agent may have worked in it. It says which
// packages are needed; only the user's own clients say where the registries are.
package project

import (
	"path/filepath"

	"github.com/egress-pep/egress-pep/internal/base/exists"
)

// Root returns the root of the repository that dir is in, or else dir, without links.
func Root(dir string) string { return repositoryRoot(resolved(dir)) }

// repositoryRoot does not ask git, whose answer the repository's config can change.
func repositoryRoot(dir string) string {
	for above := dir; ; above = filepath.Dir(above) {
		if exists.Entry(filepath.Join(above, ".git")) {
			return above
		}
		if above == filepath.Dir(above) {
			return dir
		}
	}
}

// Within reports whether path is dir or is below it, by their names alone.
func Within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// Contains is Within for the path as written or through its links. dir has no links.
func Contains(dir, path string) bool { return Within(dir, path) || Within(dir, resolved(path)) }

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}
