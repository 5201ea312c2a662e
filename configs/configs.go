// Package configs holds the data that is built into the binary.
package configs

import (
	"embed"
	"io/fs"
)

//go:embed agents capabilities missions profiles schema gateway.yaml
var files embed.FS

// Files returns the agent presets under agents/, the bundled capability files under capabilities/, the profiles
// under profiles/, the example Missions under missions/, the JSON Schemas under schema/,
// and the annotated gateway.yaml.
func Files() fs.FS { return files }
