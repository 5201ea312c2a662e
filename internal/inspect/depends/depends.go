// Package depends reads the names of a package's dependencies from what its registry serves.
// What cannot be read names none, and those are then asked about in their turn.
package depends

import (
	"bufio"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"io"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxNames = 10_000
	// maxManifestBytes bounds a go.mod and a wheel's metadata, and maxListBytes an npm package's list of versions.
	maxManifestBytes, maxListBytes = 1 << 20, 256 << 20
	// maxIndexBytes bounds the other registries' lists of versions.
	maxIndexBytes = 8 << 20
)

// Parser returns names as a request's path would have them. It also returns each version that is no plain release, as
// NAME@VERSION, or as @VERSION for the package that was asked about.
type Parser func(io.Reader) []string

// ParserFor returns nil for a path whose response names no dependencies.
func ParserFor(kind, path string) Parser {
	switch {
	case kind == "npm" && !strings.HasSuffix(path, ".tgz"):
		return ofNPM
	case kind == "pypi" && strings.HasSuffix(path, ".metadata"):
		return ofMetadata
	case kind == "pypi" && strings.HasSuffix(path, ".whl"):
		return ofWheel
	case kind == "gomod" && strings.HasSuffix(path, ".mod"):
		return ofGoMod
	case kind == "cargo" && !crateFile().MatchString(path):
		return ofCargoIndex
	case kind == "pypi" && !archive().MatchString(path):
		return versionsBy(fileVersion())
	case kind == "gomod" && !archive().MatchString(path):
		return versionsBy(goVersion())
	}
	return nil
}

var (
	release     = lazy.Regexp(`^v?[0-9]{1,4}(\.[0-9]{1,4}){0,2}$`)
	archive     = lazy.Regexp(`\.(zip|tar\.gz|tar\.bz2)$`)
	crateFile   = lazy.Regexp(`\.[^/]*(/download|\.crate)$`)
	fileVersion = lazy.Regexp(`-([0-9][\w.!+]*?)(?:-[\w.-]+\.whl|\.tar\.gz|\.tar\.bz2|\.zip)\b`)
	goVersion   = lazy.Regexp(`\b(v[0-9]+\.[0-9]+\.[0-9][\w.+-]*)`)
)

// IsRelease reports a version that has too little room for a message. A client may ask for one without having listed them.
func IsRelease(version string) bool { return release().MatchString(version) }

func versionsBy(pattern *regexp.Regexp) Parser {
	return func(body io.Reader) []string {
		text, _ := io.ReadAll(io.LimitReader(body, maxIndexBytes)) // a part of it names fewer
		names := map[string]bool{}
		for _, found := range pattern.FindAllSubmatch(text, -1) {
			if version := string(found[1]); !IsRelease(version) && len(names) < maxNames {
				names["@"+version] = true
			}
		}
		return slices.Sorted(maps.Keys(names))
	}
}

var npmSections = []string{"dependencies", "optionalDependencies", "peerDependencies"}

