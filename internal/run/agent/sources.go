package agent

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// fact is one thing that a draft takes from files which an agent can write.
type fact struct {
	files []string
	// key changes with all that affects the draft, and source is that of the terms which come from it.
	key, source string
}

// factsOf reads the origin, the package clients' settings and the lockfiles. It runs none of those clients.
func factsOf(ctx context.Context, workDir string) []fact {
	remote, _ := project.Origin(ctx, workDir) // having none is a fact too
	origin, settings := originSource(remote.String()), settingsSource()
	facts := []fact{
		{[]string{filepath.Join(project.Root(workDir), ".git", "config")}, origin, origin},
		{project.SettingsFiles(), settings, settings},
	}
	lockfiles, pom := project.Lockfiles(workDir)
	if pom != "" {
		facts = append(facts, fact{append(project.SettingsFiles(), pom), mavenSource(), mavenSource()})
	}
	for _, file := range lockfiles {
		// The file's name and its addresses decide which registry its packages are granted at.
		registry := keyOf(file.Path, file.LockedBy, strings.Join(lockfile.Hosts(file.Path), " "))
		entries, _ := lockfile.Read(file.Kind, file.Path) // a draft grants nothing of an unreadable one
		for _, entry := range entries {
			facts = append(facts, fact{[]string{file.Path}, keyOf(registry, entry), keyOf(entry)})
		}
	}
	return facts
}

func originSource(origin string) string { return keyOf("origin", origin) }

// mavenSource stands for a pom.xml, which brings the whole of the repository that the settings name.
func mavenSource() string { return keyOf("maven", settingsSource()) }

func settingsSource() string {
	contents := []string{"settings"}
	for _, path := range project.SettingsFiles() {
		content, _ := regularfile.Read(path, maxFileBytes) // a missing file counts as an empty one
		contents = append(contents, string(content))
	}
	return keyOf(contents...)
}
