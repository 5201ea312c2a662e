package lockfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// A download's address follows one of these keys, or stands in place of a version.
var downloadAddress = lazy.Regexp(`(?:\b(?:resolved"?:? |tarball: |repo: |(?:url|git|registry|source) = )["']?|\w ?@ ?)(?:git\+|sparse\+)?(?:https?|ssh)://` +
	`(?:[^\s"'/]*@)?([A-Za-z0-9.-]{1,253})(?::\d+)?[/"']`)

// Hosts lists the hosts that a lockfile says to download from. They are the file's
// claims, to tell the user what a draft leaves out, and must never become grants.
func Hosts(path string) []string {
	if slices.Contains([]string{"package.json", "pyproject.toml", "setup.py"}, filepath.Base(path)) {
		return nil
	}
	data, _ := readBounded(path) // Read reports the error
	hosts := map[string]bool{}
	for _, match := range downloadAddress().FindAllSubmatch(data, maxEntries) {
		hosts[strings.ToLower(string(match[1]))] = true
	}
	return slices.Sorted(maps.Keys(hosts))
}