// ofNPM takes those of every version, since only the client knows which it will choose.
func ofNPM(body io.Reader) []string {
	names, tokens := map[string]bool{}, jsontext.NewDecoder(io.LimitReader(body, maxListBytes), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for len(names) < maxNames {
		token, err := tokens.ReadToken()
		if err != nil {
			break
		}
		if depth := tokens.StackDepth(); token.Kind() != '"' || (depth != 2 && depth != 4) {
			continue
		}
		text, at := token.String(), slices.Collect(tokens.StackPointer().Tokens())
		if len(at) == 2 && at[0] == "versions" && !IsRelease(at[1]) {
			names["@"+at[1]] = true
		}
		// A member's name and its value are at the same pointer, and the name comes first.
		if _, count := tokens.StackIndex(tokens.StackDepth()); count%2 == 1 || !slices.Contains(npmSections, at[len(at)-2]) || (len(at) == 4 && at[0] != "versions") {
			continue
		}
		if alias := npmAlias().FindStringSubmatch(text); alias != nil {
			names[alias[1]] = true
		} else if !strings.ContainsAny(text, ":/") { // anything else comes from a file or a repository
			names[at[len(at)-1]] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

var (
	npmAlias    = lazy.Regexp(`^npm:(@?[^@]+)`)
	requirement = lazy.Regexp(`^[A-Za-z0-9][\w.-]*`)
	forExtra    = lazy.Regexp(`;.*\bextra\b`)
)

// ofMetadata leaves out the extras, which have a project's tools for tests and documents.
func ofMetadata(body io.Reader) (names []string) {
	fields, _ := textproto.NewReader(bufio.NewReader(io.LimitReader(body, maxManifestBytes))).ReadMIMEHeader() // it has what came before a fault
	for _, line := range fields.Values("Requires-Dist") {
		if !forExtra().MatchString(line) && len(names) < maxNames {
			names = append(names, mission.FoldPackage(requirement().FindString(line)))
		}
	}
	return names
}

// ofWheel goes from entry to entry, since a zip file's index is at its end and a wheel may be gigabytes long.
func ofWheel(stream io.Reader) []string {
	// With this, the decompressor reads no further than its entry.
	body := bufio.NewReader(stream)
	for {
		var entry struct {
			Signature                  uint32
			_, Flags, Method           uint16
			_, _, StoredBytes, _       uint32
			NameBytes, ExtraFieldBytes uint16
		}
		if binary.Read(body, binary.LittleEndian, &entry) != nil || entry.Signature != 0x04034b50 {
			return nil
		}
		head, _ := io.ReadAll(io.LimitReader(body, int64(entry.NameBytes)+int64(entry.ExtraFieldBytes))) // the next read fails too
		content := io.LimitReader(body, int64(entry.StoredBytes))
		if name := string(head[:min(len(head), int(entry.NameBytes))]); strings.HasSuffix(name, ".dist-info/METADATA") && strings.Count(name, "/") == 1 {
			if entry.Method != 0 {
				content = flate.NewReader(body)
			}
			return ofMetadata(content)
		}
		const sizeFollows, descriptorBytes = 1 << 3, 16
		if entry.Flags&sizeFollows != 0 && entry.Method != 0 {
			content = io.MultiReader(io.LimitReader(flate.NewReader(body), maxListBytes), io.LimitReader(body, descriptorBytes))
		}
		_, _ = io.Copy(io.Discard, content) // likewise
	}
}

func ofGoMod(body io.Reader) (names []string) {
	text, _ := io.ReadAll(io.LimitReader(body, maxManifestBytes)) // a part of it names fewer
	file, err := modfile.ParseLax("go.mod", text, nil)
	for i := 0; err == nil && i < min(len(file.Require), maxNames); i++ {
		if name, err := module.EscapePath(file.Require[i].Mod.Path); err == nil {
			if names = append(names, name); !IsRelease(file.Require[i].Mod.Version) {
				names = append(names, name+"@"+file.Require[i].Mod.Version)
			}
		}
	}
	return names
}

// ofCargoIndex takes those of every version, as ofNPM does. A line of the file describes one.
func ofCargoIndex(body io.Reader) []string {
	names := map[string]bool{}
	for lines := jsontext.NewDecoder(io.LimitReader(body, maxListBytes)); len(names) < maxNames; {
		var line struct {
			Vers string
			Deps []struct{ Name, Package, Kind, Registry string }
		}
		if json.UnmarshalDecode(lines, &line, json.MatchCaseInsensitiveNames(true)) != nil {
			break
		}
		if !IsRelease(line.Vers) {
			names["@"+line.Vers] = true
		}
		for _, needed := range line.Deps {
			if needed.Kind != "dev" && needed.Registry == "" && len(names) < maxNames {
				names[mission.FoldPackage(cmp.Or(needed.Package, needed.Name))] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}
