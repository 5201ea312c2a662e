// Package system decides what a confined command sees besides its workspace: the operating system,
// a home directory of its own, and the user's toolchains and package caches.
package system

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// shown lists, for each of these directories, the folders in it that belong to the operating system.
// Any other may hold projects or data, and appears empty.
var shown = map[string][]string{
	"/":    {"bin", "sbin", "lib", "lib32", "lib64", "libx32", "usr", "etc", "opt", "nix", "gnu", "snap", "var", "run", "dev", "proc", "sys"},
	"/var": {"lib", "cache", "opt", "empty", "db"},
}

// Home returns the user's home directory, without links.
func Home() (string, error) {
	home, err := os.UserHomeDir()
	if err == nil && filepath.IsAbs(home) {
		if home, err = filepath.EvalSymlinks(home); err == nil && home != "/" {
			return home, nil
		}
	}
	return "", errors.New("confining files needs a home directory; set HOME to one that exists")
}

// Layers returns the view for a workspace, less the workspace itself. program is the command's first word.
func Layers(slot *kept.Slot, home, program string) (view.View, error) {
	layers := view.View{}
	for parent, names := range shown {
		entries, _ := os.ReadDir(parent) // there may be no /var
		for _, entry := range entries {
			if entry.IsDir() && !slices.Contains(names, entry.Name()) {
				layers = append(layers, view.Layer{Path: filepath.Join(parent, entry.Name()), Kind: view.Empty})
			}
		}
	}
	for _, dir := range []string{"/run/user", "/run/media", "/run/secrets"} {
		layers = appendAt(layers, dir, view.Layer{Kind: view.Empty})
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", os.Getenv("TMPDIR"), os.Getenv("XDG_RUNTIME_DIR")} {
		layers = appendAt(layers, dir, view.Layer{Kind: view.Scratch})
	}
	ownHome, err := slot.Folder("home")
	layers = appendAt(layers, os.Getenv("HOME"), view.Layer{Kind: view.Writable, Source: ownHome})
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"} {
		if dir := os.Getenv(name); filepath.IsAbs(dir) && !view.Within(Resolved(dir), home) {
			source, folderErr := slot.Folder(name)
			layers, err = append(layers, view.Layer{Path: Resolved(dir), Kind: view.Writable, Source: source}), cmp.Or(err, folderErr)
		}
	}
	if err != nil {
		return nil, err
	}
	return addTools(layers, slot, home, program)
}

// Resolved returns a path without links, as far as it exists.
func Resolved(path string) string {
	// Most paths that are asked about are missing, which one system call shows.
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolved(parent), filepath.Base(path))
	}
	return path
}

// LinkWithin returns a link on the way to a path that lies in one of the directories, or "".
func LinkWithin(path string, dirs []string) string {
	if Resolved(path) == path {
		return ""
	}
	for _, layer := range appendAt(nil, path, view.Layer{}) {
		if layer.Kind == view.Link && slices.ContainsFunc(dirs, func(dir string) bool { return view.Within(layer.Path, dir) }) {
			return layer.Path
		}
	}
	return ""
}

// Show adds what the host has at a path, if there is anything.
func Show(layers view.View, path string, kind view.Kind) view.View {
	return appendAt(layers, path, view.Layer{Kind: kind, Source: Resolved(path)})
}

// appendAt puts a layer where the path leads, and adds the links on the way there.
func appendAt(layers view.View, path string, layer view.Layer) view.View {
	var err error
	if layer.Path, err = filepath.EvalSymlinks(path); err != nil || !filepath.IsAbs(path) {
		return layers
	}
	// EvalSymlinks has shown that the links end.
	var follow func(path string)
	follow = func(path string) {
		for ; path != "/"; path = filepath.Dir(path) {
			at := filepath.Join(Resolved(filepath.Dir(path)), filepath.Base(path))
			if target, err := os.Readlink(at); err == nil && !slices.ContainsFunc(layers, func(l view.Layer) bool { return l.Path == at }) {
				layers = append(layers, view.Layer{Path: at, Source: Resolved(at), Kind: view.Link})
				if !filepath.IsAbs(target) {
					target = filepath.Dir(at) + "/" + target
				}
				follow(filepath.Clean(target))
			}
		}
	}
	follow(filepath.Clean(path))
	return append(layers, layer)
}

// Tidy sorts a view, and drops the layers that it does not need: links that the host has in the same
// place, and read-only paths within others.
func Tidy(layers view.View) view.View {
	tidy := view.View{}
	for _, layer := range layers.Sorted() {
		if around := tidy.At(layer.Path); !around.IsHost() || (layer.Kind != view.Link && (layer.Kind != view.ReadOnly || !layer.IsHost() || around.Kind == view.Writable)) {
			tidy = append(tidy, layer)
		}
	}
	return tidy
}
