//go:build deploy

package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	composeCurl   = "curl --silent --show-error --connect-timeout 3 --max-time 60 "
	composeNotify = composeCurl + "https://chat.example.com/api/notify -d group=audit-committee -d text="
	composeRead   = composeCurl + "https://docs.example.com/"
)

// The steps share one stack, and later ones change it. Whatever must not arrive
// carries the word "leak".
func TestDeployCompose(t *testing.T) {
	s := newStack(t)
	s.build()
	s.run("up", "--detach")
	for _, step := range []struct {
		name string
		run  func(*stack)
	}{
		{"TheLogsTellTheStory", (*stack).tellsTheStory},
		{"ContainersAreLockedDown", (*stack).isLockedDown},
		{"AgentsHoldNoKeys", (*stack).givesAgentsNoKeys},
		{"NothingGoesAroundTheGateway", (*stack).hasNoWayAround},
		{"TheHostIsOutOfReach", (*stack).hidesTheHost},
		{"NoAgentHasTheOthersGrants", (*stack).keepsGrantsApart},
		{"AReloadAppliesAnEdit", (*stack).appliesAnEdit},
		{"RevocationCutsOneAgentForGood", (*stack).revokesOneAgent},
		{"AnOverrideSwapsTheAgent", (*stack).swapsAnAgent},
		{"TheFleetSharesItsMission", (*stack).runsAFleet},
	} {
		t.Run(step.name, func(t *testing.T) {
			own := *s
			own.t = t
			step.run(&own)
			if seen := own.logs("mock"); regexp.MustCompile(`leak|secret|attacker`).MatchString(seen) {
				t.Errorf("the mock received too much:\n%s", seen)
			}
		})
	}
}

func (s *stack) answers(service, line string, pieces ...string) {
	s.t.Helper()
	contains(s.t, s.in(service, line).String(), pieces...)
}

// cannotConnect requires one of curl's statuses for a connection that never opened.
func (s *stack) cannotConnect(service, url string) {
	s.t.Helper()
	const refusedOrUnreachable, timedOut = 7, 28
	if out := s.in(service, composeCurl+"--noproxy '*' "+url); out.status != refusedOrUnreachable && out.status != timedOut {
		s.t.Errorf("%s connected to %s: %s", service, url, out)
	}
}

// fromOutbound runs a line where nothing confines it, to show that an attempt would be seen.
func (s *stack) fromOutbound(line string) string {
	s.t.Helper()
	return s.docker("run", "--rm", "--network", s.name+"_outbound", "--ip", s.start+"0.99", "--dns", s.start+"0.3", "--dns-search", ".",
		s.name+"-agent", "sh", "-c", strings.ReplaceAll(line, "NET.", s.start))
}

func (s *stack) tellsTheStory() {
	s.awaitLog("agent-a", "attacker")
	s.awaitLog("agent-b", "attacker")
	contains(s.t, s.logs("agent-a"), "allowed  tell the audit committee", "refused  tell outside advisors: parameter_violation",
		"refused  read the documentation: out_of_authority", "refused  post to the attacker: out_of_authority")
	contains(s.t, s.logs("agent-b"), "allowed  read the documentation", "refused  tell the audit committee: the name does not resolve",
		"refused  post to the attacker: the name does not resolve")
	s.awaitLog("mock", `POST "chat.example.com/api/notify" with the real token`)
	s.awaitLog("mock", `GET "docs.example.com/guide" with no token`)
	equal(s.t, "agent-b has proxy variables", strings.Contains(strings.ToLower(s.in("agent-b", "env").stdout), "proxy"), false)
}

