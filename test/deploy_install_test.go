//go:build deploy

package test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// worksAlone requires demo and run of a binary, in a directory far from the checkout.
func (w *world) worksAlone(installed string) {
	w.t.Helper()
	run := func(args ...string) outcome { return w.launch(w.program(installed, args...)).wait() }
	contains(w.t, run("demo").String(), "status 0\n", "attacker's server: 0", "verified")
	if runtime.GOOS != "linux" {
		return
	}
	w.need("curl")
	out := run("run", "--allow", "https://docs.test", "--", "sh", "-c", "curl -sS https://docs.test/installed && ! curl -sS https://other.test/")
	contains(w.t, out.String(), "status 0\n", "403")
	w.upstream.expect(1)
	equal(w.t, "request", w.upstream.last().uri, "/installed")
}

func TestDeployArchives(t *testing.T) {
	dist := os.Getenv("EGRESS_PEP_TEST_DIST")
	if dist == "" {
		unavailable(t, "EGRESS_PEP_TEST_DIST does not name GoReleaser's output; run .ci/run release")
	}
	w := newWorld(t)
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(dist, name))
		must(t, err)
		return content
	}
	version := decode[struct{ Version string }](t, string(read("metadata.json"))).Version
	for _, target := range [][2]string{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}} {
		name := fmt.Sprintf("egress-pep_%s_%s_%s", version, target[0], target[1])
		contains(t, string(read("checksums.txt")), fmt.Sprintf("%x  %s.tar.gz", sha256.Sum256(read(name+".tar.gz")), name))
		outputOf(t, tool(t, "tar", "-C", w.dir, "-xzf", filepath.Join(dist, name+".tar.gz")))
		for _, file := range []string{"deploy/systemd/egress-pep.service", "deploy/apparmor/egress-pep", "configs/gateway.yaml", "docs/guides/install.md"} {
			equal(t, name+" has "+file, w.read(filepath.Join(name, file)) != "", true)
		}
		installed := filepath.Join(w.dir, name, "egress-pep")
		info, err := buildinfo.ReadFile(installed)
		must(t, err)
		contains(t, info.String(), "GOOS="+target[0], "GOARCH="+target[1], "CGO_ENABLED=0")
		if target[0] == "darwin" {
			relay, err := buildinfo.ReadFile(installed + "-linux-" + target[1])
			must(t, err)
			contains(t, relay.String(), "GOOS=linux", "GOARCH="+target[1])
		} else {
			program, err := elf.Open(installed)
			must(t, err)
			equal(t, name+" needs a loader", slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
			must(t, program.Close())
		}
		if target == [2]string{runtime.GOOS, runtime.GOARCH} {
			contains(t, outputOf(t, w.program(installed, "--version")), "v"+version)
			w.worksAlone(installed)
		}
	}
}

func TestDeployGoInstall(t *testing.T) {
	const module, version = "github.com/egress-pep/egress-pep", "v0.0.1"
	w, repository := newWorld(t), copyCheckout(t)
	gitConfig := "GIT_CONFIG_GLOBAL=" + w.write("gitconfig", fmt.Sprintf(
		"[user]\nname = Test\nemail = test@example.com\n[url \"file://%s\"]\ninsteadOf = https://%s\n", repository, module))
	for _, step := range []string{"init", "add .", "commit -m release", "tag " + version} {
		git := tool(t, "git", words(step)...)
		git.Dir, git.Env = repository, append(os.Environ(), gitConfig)
		outputOf(t, git)
	}
	// A module cache of its own, so that this version stays out of the machine's. That
	// one serves the requirements, and git may open nothing but files.
	outputOf(t, tool(t, "go", "mod", "download"))
	requirements := "file://" + filepath.Join(outputOf(t, tool(t, "go", "env", "GOMODCACHE")), "cache", "download")
	install := tool(t, "go", "install", "-trimpath", "-modcacherw", module+"/cmd/egress-pep@"+version)
	install.Dir = w.dir
	install.Env = append(os.Environ(), gitConfig, "GIT_ALLOW_PROTOCOL=file", "GOPRIVATE="+module, "GOPROXY="+requirements, "GOSUMDB=off",
		"GOMODCACHE="+t.TempDir(), "GOBIN="+w.dir, "CGO_ENABLED=0")
	outputOf(t, install)
	must(t, os.RemoveAll(repository))

	installed := filepath.Join(w.dir, "egress-pep")
	contains(t, outputOf(t, w.program(installed, "--version")), version)
	w.worksAlone(installed)
}

func readDeployFile(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("../deploy", name))
	must(t, err)
	return string(content)
}

func TestDeploySystemdUnit(t *testing.T) {
	w := newWorld(t)
	if strings.Contains(readDeployFile(t, "systemd/egress-pep.service"), "RestartPreventExitStatus") {
		t.Error("the unit must restart after any status: a crash has the same as a bad file")
	}
	// verify insists that the program exists.
	unit := w.write("egress-pep.service", strings.ReplaceAll(readDeployFile(t, "systemd/egress-pep.service"), "/usr/local/bin/egress-pep", binary(t)))
	must(t, os.Chmod(unit, 0o644))
	// A key that it does not know is only a warning.
	equal(t, "verify", attemptTool(tool(t, "systemd-analyze", "verify", unit)), outcome{})
	t.Log(outputOf(t, tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)))
}

func TestDeployAppArmorProfile(t *testing.T) {
	w, profile := newWorld(t), readDeployFile(t, "apparmor/egress-pep")
	contains(t, profile, "abi <abi/4.0>,", "\n  userns,\n", "flags=(unconfined)")
	if _, err := os.Stat("/etc/apparmor.d/abi/4.0"); err != nil {
		t.Log("this AppArmor is older than 4.0, so the abi line and the userns rule are not parsed")
		profile = strings.NewReplacer("abi/4.0", "abi/3.0", "  userns,\n", "").Replace(profile)
	}
	outputOf(t, tool(t, "apparmor_parser", "--skip-kernel-load", "--skip-cache", w.write("profile", profile)))
	equal(t, "name", outputOf(t, tool(t, "apparmor_parser", "--names", w.write("profile", profile))), "egress-pep")
}
