//go:build deploy

package test

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// stack is docker-compose.yml in a copy of the checkout, under a name and addresses of
// its own, built from local images and with no way out.
type stack struct {
	t                *testing.T
	dir, name, start string
	compose          []string
}

// sealed takes away the outbound route and every outside resolver. The mock becomes the
// gateways' resolver, so a query that leaks is seen.
const sealed = `
x-built: &built {build: {network: none}}
x-gateway: &gateway {<<: *built, dns: [172.30.0.3], dns_search: ["."]}
services:
  gateway: *gateway
  fleet-1: *gateway
  fleet-2: *gateway
  ca: *built
  mock: {<<: *built, dns: [172.30.0.3]}
  postgres: {dns: [172.30.4.254]}
networks:
  outbound: {internal: true, ipam: {config: [{subnet: 172.30.0.0/24}]}}
`

// copyCheckout copies what git tracks or would add, as it now is.
func copyCheckout(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name := range strings.Lines(outputOf(t, tool(t, "git", "-C", "..", "ls-files", "--cached", "--others", "--exclude-standard"))) {
		name = strings.TrimSpace(name)
		content, err := os.ReadFile(filepath.Join("..", name))
		if os.IsNotExist(err) {
			continue
		}
		must(t, err)
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

func newStack(t *testing.T) *stack {
	t.Helper()
	if out := attemptTool(tool(t, "docker", "version")); out.status != 0 {
		unavailable(t, "there is no Docker engine: "+out.stderr)
	}
	s := &stack{t: t, dir: copyCheckout(t), name: "peptest" + strings.ToLower(rand.Text()[:8]), compose: []string{"docker", "compose"}}
	if attemptTool(tool(t, "docker", "compose", "version")).status != 0 {
		s.compose = []string{"docker-compose"}
	}
	s.start = s.freeRange()
	must(t, os.WriteFile(filepath.Join(s.dir, "docker-compose.override.yml"), []byte(sealed), 0o644))
	for _, name := range []string{"docker-compose.yml", "docker-compose.override.yml", "deploy/compose/gateway/gateway.yaml", "deploy/compose/gateway/fleet.yaml"} {
		s.edit(name, "172.30.", s.start)
	}
	// Docker keeps the disk busy, which can stall a gateway for longer than the default lease.
	for _, name := range words("gateway.yaml fleet.yaml") {
		s.edit("deploy/compose/gateway/"+name, "\nlisten:\n", "\nlease: 15s\nlisten:\n")
	}
	importGoImage(t, s.name+"-go")
	importImage(t, s.name+"-agent", func(r *rootfs) { r.program("curl") })
	importPostgresImage(t, s.name+"-pg")
	t.Cleanup(s.remove)
	return s
}

// freeRange returns the first two numbers of addresses that nothing on this machine has.
func (s *stack) freeRange() string {
	networks := strings.Fields(s.docker("network", "ls", "--quiet"))
	taken := strings.Fields(s.docker(append([]string{"network", "inspect", "--format", "{{range .IPAM.Config}}{{.Subnet}} {{end}}"}, networks...)...))
	taken = append(taken, hostAddresses(s.t)...)
	for n := 29; n > 17; n-- {
		start := fmt.Sprintf("172.%d.", n)
		if !slices.ContainsFunc(taken, func(other string) bool {
			return netip.MustParsePrefix(other).Overlaps(netip.MustParsePrefix(start + "0.0/16"))
		}) {
			return start
		}
	}
	s.t.Fatal("no range from 172.18 to 172.29 is free; remove some Docker networks")
	return ""
}

func hostAddresses(t *testing.T) (prefixes []string) {
	addresses, err := net.InterfaceAddrs()
	must(t, err)
	for _, address := range addresses {
		prefixes = append(prefixes, address.String())
	}
	return prefixes
}

func (s *stack) edit(name, old, replacement string) {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	contains(s.t, string(content), old)
	must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(strings.ReplaceAll(string(content), old, replacement)), 0o644))
}

func (s *stack) docker(args ...string) string {
	s.t.Helper()
	return outputOf(s.t, tool(s.t, "docker", args...))
}