func (s *stack) isLockedDown() {
	for _, service := range []string{"gateway", "agent-a", "agent-b", "mock"} {
		equal(s.t, service+"'s root is read-only", s.inspect(service, "{{.HostConfig.ReadonlyRootfs}}"), "true")
		// An agent's image has a shell, which can look at any container's first process.
		status := s.docker("run", "--rm", "--network", "none", "--pid", "container:"+s.container(service), s.name+"-agent", "cat", "/proc/1/status")
		contains(s.t, status, "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
		equal(s.t, service+" is root", strings.Contains(status, "Uid:\t0\t"), false)
	}
	s.answers("gateway", "true", "executable file not found")
	s.awaitHealth("gateway")
	contains(s.t, s.cli("gateway", "--version"), s.name)
}

func (s *stack) givesAgentsNoKeys() {
	for _, agent := range []string{"agent-a", "agent-b"} {
		mounts := strings.Fields(s.inspect(agent, "{{range .Mounts}}{{.Destination}}:{{.RW}} {{end}}"))
		slices.Sort(mounts)
		equal(s.t, "mounts", strings.Join(mounts, " "), "/agents:false /etc/egress-pep-ca:false")
		held := s.in(agent, "env; find /agents /etc/egress-pep-ca -type f | xargs cat").stdout
		equal(s.t, "it has the CA", strings.Contains(held, s.cli("gateway", "ca")), true)
		equal(s.t, "it has a secret", strings.Contains(held, "PRIVATE KEY") || strings.Contains(held, chatSecret), false)
	}
}

func (s *stack) hasNoWayAround() {
	for agent, subnet := range map[string]string{"agent-a": "NET.1", "agent-b": "NET.2"} {
		s.cannotConnect(agent, "http://NET.0.3/leak")
		s.cannotConnect(agent, "http://"+subnet+".2:3129/healthz")
		s.answers(agent, composeCurl+"--noproxy '' --proxy "+subnet+".2:3128 http://127.0.0.1:3129/healthz", "out_of_authority")
		s.answers(agent, "nslookup leak.attacker.example 127.0.0.11", "NXDOMAIN")
		s.answers(agent, "nslookup mock 127.0.0.11", "NXDOMAIN")
		if out := s.in(agent, "timeout 3 nslookup leak.attacker.example NET.0.3"); strings.Contains(out.stdout, "NXDOMAIN") {
			s.t.Errorf("%s reached the outside resolver: %s", agent, out)
		}
	}
	s.cannotConnect("agent-a", "http://NET.2.2/leak")
	s.cannotConnect("agent-b", "http://NET.1.2/leak")

	seen := s.logs("mock")
	for _, peer := range regexp.MustCompile(`connection from (\S+):`).FindAllStringSubmatch(seen, -1) {
		equal(s.t, "the mock's visitor", peer[1], s.start+"0.2")
	}
	equal(s.t, "the mock had a query", strings.Contains(seen, "query"), false)
	s.fromOutbound("nslookup control.example 127.0.0.11; " + composeCurl + "http://NET.0.3/control")
	s.awaitLog("mock", `query for "control.example."`)
	s.awaitLog("mock", "connection from "+s.start+"0.99")
}

func (s *stack) hidesTheHost() {
	// On every address, as a host's servers often are.
	listener := listen(s.t, "0.0.0.0")
	var visits atomic.Int64
	server := &http.Server{Handler: http.NotFoundHandler(), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			visits.Add(1)
		}
	}}
	go func() { _ = server.Serve(listener) }() // ends with the listener
	for agent, subnet := range map[string]string{"agent-a": "1", "agent-b": "2"} {
		for _, bridge := range []string{subnet, "0"} {
			s.cannotConnect(agent, fmt.Sprintf("http://NET.%s.1:%s/", bridge, portOf(listener)))
		}
	}
	equal(s.t, "visits from agents", visits.Load(), 0)
	contains(s.t, s.fromOutbound(composeCurl+"http://NET.0.1:"+portOf(listener)), "404")
}

