package doctor

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
)

// Secrets checks the config's own credentials, and those of the profiles' defaults
// that the grants use.
func Secrets(ctx context.Context, loaded *config.Config, grants []*mission.Grant) (findings []Finding) {
	for _, name := range slices.Sorted(maps.Keys(loaded.Credentials)) {
		if loaded.IsDefault(name) && !slices.ContainsFunc(grants, func(g *mission.Grant) bool { return g.Credential == name }) {
			continue
		}
		check, credential := "credential "+safetext.Short(name), loaded.Credentials[name]
		if err := loaded.CheckSecret(ctx, name); err != nil {
			findings = append(findings, Failure(check, err, "put the secret in a file there that this user can read"))
		} else if credential.Supplied {
			findings = append(findings, Passed(check, "its secret comes with each Mission"))
		} else {
			findings = append(findings, describeSources(check, credential.Sources()))
		}
	}
	return findings
}

func describeSources(check string, sources []custody.Source) Finding {
	finding := Passed(check, "its secret is in place")
	for _, source := range sources {
		if info, err := os.Stat(source.File); err == nil && info.Mode().Perm()&0o004 != 0 {
			return Finding{check, Warning, source.File + " is readable by all users", "run chmod 600 on it"}
		}
		if len(source.Command) > 0 {
			finding = Finding{check, Skipped, "its command was not run, since it may use the network", "run it by hand to try it"}
		}
	}
	return finding
}
