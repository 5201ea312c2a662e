package lockfile

import (
	"errors"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

var (
	crateName    = lazy.Regexp(`^[A-Za-z0-9][\w-]{0,63}$`)
	crateVersion = lazy.Regexp(`^\d+\.\d+\.\d+[\w.+-]{0,64}$`)
)

// parseCargo gives NAME and NAME@VERSION for each crate from a registry. A workspace's own have no source.
func parseCargo(_ string, data []byte) (entries []string, err error) {
	var packages []map[string]string
	err = walkTOML(data, func(key, text string) {
		if key == ".package" {
			packages = append(packages, map[string]string{})
		} else if member, found := strings.CutPrefix(key, ".package."); found && packages != nil {
			packages[len(packages)-1][member] = text
		}
	})
	if err != nil {
		return nil, errors.New("the lockfile is not a Cargo.lock; run cargo generate-lockfile")
	}
	for _, crate := range packages {
		kind, _, _ := strings.Cut(crate["source"], "+")
		if (kind == "registry" || kind == "sparse") && crateName().MatchString(crate["name"]) && crateVersion().MatchString(crate["version"]) {
			name := mission.FoldPackage(crate["name"])
			entries = append(entries, name, name+"@"+crate["version"])
		}
	}
	return entries, nil
}