func (s *stack) command(args ...string) *exec.Cmd {
	command := tool(s.t, s.compose[0], slices.Concat(s.compose[1:], args)...)
	command.Dir = s.dir
	command.Env = append(os.Environ(), "COMPOSE_PROJECT_NAME="+s.name, "COMPOSE_HTTP_TIMEOUT=300", "CHAT_TOKEN="+chatSecret,
		"GO_IMAGE="+s.name+"-go", "BASE_IMAGE=scratch", "AGENT_IMAGE="+s.name+"-agent", "POSTGRES_IMAGE="+s.name+"-pg")
	return command
}

func (s *stack) run(args ...string) {
	s.t.Helper()
	outputOf(s.t, s.command(args...))
}

var builtLayer = regexp.MustCompile(`(?m)^ ---> ([0-9a-f]{12})$`)

// build notes the layers that the classic builder adds, since it leaves its first stage
// without a name that compose could remove it by.
func (s *stack) build() {
	s.t.Helper()
	earlier := s.docker("images", "--all", "--quiet")
	out := attemptTool(s.command("--profile", "fleet", "build", "--force-rm", "--build-arg", "VERSION="+s.name))
	s.t.Cleanup(func() {
		s.remove()
		for _, layer := range slices.Backward(builtLayer.FindAllStringSubmatch(out.stdout, -1)) {
			if !strings.Contains(earlier, layer[1]) {
				// It fails for one that has gone with its child, or that another build has taken up.
				attemptTool(exec.Command("docker", "rmi", "--no-prune", layer[1]))
			}
		}
	})
	if out.status != 0 {
		s.t.Fatalf("the build failed: %s", out)
	}
}

func (s *stack) remove() {
	if s.t.Failed() {
		s.t.Log(attemptTool(s.command("--profile", "fleet", "logs", "--no-color", "--tail", "40")))
	}
	s.run("--profile", "fleet", "down", "--volumes", "--timeout", "1")
	// One at a time. Several of these name one image, and "down --rmi" removes them all at
	// once, which can fail with "unrecognized image ID" (docker/compose#9763).
	for _, service := range []string{"gateway", "fleet-1", "fleet-2", "ca", "mock"} {
		// Compose 1 joins the two with "_", and later versions with "-".
		if image := s.docker("images", "--format", "{{.Repository}}", s.name+"?"+service); image != "" {
			s.docker("rmi", image)
		}
	}
}

func (s *stack) container(service string) string {
	s.t.Helper()
	return s.docker("ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+s.name, "--filter", "label=com.docker.compose.service="+service)
}

func (s *stack) inspect(service, format string) string {
	s.t.Helper()
	return s.docker("inspect", "--format", format, s.container(service))
}

func (s *stack) logs(service string) string {
	out := attemptTool(tool(s.t, "docker", "logs", s.container(service)))
	return out.stdout + out.stderr
}

func (s *stack) awaitLog(service, text string) {
	s.t.Helper()
	eventually(s.t, service+" logs "+text, func() bool { return strings.Contains(s.logs(service), text) })
}

func (s *stack) awaitHealth(service string) {
	s.t.Helper()
	eventually(s.t, service+" is healthy", func() bool { return s.inspect(service, "{{.State.Health.Status}}") == "healthy" })
}

// shell takes "NET." for the start of the stack's addresses.
func (s *stack) shell(service, line string) *exec.Cmd {
	return tool(s.t, "docker", "exec", s.container(service), "sh", "-c", strings.ReplaceAll(line, "NET.", s.start))
}

func (s *stack) in(service, line string) outcome { return attemptTool(s.shell(service, line)) }

func (s *stack) cli(service string, args ...string) string {
	s.t.Helper()
	return s.docker(append([]string{"exec", s.container(service), "egress-pep"}, args...)...)
}

// missions returns the state and id of each address's newest Mission, and how many there are.
func (s *stack) missions(service string) (bySource map[string]issued, count int) {
	s.t.Helper()
	bySource = map[string]issued{}
	all := decode[[]struct{ ID, State, Source string }](s.t, s.cli(service, "mission", "list", "--json"))
	for _, m := range all {
		bySource[strings.TrimPrefix(m.Source, s.start)] = issued{ID: m.ID, State: m.State}
	}
	return bySource, len(all)
}
