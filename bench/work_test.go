//go:build linux

package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// job is a command that a user waits for, in a project of its own.
type job struct {
	name, project, mission string
	env, command           []string
	// fresh has each run start with an empty home, and without what the last one left in the project.
	fresh bool
}

func timed(b *testing.B, command *exec.Cmd) time.Duration {
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v\n%s", command.Args, err, output)
	}
	return time.Since(began)
}

func (r *rig) shell(dir, script string) {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@bench.test"}
	timed(r.b, command)
}

// compareTimes has the two take turns, after a warm-up, and reports the median of the rounds' ratios.
func compareTimes(work, baseline string, turns int, target float64, ours, theirs func() time.Duration) {
	var byOurs, byTheirs []time.Duration
	ours()
	theirs()
	for range turns {
		byOurs, byTheirs = append(byOurs, ours()), append(byTheirs, theirs())
	}
	ratio, text := ratios(byOurs, byTheirs)
	report(work, milliseconds(median(byOurs)), baseline+": "+milliseconds(median(byTheirs)), fmt.Sprintf("%s, for at most %.2f x", text, target), ratio <= target)
}

// compareJob times the whole of `run`, with its start and its listing of changes. Outside, bubblewrap only
// gives the command a hosts file, so that the upstreams' names lead to loopback.
func (r *rig) compareJob(j job) {
	g, hosts := r.gatewayState(""), r.write("hosts", []byte("127.0.0.1 localhost "+apiHost+" "+filesHost+"\n"))
	args := []string{"run", "-q", "--mission", r.write("mission.yaml", []byte("version: 2\naccept_trifecta: true\nfiles: {workspace: copy}\n"+j.mission))}
	if j.fresh {
		args = append(args, "--fresh")
	}
	g.env = append(g.env, j.env...)
	clean := func() {
		if j.fresh {
			r.shell(j.project, "git clean -qffdx; rm -rf ../home "+g.stateDir+"/workspaces")
		}
		r.shell(j.project, "sync")
	}
	compareTimes(j.name, "outside", max(1, *rounds-2), 1.15, func() time.Duration {
		clean()
		command := g.command(slices.Concat(args, []string{"--"}, j.command)...)
		command.Dir = j.project
		return timed(r.b, command)
	}, func() time.Duration {
		clean()
		command := exec.Command("bwrap", append([]string{"--dev-bind", "/", "/", "--ro-bind", hosts, "/etc/hosts"}, j.command...)...)
		command.Dir = j.project
		command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.path("home"), "npm_config_cafile=" + r.path("ca.crt"), "GIT_SSL_CAINFO=" + r.path("ca.crt")}, j.env...)
		return timed(r.b, command)
	})
}

// newProject commits what has been written under project/.
func (r *rig) newProject(ignored string) string {
	r.write("project/.gitignore", []byte(ignored))
	r.shell(r.path("project"), "git init -q; git add .; git commit -qm start")
	return r.path("project")
}

func BenchmarkInstall(b *testing.B) {
	const packages, filesInEach, fileBytes = 1000, 10, 3000
	r := newRig(b)
	registry, source := "https://"+filesHost+":"+r.nginx+"/bulk", text(packages*filesInEach*fileBytes)
	var needs, locked []string
	for i := range packages {
		name := fmt.Sprint("package-", i)
		files := map[string][]byte{"package.json": fmt.Appendf(nil, `{"name":%q,"version":"1.0.0"}`, name)}
		for j := range filesInEach - 1 {
			files[fmt.Sprintf("lib/%d.js", j)], source = source[:fileBytes], source[fileBytes:]
		}
		path, content := "/"+name+"/-/"+name+"-1.0.0.tgz", tarball(b, files)
		r.write("bulk"+path, content)
		hash := sha512.Sum512(content)
		needs = append(needs, fmt.Sprintf(`%q:"1.0.0"`, name))
		locked = append(locked, fmt.Sprintf(`"node_modules/%s":{"version":"1.0.0","resolved":%q,"integrity":"sha512-%s"}`, name, registry+path, base64.StdEncoding.EncodeToString(hash[:])))
	}
	manifest := `{"name":"project","dependencies":{` + strings.Join(needs, ",") + `}}`
	r.write("project/package.json", []byte(manifest))
	lockfile := r.write("project/package-lock.json", []byte(`{"lockfileVersion":3,"packages":{"":`+manifest+`,`+strings.Join(locked, ",")+`}}`))
	r.compareJob(job{
		name: "`npm ci` of 1,000 packages", project: r.newProject("node_modules\n"), fresh: true,
		mission: fmt.Sprintf("grants: [{profile: npm, with: {registry: %q, lockfile: %q}, egress_bytes: 1MB}]", registry, lockfile),
		command: []string{"npm", "ci", "--no-audit", "--fetch-retries=0", "--no-update-notifier", "--registry", registry},
	})
}

func tarball(b *testing.B, files map[string][]byte) []byte {
	var content bytes.Buffer
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for name, text := range files {
		must(b, archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))}))
		_, err := archive.Write(text)
		must(b, err)
	}
	must(b, archive.Close())
	must(b, compressed.Close())
	return content.Bytes()
}

func BenchmarkClone(b *testing.B) {
	const files, fileBytes = 2000, 100_000
	r, random := newRig(b), rand.NewChaCha8([32]byte{})
	for i := range files {
		content := make([]byte, fileBytes)
		_, _ = random.Read(content) // it never fails
		r.write(fmt.Sprintf("seed/%d/%d", i%50, i), content)
	}
	r.shell(r.path("seed"), "git init -q; git config core.compression 0; git add .; git commit -qm start; git repack -qadb --window=0; mkdir -p ../git/acme; mv .git ../git/acme/large.git")
	host := apiHost + ":" + r.streams
	r.compareJob(job{
		name: "`git clone` of 200 MB", project: r.newProject("vendor\n"), fresh: true,
		mission: fmt.Sprintf("grants: [{profile: github, with: {host: %q, repo: acme/large}, credential: api, allow: [clone]}]", host),
		command: []string{"git", "clone", "-q", "https://" + host + "/acme/large.git", "vendor/large"},
	})
}

// BenchmarkBuild builds this program, with the caches that the benchmark's own build has filled.
func BenchmarkBuild(b *testing.B) {
	r := newRig(b)
	r.shell("..", "git clone -q . "+r.path("project"))
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	must(b, err)
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	r.compareJob(job{
		name: "A warm `go build`", project: r.path("project"),
		env:     []string{"GOCACHE=" + build, "GOMODCACHE=" + modules, "GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0"},
		command: []string{"go", "build", "-trimpath", "-o", "/dev/null", "./cmd/egress-pep"},
	})
}

func BenchmarkRun(b *testing.B) {
	g := newRig(b).gatewayState("")
	compareTimes("`run -- true`", "bubblewrap", 8**rounds+1, 5, func() time.Duration { return timed(b, g.command("run", "-q", "--", "true")) }, func() time.Duration {
		return timed(b, exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "true"))
	})
}
