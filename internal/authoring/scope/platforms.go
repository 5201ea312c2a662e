package scope

// Platform is a kind of sandbox that is attached to serve, set up as its guide says.
// The gateway cannot see which one is in use.
type Platform struct {
	Name     string   `json:"name"`
	Guide    string   `json:"guide"`
	Bypasses []string `json:"bypasses"`
	Tested   string   `json:"tested"`
}

var platforms = []Platform{
	{
		Name: "Docker", Guide: "docs/docker.md",
		Bypasses: []string{
			"mounts, and any second network or Docker socket that an agent is given",
			"a broadcast, or a packet forced onto the bridge, can reach a server on the host",
			"Docker's embedded DNS on older engines, unless dns: names the gateway",
		},
		Tested: "tried on Docker Engine 20.10 with stand-in images; not on newer engines, Docker Desktop or Podman",
	},
	{
		Name: "E2B", Guide: "docs/e2b.md",
		Bypasses: []string{
			"DNS: an agent can leak data in the names that it looks up, with no record, and after a revocation",
			"other UDP, QUIC included, to whatever E2B's own lists allow",
			"everything, after a network update that leaves out the proxy",
			"requests to the sandbox's own URLs, and what is read through the SDK",
			"whoever reads the token, which SOCKS5 sends unencrypted, holds the Mission",
		},
		Tested: "not tried live; SOCKS5 is tested with other clients",
	},
	{
		Name: "Kubernetes", Guide: "docs/kubernetes.md",
		Bypasses: []string{
			"everything, if the network plugin does not enforce NetworkPolicy",
			"whatever another policy allows, such as cluster DNS",
			"the pod's own node, with any DNS cache or metadata service there",
			"with some plugins, a pod's first moments, and protocols such as ICMP",
			"shared volumes and pod logs",
		},
		Tested: "not tried live; the manifests are parsed, and their configs loaded",
	},
}
