// Package lockfile lists the packages that a project has locked, in the form
// that the package profiles capture from a request's path.
//
// A lockfile is untrusted. Only names and versions are taken from it, never an
// address, and no error repeats its text, since it may be a link to a secret.
package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// MaxFiles is how many lockfiles one input may name.
const MaxFiles = 100

const (
	maxFileBytes  = 32 << 20
	maxEntries    = 150_000
	maxEntryBytes = 1024
	// Real lockfiles have a separator in about every 15 bytes.
	bytesPerSeparator = 5
	freeSeparators    = 10_000
)

// A parser returns a file's entries, in any order. The path only tells
// formats apart.
type parser func(path string, data []byte) ([]string, error)

var parsers = map[string]parser{"cargo": parseCargo, "gomod": parseGoSum, "npm": parseNPM, "pypi": parsePython}

// Kinds lists "cargo", "gomod", "npm" and "pypi".
func Kinds() []string { return slices.Sorted(maps.Keys(parsers)) }

// Read returns a lockfile's entries, sorted and distinct, in the form that the
// profile's `locked` lists need. Its errors read "problem; remedy".
//
// A file without entries is an error, because a profile would take an empty
// list for no lockfile, and allow everything.
func Read(kind, path string) ([]string, error) {
	parse, ok := parsers[kind]
	if !ok {
		return nil, fmt.Errorf("there is no lockfile kind %q; use cargo, gomod, npm or pypi", kind)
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

// ReadAll is Read for the union of several files, whose paths may be relative to dir.
func ReadAll(kind, dir string, paths []string) ([]string, error) {
	if len(paths) > MaxFiles {
		return nil, fmt.Errorf("there are over %d lockfiles; list fewer", MaxFiles)
	}
	all := map[string]bool{}
	for _, given := range paths {
		path := given
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		entries, err := Read(kind, path)
		if err != nil && len(paths) > 1 {
			err = fmt.Errorf("%s: %w", safetext.Quote(given), err)
		}
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			all[entry] = true
		}
		if len(all) > maxEntries {
			return nil, fmt.Errorf("the lockfiles give over %d entries; list fewer", maxEntries)
		}
	}
	return slices.Sorted(maps.Keys(all)), nil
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
	case countSeparators(data) > freeSeparators+len(data)/bytesPerSeparator:
		return nil, errors.New("the lockfile has far more values than a real one of its size; generate the file again")
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// countSeparators bounds a parser's work before it starts: in JSON, TOML and YAML, each value needs one of these.
func countSeparators(data []byte) (count int) {
	for _, separator := range []byte(",:=[{?-") {
		count += bytes.Count(data, []byte{separator})
	}
	return count
}
