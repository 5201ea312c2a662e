package lockfile

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/mod/module"
)

// parseGoSum gives MODULE and MODULE@VERSION for each line, and
// MODULE@VERSION@zip where the line covers the source and not go.mod alone.
// Both parts are in the proxy protocol's case encoding, "!a" for "A".
func parseGoSum(path string, data []byte) ([]string, error) {
	if name := filepath.Base(path); name == "go.mod" || name == "go.work" {
		return toolchainEntries(data), nil
	}
	var entries []string
	number := 0
	for line := range strings.Lines(string(data)) {
		number++
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if len(fields) != 3 || !strings.HasPrefix(fields[2], "h1:") {
			return nil, fmt.Errorf("line %d is not a line of a go.sum; give the module's go.sum", number)
		}
		version, onlyGoMod := strings.CutSuffix(fields[1], "/go.mod")
		escapedPath, pathErr := module.EscapePath(fields[0])
		escapedVersion, versionErr := module.EscapeVersion(version)
		if pathErr != nil || versionErr != nil || module.CanonicalVersion(version) != version {
			return nil, fmt.Errorf("line %d has no valid module path and version; run go mod tidy", number)
		}
		entries = append(entries, escapedPath, escapedPath+"@"+escapedVersion)
		if !onlyGoMod {
			entries = append(entries, escapedPath+"@"+escapedVersion+"@zip")
		}
	}
	return entries, nil
}
