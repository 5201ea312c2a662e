package test

import (
	"fmt"
	"strings"
	"testing"
)

func TestInitFindsLockfilesInSubfolders(t *testing.T) {
	w := packagesWorld(t)
	w.initRepository("https://github.com/acme/widgets.git")
	w.write("project/web, [old]/package-lock.json", `{"lockfileVersion": 3, "packages": {"node_modules/nested": {"version": "1.0.0"}}}`)
	w.write("project/core\x1b[2J\n/Gemfile", "")
	w.write("project/broken/package-lock.json", "{")
	out := w.initMission(0, "--model anthropic")
	file := w.read("project/mission.yaml")
	contains(t, file, `lockfile: [package-lock.json, "web, [old]/package-lock.json"]}`)
	for _, text := range []string{file, out.stderr} {
		contains(t, text, "kipped broken/package-lock.json: the lockfile is not", "/Gemfile: there is no profile for RubyGems")
		initLacks(t, text, "\x1b", "\n/Gemfile")
	}
	for _, name := range []string{"pad", "nested"} {
		w.cli("mission", "test", "project/mission.yaml", w.write("cases.yaml",
			"version: 1\ncases: [{url: '"+packagesNPM+"/"+name+"', expect: permit}, {url: '"+packagesNPM+"/unlocked', expect: deny}]"))
	}
}

func TestInitLeavesOutWhatWouldNotFit(t *testing.T) {
	w := managersWorld(t, "")
	for project := range 8 {
		var sums strings.Builder
		for module := range 1000 {
			fmt.Fprintf(&sums, "code.test/project-%d/%s/module-%d v1.0.0 h1:x=\n", project, strings.Repeat("long", 6), module)
		}
		w.write(fmt.Sprintf("project/%d/go.sum", project), sums.String())
	}
	contains(t, w.initMission(0, "").stderr, "7/go.sum: the packages would not fit")
	w.cli("mission", "check", "project/mission.yaml")
}
