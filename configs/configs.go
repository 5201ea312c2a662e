// Package configs holds the data that is built into the binary.
package configs

import (
	"embed"
	"io/fs"
)

//go:embed capabilities missions gateway.yaml
var files embed.FS

// Files returns the bundled capability files under capabilities/, the example
// Missions under missions/, and the annotated gateway.yaml.
func Files() fs.FS { return files }
