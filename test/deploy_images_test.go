//go:build deploy

package test

import (
	"archive/tar"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// toolPatience allows for a build with nothing cached, on a busy machine.
const toolPatience = 20 * time.Minute

// tool is a program of the machine's, which runs as the test's own user.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		unavailable(t, name+" is not installed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), toolPatience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, name, args...)
}

func attemptTool(command *exec.Cmd) outcome {
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return outcome{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func outputOf(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	out := attemptTool(command)
	if out.status != 0 {
		t.Fatalf("%v: %s", command.Args, out)
	}
	return strings.TrimSpace(out.stdout)
}

// rootfs is a base image on its way from local files to `docker import`.
type rootfs struct {
	t       *testing.T
	archive *tar.Writer
	has     map[string]bool
}

func writeRootfs(t *testing.T, path string, fill func(*rootfs)) {
	t.Helper()
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	r := &rootfs{t, tar.NewWriter(file), map[string]bool{"/": true}}
	r.add(tar.Header{Typeflag: tar.TypeDir, Name: "/tmp", Mode: 0o1777}, nil)
	r.busybox()
	fill(r)
	must(t, r.archive.Close())
}

func importImage(t *testing.T, name string, fill func(*rootfs), changes ...string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "rootfs.tar")
	writeRootfs(t, archive, fill)
	args := []string{"import"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	outputOf(t, tool(t, "docker", append(args, archive, name)...))
	t.Cleanup(func() { outputOf(t, exec.Command("docker", "rmi", name)) })
}

func (r *rootfs) add(header tar.Header, content []byte) {
	if r.has[header.Name] {
		return
	}
	r.has[header.Name] = true
	r.add(tar.Header{Typeflag: tar.TypeDir, Name: path.Dir(header.Name), Mode: 0o755}, nil)
	header.Name, header.Size, header.ModTime = header.Name[1:], int64(len(content)), time.Now()
	must(r.t, r.archive.WriteHeader(&header))
	_, err := r.archive.Write(content)
	must(r.t, err)
}

func (r *rootfs) write(name, content string) {
	r.add(tar.Header{Name: name, Mode: 0o755}, []byte(content))
}

func (r *rootfs) copyAs(from, to string) {
	if !r.has[to] {
		content, err := os.ReadFile(from)
		must(r.t, err)
		r.add(tar.Header{Name: to, Mode: 0o755}, content)
	}
}

// copy takes the files that match a pattern, and all below the directories that do.
func (r *rootfs) copy(pattern string) {
	matches, err := filepath.Glob(pattern)
	must(r.t, err)
	for _, match := range matches {
		must(r.t, filepath.WalkDir(match, func(name string, _ fs.DirEntry, err error) error {
			if info, _ := os.Stat(name); info != nil && info.Mode().IsRegular() {
				r.copyAs(name, name)
			}
			return err
		}))
	}
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// program copies a program into /bin, or under its own path if it has one, with its libraries.
func (r *rootfs) program(name string) {
	from := tool(r.t, name).Path
	if !path.IsAbs(name) {
		name = "/bin/" + name
	}
	r.copyAs(from, name)
	// ldd fails on a static program, which needs none.
	for _, library := range libraryPath.FindAllStringSubmatch(attemptTool(tool(r.t, "ldd", from)).stdout, -1) {
		r.copyAs(library[1], library[1])
	}
}

func (r *rootfs) busybox() {
	r.program("busybox")
	for _, applet := range strings.Fields(outputOf(r.t, tool(r.t, "busybox", "--list"))) {
		r.add(tar.Header{Typeflag: tar.TypeSymlink, Name: "/bin/" + applet, Linkname: "busybox"}, nil)
	}
}

// importGoImage stands in for the golang image. It has the part of Go and of the module
// cache that the Dockerfile compiles, and their build cache, so its build needs no
// network and little time.
func importGoImage(t *testing.T, name string) {
	t.Helper()
	env := decode[struct{ GOROOT, GOMODCACHE, GOCACHE, GOTOOLDIR string }](t, outputOf(t, tool(t, "go", "env", "-json")))
	list := tool(t, "go", "list", "-deps", "-export", "-trimpath", "-json", "../cmd/egress-pep", "../deploy/compose/mock")
	list.Env = append(os.Environ(), "CGO_ENABLED=0")
	packages := json.NewDecoder(strings.NewReader(outputOf(t, list)))
	importImage(t, name, func(r *rootfs) {
		r.copy("/etc/ssl/certs/ca-certificates.crt")
		for _, part := range []string{"VERSION", "go.env", "bin/go", "pkg/include", "src/runtime/cgo/*.h"} {
			r.copy(filepath.Join(env.GOROOT, part))
		}
		for _, part := range []string{"asm", "compile", "link"} {
			r.copy(filepath.Join(env.GOTOOLDIR, part))
		}
		r.copy(filepath.Join(env.GOROOT, "src", "go.mod"))
		r.copy(filepath.Join(env.GOROOT, "src", "vendor", "modules.txt"))
		for packages.More() {
			var p listedPackage
			must(t, packages.Decode(&p))
			r.seed(p, env.GOCACHE)
		}
	}, "ENV PATH=/bin:"+env.GOROOT+"/bin GOROOT="+env.GOROOT+" GOMODCACHE="+env.GOMODCACHE+" GOCACHE="+env.GOCACHE+" GOPROXY=off GOTOOLCHAIN=local")
}

type listedPackage struct {
	Dir, Export, BuildID                           string
	GoFiles, SFiles, HFiles, SysoFiles, EmbedFiles []string
	Module                                         struct {
		Main       bool
		Dir, GoMod string
	}
}

func (r *rootfs) seed(p listedPackage, cacheDir string) {
	// A cache entry is named after its action, with which the build id starts.
	start, _, _ := strings.Cut(p.BuildID, "/")
	if action, _ := base64.RawURLEncoding.DecodeString(start); len(action) > 0 {
		r.copy(filepath.Join(cacheDir, hex.EncodeToString(action[:1]), hex.EncodeToString(action)+"*-a"))
		r.copy(p.Export)
	}
	// The project's own sources come through the build context alone.
	if p.Module.Main {
		return
	}
	for _, name := range slices.Concat(p.GoFiles, p.SFiles, p.HFiles, p.SysoFiles, p.EmbedFiles) {
		r.copyAs(filepath.Join(p.Dir, name), filepath.Join(p.Dir, name))
	}
	if p.Module.GoMod != "" {
		r.copy(filepath.Join(p.Module.Dir, "go.mod"))
		for _, kind := range []string{".mod", ".info", ".ziphash"} {
			r.copy(strings.TrimSuffix(p.Module.GoMod, ".mod") + kind)
		}
	}
}

// postgresEntrypoint does what docker-compose.yml relies on in the postgres image.
const postgresEntrypoint = `#!/bin/sh -e
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  echo "$POSTGRES_PASSWORD" >/tmp/password
  initdb --username "$POSTGRES_USER" --pwfile /tmp/password --no-locale --encoding UTF8 --no-sync
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
`

func importPostgresImage(t *testing.T, name string) {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if servers == nil {
		unavailable(t, "Debian's postgresql is not installed")
	}
	bin := filepath.Dir(servers[0])
	importImage(t, name, func(r *rootfs) {
		for _, program := range []string{"postgres", "initdb", "pg_isready"} {
			r.program(filepath.Join(bin, program))
		}
		r.copy(filepath.Join(bin, "../lib/plpgsql.so"))
		r.copy(filepath.Join(bin, "../lib/dict_snowball.so"))
		r.copy("/usr/share/postgresql")
		r.copy("/usr/share/zoneinfo/UTC")
		r.write("/etc/passwd", "postgres:x:999:999::/var/lib/postgresql:/bin/sh\n")
		r.write("/entrypoint", postgresEntrypoint)
		r.add(tar.Header{Typeflag: tar.TypeDir, Name: "/var/lib/postgresql/data", Mode: 0o700, Uid: 999, Gid: 999}, nil)
	}, "ENV PATH=/bin:"+bin+" PGDATA=/var/lib/postgresql/data", `ENTRYPOINT ["/entrypoint"]`)
}
