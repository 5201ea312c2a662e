package scope

import (
	"fmt"

	"github.com/egress-pep/egress-pep/dnsguard"
)

// UpstreamProxy is upstream.proxy, without its login.
type UpstreamProxy struct {
	URL      string            `json:"url"`
	Login    bool              `json:"login"`
	Direct   []string          `json:"direct"`
	Resolves dnsguard.Resolves `json:"resolves"`
	Note     string            `json:"note"`
}

var resolvesNotes = map[dnsguard.Resolves]string{
	dnsguard.ResolvesNone:  "The gateway resolves and checks every name, and gives the proxy an address.",
	dnsguard.ResolvesExact: "The proxy resolves hosts that are named exactly, so their addresses are not checked. Names under a wildcard grant are resolved and checked here.",
	dnsguard.ResolvesAll:   "The proxy resolves names, so their addresses are not checked. Under a wildcard grant, an agent can reach any private address that the proxy allows.",
}

func upstreamProxy(p *dnsguard.Proxy) *UpstreamProxy {
	if p == nil {
		return nil
	}
	return &UpstreamProxy{
		URL: p.Origin.String(), Login: p.Username != "", Direct: append(texts(p.DirectHosts), texts(p.DirectRanges)...),
		Resolves: p.Resolves, Note: resolvesNotes[p.Resolves],
	}
}

// texts is never nil, so that JSON has a list.
func texts[T fmt.Stringer](values []T) []string {
	all := []string{}
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}
