package project

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// These are built into cargo, whose command for printing its settings is not stable.
const (
	cratesIndex     = "https://index.crates.io"
	cratesDownloads = "https://static.crates.io/crates"
	// maxReplacements ends a chain of sources that replace one another.
	maxReplacements = 8
)

var cargoClient = &client{ask: askCargo}

func cargoClients(string, []string) []*client { return []*client{cargoClient} }

// cargoSettings lists the user's files, of which cargo reads the first that exists.
func cargoSettings(home string) []string {
	home = cmp.Or(home, filepath.Join(os.Getenv("HOME"), ".cargo"))
	return []string{filepath.Join(home, "config"), filepath.Join(home, "config.toml")}
}

func askCargo(_ context.Context, p *programs) (settings, error) {
	var file struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	paths := cargoSettings(p.variable("CARGO_HOME"))
	if toml.Unmarshal([]byte(cmp.Or(string(p.settingsFile(paths[0])), string(p.settingsFile(paths[1])))), &file) != nil {
		return settings{}, errors.New("your Cargo config.toml is not well formed")
	}
	name := "crates-io"
	for range maxReplacements {
		name = cmp.Or(file.Source[name].ReplaceWith, name)
	}
	if name == "crates-io" {
		return settings{url: cratesIndex, more: []Input{{"downloads", []string{cratesDownloads}}}}, nil
	}
	index, isSparse := strings.CutPrefix(cmp.Or(file.Source[name].Registry, file.Registries[name].Index), "sparse+")
	if !isSparse {
		return settings{}, errors.New("your Cargo settings replace the default registry with a source that is no sparse index")
	}
	return settings{url: index, hints: []string{"If dl in this index's config.json is on another host, add downloads: URL."}}, nil
}
