package test

import (
	"fmt"
	"strings"
	"testing"
)

func TestARefusedAddressIsARefusalToEveryReader(t *testing.T) {
	w := newWorld(t)
	w.configure("upstream", strings.Replace(w.sections["upstream"], "127.0.0.0/8", "[]", 1))
	g, api := w.administered()
	m := api.create(accepted+"grants: [{url: 'https://docs.test/*'}]", "")
	stream := api.follow("/v1/decisions/stream?outcome=deny")
	denied(t, g.agent(m).get("https://docs.test/guide"), "resource_policy")
	w.upstream.expect(0)

	const refusal = "deny docs.test resource_policy"
	equal(t, "the stream", stream.next().String(), refusal)
	for query, want := range map[string]string{"": refusal, "?outcome=deny": refusal, "?reason=resource_policy": refusal, "?outcome=permit": ""} {
		equal(t, "the list "+query, fmt.Sprint(decode[struct{ Records []listedRecord }](t, api.get("/v1/decisions"+query)).Records), "["+want+"]")
	}
	eventually(t, "the metrics count it", func() bool {
		return strings.Contains(api.get("/metrics"), `egress_pep_requests_total{outcome="refused",reason="resource_policy"} 1`)
	})
	contains(t, w.cli("audit", "show"), "deny https://docs.test", "after its permit", "resource_policy")
	contains(t, w.cli("mission", "suggest", m.ID), "/guide", "resource_policy")
}
