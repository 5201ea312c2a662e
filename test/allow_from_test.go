package test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func TestAllowFromGuardsEveryListenerThatAgentsUse(t *testing.T) {
	w := newWorld(t)
	listeners := strings.TrimSuffix(w.sections["listen"], "}")
	allow := func(ranges string) { w.configure("listen", listeners+", allow_from: "+ranges+"}") }
	allow("[192.0.2.0/24, '::1']")
	g := w.serve()
	m := w.create(socksMission, "--source", "127.0.0.1")
	attempts := func() []reply {
		return []reply{
			g.agent(m).get("https://docs.test/"), g.socksAgent(m).get("https://docs.test/"),
			g.transparentAgent().get("https://docs.test/"), g.transparentAgent().get("http://plain.test/"),
		}
	}
	for _, r := range attempts() {
		if r.err == nil {
			t.Errorf("a stranger got an answer: %s", r)
		}
	}
	query := new(dns.Msg).SetQuestion("docs.test.", dns.TypeA)
	if answer, _, err := (&dns.Client{Net: "tcp"}).Exchange(query, g.DNS); err == nil {
		t.Errorf("a stranger got an answer: %s", answer)
	}
	w.upstream.expect(0)
	awaitText(t, &g.stderr, "outside listen.allow_from")
	contains(t, g.stderr.String(), `"source":"127.0.0.1"`)
	passes(t, g.newAgent().get("http://"+g.Admin+"/readyz"))

	allow("'::ffff:127.0.0.0/104'")
	g.reload("is reloaded")
	equal(t, "passed", countPassed(attempts()), 4)
	equal(t, "DNS", g.lookUp("udp", "docs.test.")+" "+g.lookUp("tcp", "docs.test."), "127.0.0.1 127.0.0.1")

	allow("[]")
	g.reload("is reloaded")
	equal(t, "passed with an empty list", countPassed(attempts()), 0)
	w.upstream.expect(4)
}