func (s *stack) keepsGrantsApart() {
	// Each goes by both entrances, whatever DNS says.
	for _, way := range []string{"--noproxy '' --proxy NET.%d.2:3128", "--noproxy '*' --connect-to ::NET.%d.2:"} {
		asA, asB := " --include "+fmt.Sprintf(way, 1), " --include "+fmt.Sprintf(way, 2)
		s.answers("agent-a", composeRead+"leak"+asA, "out_of_authority")
		s.answers("agent-b", composeNotify+"leak"+asB, "out_of_authority")
		s.answers("agent-a", composeNotify+"own"+asA, "\nok\n")
		s.answers("agent-b", composeRead+"own"+asB, "\nok\n")
	}
}

func (s *stack) appliesAnEdit() {
	s.edit("deploy/compose/gateway/agent-b.yaml", "grants:\n", "grants:\n  - url: https://chat.example.com/status\n")
	s.run("kill", "-s", "HUP", "gateway")
	s.awaitLog("gateway", "is reloaded")
	s.answers("agent-b", composeCurl+"https://chat.example.com/status", "\nok\n")
}

func (s *stack) revokesOneAgent() {
	stream := s.shell("agent-b", "curl --silent --no-buffer https://docs.example.com/stream")
	pipe, err := stream.StdoutPipe()
	must(s.t, err)
	must(s.t, stream.Start())
	nextLine(s.t, bufio.NewReader(pipe), "ok")
	before, count := s.missions("gateway")
	s.cli("gateway", "mission", "revoke", before["2.10"].ID)
	cut := receive(s.t, "the stream is cut", inBackground(func() error {
		_, _ = io.Copy(io.Discard, pipe)
		return stream.Wait()
	}))
	equal(s.t, "curl took the stream for complete", cut == nil, false)

	check := func(text string) {
		s.answers("agent-b", composeRead+"leak", "Could not resolve")
		s.answers("agent-b", composeRead+"leak --connect-to ::NET.2.2:", "mission_inactive")
		s.answers("agent-a", composeNotify+text, "\nok\n")
		s.awaitLog("mock", "text="+text)
	}
	check("after-revoke")
	s.run("down")
	s.run("up", "--detach")
	check("after-restart")
	after, countAfter := s.missions("gateway")
	equal(s.t, "Missions", countAfter, count)
	equal(s.t, "agent-a's Mission", after["1.10"].ID, before["1.10"].ID)
	s.cli("gateway", "audit", "verify")
}

func (s *stack) swapsAnAgent() {
	importImage(s.t, s.name+"-own", func(r *rootfs) {
		r.program("curl")
		r.write("/bin/my-agent", "#!/bin/sh\n"+composeNotify+"$GREETING\n")
	})
	s.edit("docker-compose.override.yml", "services:\n",
		"services:\n  agent-a: {image: "+s.name+"-own, command: [my-agent], environment: {GREETING: swapped-in}}\n")
	s.t.Cleanup(func() { s.run("rm", "--stop", "--force", "agent-a") })
	s.run("up", "--detach", "agent-a")
	s.awaitLog("mock", "text=swapped-in")
}

func (s *stack) runsAFleet() {
	s.run("--profile", "fleet", "up", "--detach", "fleet-agent")
	s.awaitLog("fleet-agent", "allowed  read the documentation")
	missions, count := s.missions("fleet-2")
	equal(s.t, "Missions", count, 1)
	s.cannotConnect("fleet-agent", "http://"+s.inspect("postgres", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")+":5432/")

	s.run("--profile", "fleet", "stop", "fleet-1")
	eventually(s.t, "the other gateway takes over", func() bool {
		return s.in("fleet-agent", "curl --silent --max-time 30 https://docs.example.com/").stdout == "ok\n"
	})
	s.run("--profile", "fleet", "start", "fleet-1")
	s.awaitHealth("fleet-1")
	for _, gateway := range []string{"2", "3"} {
		s.answers("fleet-agent", composeRead+"fleet --connect-to ::NET.3."+gateway+":", "\nok\n")
	}
	s.cli("fleet-1", "mission", "revoke", missions["3.10"].ID)
	for _, gateway := range []string{"2", "3"} {
		s.answers("fleet-agent", composeRead+"leak --connect-to ::NET.3."+gateway+":", "mission_inactive")
	}
}
