package test

import (
	"net/http"
	"strings"
	"testing"
)

func TestADraftBoundsWhatReadsCanCarry(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	w.mockRegistries()
	w.needSandbox("npm", "node", "python3", "go")
	w.initRepository("https://github.com/acme/widgets.git")
	w.write(".npmrc", "registry="+packagesNPM+"/\n")
	w.initMission(0, "--issue 42 -o ../mission.yaml")
	draft := strings.Replace(w.read("mission.yaml"), `, lockfile: project/requirements.txt}`, `, files: "`+packagesFiles+`", lockfile: project/requirements.txt}`, 1)
	contains(t, draft, "\nversion: 2\n")
	contains(t, w.cli("mission", "check", "mission.yaml"), `sends at most 950000 bytes, shared within the entry "npm"`, "has no bound of its own")

	// The push is of 2 MB, which the bound on reads must not count.
	w.expect(0, w.confine(draft+"files: shared\n", "sh", "-ec", "("+githubJob+")\n"+packagesJob), packagesJobOutput, "the GitHub job is done")

	_, _, a := w.served(draft)
	before, stolen := len(w.upstream.all()), strings.Repeat("~", 1900)
	padded := []string{"If-None-Match: " + stolen, "Accept: " + stolen, "X-Padding: " + stolen, "Cookie: " + stolen}
	for _, read := range []func() reply{
		func() reply { return a.get(packagesNPM+"/pad", padded...) },
		func() reply { return a.get(packagesIndex+"/tiny-lib/", "Authorization: "+strings.Repeat(stolen, 30)) },
		func() reply {
			return a.get(packagesProxy+"/code.test/!acme/greet/@v/list", "Authorization: "+strings.Repeat(stolen, 30))
		},
		func() reply {
			return a.post("https://github.com/acme/widgets.git/git-upload-pack", strings.Repeat(stolen, 100))
		},
		func() reply {
			return a.get("https://api.github.com/repos/acme/widgets/issues?" + strings.Repeat(stolen, 10))
		},
		func() reply { return a.get("https://api.github.com/rate_limit?" + stolen) },
		func() reply {
			return a.get("https://github.com/acme/widgets.git/info/refs?service=git-receive-pack", padded...)
		},
	} {
		answer := read()
		for sent := 0; sent < 300 && answer.code != http.StatusTooManyRequests && answer.code != http.StatusForbidden; sent++ {
			answer = read()
		}
		contains(t, answer.body, "quota_exceeded", "egress_bytes of the entry")
	}
	carried := 0
	for _, got := range w.upstream.all()[before:] {
		carried += strings.Count(got.uri+got.body, "~")
		for _, values := range got.header {
			carried += strings.Count(strings.Join(values, ""), "~")
		}
	}
	if carried < 3_000_000 || carried >= 4_000_000 {
		t.Errorf("reads carried %d bytes that the agent chose, want from 3 to 4 MB", carried)
	}
}
