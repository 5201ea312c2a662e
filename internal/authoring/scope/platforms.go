package scope

// Platform is a kind of sandbox that is attached to a gateway, set up as its guide says.
// The gateway cannot see which one is in use.
type Platform struct {
	Name     string   `json:"name"`
	Guide    string   `json:"guide"`
	Bypasses []string `json:"bypasses"`
	Tested   string   `json:"tested"`
}

var platforms = []Platform{
	{
		Name: "Docker", Guide: "docs/guides/compose-kubernetes.md",
		Bypasses: []string{
			"mounts, and any second network or Docker socket that an agent is given",
			"a broadcast, or a packet forced onto the bridge, can reach a server on the host",
			"Docker's embedded DNS on older engines, unless dns: names the gateway",
		},
		Tested: "tried on Docker Engine 20.10 with stand-in images; not on newer engines, Docker Desktop or Podman",
	},
	{
		Name: "E2B", Guide: "docs/guides/containers.md",
		Bypasses: []string{
			"everything, if the sandbox's internet access is turned on",
			"requests to the sandbox's own URLs, unless public traffic is off",
			"what is read through the SDK, and E2B itself, which carries the stream",
		},
		Tested: "not tried live; the harness is tested against a stand-in for the SDK",
	},
	{
		Name: "Kubernetes", Guide: "docs/guides/compose-kubernetes.md",
		Bypasses: []string{
			"everything, if the network plugin does not enforce NetworkPolicy",
			"whatever another policy allows, such as cluster DNS",
			"the pod's own node, with any DNS cache or metadata service there",
			"with some plugins, a pod's first moments, and protocols such as ICMP",
			"shared volumes and pod logs",
		},
		Tested: "not tried live; the manifests are parsed, and their configs loaded",
	},
	{
		Name: "A relay", Guide: "docs/guides/containers.md",
		Bypasses: []string{
			"under attach, any network, mount or forwarded socket that the sandbox has beside the stream",
			"under --image, a socket of the host's in a folder that is mounted",
		},
		Tested: "tried with a network namespace, sshd, Docker and Podman on Linux; not on macOS",
	},
}
