// Package container runs a relay and its command in a Docker or Podman container, which has no network and no capability.
package container

import (
	"context"
	"crypto/rand"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	relayPath = "/.egress-pep/egress-pep"
	// engineWait bounds each question to the engine.
	engineWait = time.Minute
)

var engines = []string{"docker", "podman"}

// Image is one that an engine has, and can run a relay in.
type Image struct {
	engine, name string
	isPodman     bool
	// user is who the host's user is inside.
	user  string
	relay string
}

// Find pulls an image that is missing. engine may be "" for the first that is installed.
func Find(ctx context.Context, engine, name string, progress io.Writer) (*Image, error) {
	candidates := engines
	if engine != "" {
		candidates = []string{engine}
	}
	at := slices.IndexFunc(candidates, func(program string) bool { _, err := exec.LookPath(program); return err == nil })
	switch {
	case !slices.Contains(engines, candidates[0]):
		return nil, fmt.Errorf("--engine %s is not supported; use docker or podman", safetext.Quote(engine))
	case at < 0:
		return nil, fmt.Errorf("--image needs %s on your PATH; install it", strings.Join(candidates, " or "))
	case strings.HasPrefix(name, "-"):
		return nil, fmt.Errorf("--image %s is not the name of an image", safetext.Quote(name))
	}
	i := &Image{engine: candidates[at], name: name, user: fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())}
	info, err := i.ask(ctx, "info", "--format", "{{json .}}")
	if err != nil {
		return nil, fmt.Errorf("%w; start the engine, or pick the other with --engine", err)
	}
	var about struct {
		SecurityOptions []string
		Host            *struct{ Security struct{ Rootless bool } }
	}
	if err := json.Unmarshal([]byte(info), &about); err != nil {
		return nil, fmt.Errorf("cannot read the answer of %s info: %w; pick the other engine with --engine", i.engine, err)
	}
	// Podman may be installed under Docker's name. In a rootless engine, root inside is the user outside.
	if i.isPodman = about.Host != nil; slices.Contains(about.SecurityOptions, "name=rootless") || (i.isPodman && about.Host.Security.Rootless) {
		i.user = "0:0"
	}
	inspect := []string{"image", "inspect", "--format", "{{.Architecture}}", name}
	arch, err := i.ask(ctx, inspect...)
	if err != nil {
		pull := exec.CommandContext(ctx, i.engine, "pull", name)
		if pull.Stdout, pull.Stderr = progress, progress; pull.Run() != nil {
			return nil, fmt.Errorf("%s has no image %s, and cannot pull it; build it, or check the name", i.engine, safetext.Quote(name))
		}
		if arch, err = i.ask(ctx, inspect...); err != nil {
			return nil, err
		}
	}
	i.relay, err = findRelay(arch)
	return i, err
}

func (i *Image) ask(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, engineWait)
	defer cancel()
	out, err := exec.CommandContext(ctx, i.engine, args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %s", i.engine, args[0], safetext.OneLine(strings.TrimSpace(string(failure.Stderr))))
	}
	return strings.TrimSpace(string(out)), err
}

// findRelay prefers a Linux binary beside this one, as the macOS archive has.
func findRelay(arch string) (string, error) {
	own, err := os.Executable()
	if err == nil {
		own, err = filepath.EvalSymlinks(own)
	}
	beside := filepath.Join(filepath.Dir(own), "egress-pep-linux-"+filepath.Base(arch))
	if exists.Target(beside) {
		return beside, err
	} else if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		return "", fmt.Errorf("the image needs egress-pep for linux/%s; put the one from the release archive at %s", safetext.Line(arch), beside)
	}
	return own, err
}

// Advice says why a relay may not have started, or is "".
func (i *Image) Advice() string {
	file, err := elf.Open(i.relay)
	if err != nil {
		return ""
	}
	defer file.Close()
	if file.Section(".interp") == nil {
		return ""
	}
	return "; this egress-pep needs a C library that the image may lack, so use a release archive, or build it with CGO_ENABLED=0"
}

// Command returns the carrier for a new container. remove is for one that has not ended with its stream.
func (i *Image) Command(mounts []Mount, workDir string, command []string) (carrier *exec.Cmd, remove func()) {
	name := "egress-pep-" + strings.ToLower(rand.Text()[:12])
	args := []string{
		"run", "--rm", "--interactive", "--name", name, "--network", "none", "--cap-drop", "ALL", "--security-opt", "no-new-privileges",
		"--user", i.user, "--workdir", workDir, "--entrypoint", relayPath, "--no-healthcheck",
		// The engine would keep all of the sandbox's traffic as its log.
		"--log-driver", "none",
		"--sysctl", "net.ipv4.ip_unprivileged_port_start=0",
		// Otherwise SELinux would need the user's files to be labelled anew.
		"--security-opt", "label=disable",
	}
	// Both engines pass on the user's proxies, whose URLs may hold passwords.
	for _, variable := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"} {
		args = append(args, "--env", variable+"=", "--env", strings.ToLower(variable)+"=")
	}
	if i.isPodman {
		args = append(args, "--http-proxy=false", "--env-host=false")
	}
	for _, m := range append(mounts, Mount{Source: i.relay, Target: relayPath}) {
		args = append(args, "--mount", m.flag(i.isPodman))
	}
	carrier = exec.Command(i.engine, slices.Concat(args, []string{i.name, "relay", "--"}, command)...)
	// The terminal's signals are for the command, which gets them through the relay.
	carrier.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return carrier, func() {
		if carrier.ProcessState == nil || !carrier.ProcessState.Success() {
			_, _ = i.ask(context.Background(), "rm", "--force", "--volumes", name) // it may never have been made
		}
	}
}
