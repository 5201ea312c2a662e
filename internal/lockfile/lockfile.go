// Package lockfile lists the packages that a project has locked, in the form
// that the npm, pypi and gomod profiles capture from a request's path.
//
// A lockfile is untrusted. Only names and versions are taken from it, never an
// address, and no error repeats its text, since it may be a link to a secret.
package lockfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/regularfile"
)

const (
	maxFileBytes  = 32 << 20
	maxEntries    = 100_000
	maxEntryBytes = 1024
)

// A parser returns a file's entries, in any order. The path only tells
// formats apart.
type parser func(path string, data []byte) ([]string, error)

var parsers = map[string]parser{"gomod": parseGoSum, "npm": parseNPM, "pypi": parsePython}

// Kinds lists "gomod", "npm" and "pypi".
func Kinds() []string { return slices.Sorted(maps.Keys(parsers)) }

// Read returns a lockfile's entries, sorted and distinct, in the form that the
// profile's `locked` lists need. Its errors read "problem; remedy".
//
// A file without entries is an error, because a profile would take an empty
// list for no lockfile, and allow everything.
func Read(kind, path string) ([]string, error) {
	parse, ok := parsers[kind]
	if !ok {
		return nil, fmt.Errorf("there is no lockfile kind %q; use gomod, npm or pypi", kind)
	}
	data, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	entries, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	slices.Sort(entries)
	entries = slices.Compact(entries)
	switch {
	case len(entries) == 0:
		return nil, errors.New("the lockfile holds no package from a registry; remove the profile, or lock the project's dependencies first")
	case len(entries) > maxEntries:
		return nil, fmt.Errorf("the lockfile gives over %d entries; use a smaller one", maxEntries)
	case slices.ContainsFunc(entries, func(entry string) bool { return len(entry) > maxEntryBytes }):
		return nil, fmt.Errorf("a name and version in the lockfile take over %d bytes; generate the file again", maxEntryBytes)
	}
	return entries, nil
}

func readBounded(path string) ([]byte, error) {
	data, err := regularfile.Read(path, maxFileBytes+1)
	switch {
	case errors.Is(err, regularfile.ErrNotRegular):
		return nil, errors.New("the lockfile is not a regular file; give the path of one")
	case err != nil:
		return nil, fmt.Errorf("%w; give the path of a lockfile that can be read", err)
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("the lockfile is over %d MiB; use a smaller one", maxFileBytes>>20)
	}
	return data, nil
}
