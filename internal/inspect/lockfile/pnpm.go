package lockfile

import (
	"errors"
	"slices"
	"strings"
)

// parsePNPM reads every document: from version 11 on, pnpm may lock itself and its
// plug-ins in one that comes before the project's.
func parsePNPM(data []byte) ([]string, error) {
	documents, err := yamlDocuments(data, "pnpm install --lockfile-only")
	var entries []string
	for _, document := range documents {
		format, _, _ := strings.Cut(member(document, "lockfileVersion").Value, ".")
		if !slices.Contains([]string{"5", "6", "9"}, format) {
			return nil, errors.New("the lockfile is not a pnpm-lock.yaml of version 5, 6 or 9; make one with pnpm install --lockfile-only")
		}
		for key := range members(member(document, "packages")) {
			entries = append(entries, npmEntries(splitPNPMKey(format, key))...)
		}
	}
	return entries, err
}

// splitPNPMKey reads /NAME/VERSION_PEERS in version 5, /NAME@VERSION(PEERS) in 6, and
// NAME@VERSION in 9. What is not from a registry has an address in place of the version.
func splitPNPMKey(format, key string) (name, version string) {
	key, _, _ = strings.Cut(strings.TrimPrefix(key, "/"), "(")
	if at := strings.LastIndex(key, "/"); format == "5" && at > 0 {
		version, _, _ = strings.Cut(key[at+1:], "_")
		return key[:at], version
	}
	return splitSpecifier(key)
}
