package scope

import (
	"runtime"
	"strings"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

// Status is what the gateway does about a channel.
type Status string

const (
	mediated    Status = "mediated"
	blocked     Status = "blocked"
	notMediated Status = "not_mediated"
	// unavailable is for run where it does not work.
	unavailable Status = "unavailable"
)

// Channel is one way in which data could leave an agent.
type Channel struct {
	Name string `json:"name"`
	// Run is the status inside `run`, and Serve for a sandbox that is attached to `serve`.
	Run   Status `json:"run"`
	Serve Status `json:"serve"`
	Note  string `json:"note"`
}

func channels(listen config.Listen) []Channel {
	served := func(name, key string, addresses ...string) Channel {
		if on := strings.Fields(strings.Join(addresses, " ")); len(on) > 0 {
			return Channel{name, mediated, mediated, "serve listens on " + strings.Join(on, " and ")}
		}
		return Channel{name, mediated, notMediated, "off for serve: set " + key}
	}
	outside := func(name, note string) Channel { return Channel{name, notMediated, notMediated, note} }
	proxied := mediated
	if listen.Proxy == "" {
		proxied = notMediated
	}
	all := []Channel{
		served("HTTP and HTTPS by proxy", "listen.proxy", listen.Proxy),
		served("HTTP and HTTPS by SOCKS5", "listen.proxy", listen.Proxy),
		served("HTTP and HTTPS without proxy settings", "listen.http and listen.https", listen.HTTP, listen.HTTPS),
		served("DNS", "listen.dns", listen.DNS),
		{"Opening a tcp:// connection", mediated, proxied, "by CONNECT or SOCKS5; under run also without proxy settings"},
		{"Other TCP, UDP and ICMP", blocked, notMediated, "under serve, the sandbox's own network must block them"},
		{"Host loopback and Unix sockets", blocked, notMediated, "run leaves open what --show names, and some datagram sockets"},
		outside("WebSocket messages", "the permit covers the opening; then only egress_bytes and revocation apply"),
		outside("Bytes on a tcp:// connection", "as for a WebSocket; the server may pass them on, as ssh forwarding does"),
		outside("Ports opened by run --publish", "what a browser loads from there can make it send data anywhere"),
		outside("Content of a permitted request", "prompts to a granted model included, and what its provider keeps"),
		outside("Files, shared stores and memory", "run confines files under a version 2 Mission or --workspace; otherwise it hides only credentials and the state directory, and serve confines none"),
		outside("Terminal, logs and rendered output", "a renderer may fetch a URL that the agent wrote"),
		outside("Processes outside the sandbox", "such as code that you apply from a copy, or that the agent left in a live or shared workspace, and then run"),
	}
	for i := range all {
		if runtime.GOOS != "linux" {
			all[i].Run = unavailable
		}
	}
	return all
}
