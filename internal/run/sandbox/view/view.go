// Package view describes a file system in which all of the host's is read-only, and layers
// cover or open its parts.
package view

import (
	"slices"
	"strings"
)

// Kind is what a [Layer] shows. Where several have one path, the later one in this list wins.
type Kind int

// The kinds.
const (
	Empty    Kind = iota // read-only, and holds only the layers inside it
	Scratch              // writable, in memory
	Link                 // a symbolic link to Source
	ReadOnly             // the host's Source
	Tools                // Source, with writes going to Changes; read-only where that cannot be mounted
	Cache                // the same, but Changes alone where that cannot be mounted
	Writable             // the host's Source
)

// Layer is a mount over a path. Path and Source have no symbolic link on their way.
type Layer struct {
	Path, Source string
	Kind         Kind
	// Changes is a directory of the host's that has the folders UpperName and WorkName.
	Changes string
}

// The folders of [Layer.Changes].
const (
	UpperName = "upper"
	WorkName  = "work"
)

// IsHost reports a layer that shows what the host has at the same path.
func (l Layer) IsHost() bool { return l.Source == l.Path && l.Kind != Link }

// View is a list of layers. A nil one confines nothing.
type View []Layer

// Sorted returns one layer for each path, parents first.
func (v View) Sorted() View {
	v = slices.Clone(v)
	slices.SortStableFunc(v, func(a, b Layer) int {
		if a.Path != b.Path {
			return strings.Compare(a.Path, b.Path)
		}
		return int(b.Kind - a.Kind)
	})
	return slices.CompactFunc(v, func(a, b Layer) bool { return a.Path == b.Path })
}

// At returns the innermost layer that has the path.
func (v View) At(path string) Layer {
	found := Layer{Path: "/", Source: "/", Kind: ReadOnly}
	if v == nil {
		found.Kind = Writable
	}
	for _, layer := range v {
		if Within(path, layer.Path) && (len(layer.Path) > len(found.Path) || (layer.Path == found.Path && layer.Kind > found.Kind)) {
			found = layer
		}
	}
	return found
}

// Shows reports whether what the host has at the path, or something below it, can be read.
func (v View) Shows(path string) bool {
	return v.At(path).IsHost() || slices.ContainsFunc(v, func(l Layer) bool { return l.IsHost() && Within(l.Path, path) })
}

// Writes reports whether a write to the path reaches the host's.
func (v View) Writes(path string) bool {
	layer := v.At(path)
	return layer.IsHost() && layer.Kind == Writable
}

// Within reports whether path is dir or lies below it. Both are clean.
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
