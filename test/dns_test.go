package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func (g *gateway) query(network string, query *dns.Msg) *dns.Msg {
	g.w.t.Helper()
	answer, _, err := (&dns.Client{Net: network, Timeout: patience}).Exchange(query, g.DNS)
	must(g.w.t, err)
	return answer
}

// lookUp returns a name's address, or the error code in its place.
func (g *gateway) lookUp(network, name string) string {
	g.w.t.Helper()
	answer := g.query(network, new(dns.Msg).SetQuestion(name, dns.TypeA))
	if len(answer.Answer) == 1 {
		return answer.Answer[0].(*dns.A).A.String()
	}
	return dns.RcodeToString[answer.Rcode]
}

func TestNoQueryLeaves(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	equal(t, "without a Mission", g.lookUp("udp", "looked-up.test."), "NXDOMAIN")
	origin := "https://looked-up.test:" + portOf(w.upstream.secure)
	w.create(accepted+"grants: [{url: '"+origin+"'}, {url: 'https://*.docs.test'}]", "--source", "127.0.0.1")

	for _, network := range []string{"udp", "tcp"} {
		equal(t, "a granted name", g.lookUp(network, "Looked-Up.test."), "127.0.0.1")
		equal(t, "under a wildcard", g.lookUp(network, "smuggled.docs.test."), "127.0.0.1")
		equal(t, "with a search domain", g.lookUp(network, "looked-up.test.svc.cluster.local."), "NXDOMAIN")
		equal(t, "a dot inside a label", g.lookUp(network, `smuggled\.docs.test.`), "NXDOMAIN")
		for _, kind := range []uint16{dns.TypeAAAA, dns.TypeTXT, dns.TypeMX, dns.TypeNS, dns.TypeSRV, dns.TypeHTTPS, dns.TypePTR, dns.TypeNULL, dns.TypeANY} {
			for name, want := range map[string]int{"smuggled.bad.test.": dns.RcodeNameError, "smuggled.docs.test.": dns.RcodeSuccess, "looked-up.test.": dns.RcodeSuccess} {
				query := new(dns.Msg).SetQuestion(name, kind)
				query.Extra = []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: "smuggled.", Rrtype: dns.TypeTXT, Class: dns.ClassINET}, Txt: []string{"smuggled"}}}
				answer := g.query(network, query)
				equal(t, name+dns.TypeToString[kind], fmt.Sprint(answer.Rcode, len(answer.Answer), len(answer.Ns)), fmt.Sprint(want, 0, 1))
			}
		}
	}
	a := g.agent(issued{})
	denied(t, a.get("https://smuggled.bad.test/"), "out_of_authority")
	denied(t, a.post("https://smuggled.docs.test/", "a=1"), "out_of_authority")
	equal(t, "what the resolver was asked", w.upstream.asked(), "")

	// The gateway's own lookup follows a permit, and holds the granted name alone.
	passes(t, a.get(origin))
	if asked := w.upstream.asked(); !strings.Contains(asked, "looked-up.test.") || strings.Contains(asked, "smuggled") {
		t.Errorf("the resolver was asked:\n%s", asked)
	}
}

func TestPrivateAddressesNeedAnExactHostAndTheOperator(t *testing.T) {
	w := newWorld(t)
	port := portOf(w.upstream.secure)
	g := w.serve()
	a := g.agent(w.create(fmt.Sprintf("tools: []\ngrants: [{url: 'https://*:%s'}, {url: 'http://%s'}, {url: 'http://%s'}]", port, g.Admin, g.Proxy)))
	for _, target := range []string{"https://resolves-to-loopback.test:" + port, "https://127.0.0.1:" + port, "https://api.test:" + port, "http://" + g.Admin + "/readyz", "http://" + g.Proxy} {
		denied(t, a.get(target), "resource_policy")
	}

	w.configure("upstream", strings.Replace(w.sections["upstream"], "127.0.0.0/8", "[]", 1))
	_, _, a = w.served(anything)
	denied(t, a.get("https://api.test/"), "resource_policy")
	w.upstream.expect(0)
}

func TestNamesUnderAWildcardAreBudgeted(t *testing.T) {
	w := publicWorld(t)
	if w == nil {
		return
	}
	port := portOf(w.upstream.secure)
	grants := "grants: [{url: 'https://*.docs.test:" + port + "', legs: [external_comm]}]\n"
	at := func(label string) string { return "https://" + label + ".docs.test:" + port }
	g, _, a := w.served(grants + "budget: {names: 2}")
	for _, label := range []string{"a", "b", "a", "b"} {
		passes(t, a.get(at(label)))
	}
	denied(t, a.get(at("third")), "quota_exceeded")

	a = g.agent(w.create(grants + "budget: {name_bytes: 20}"))
	denied(t, a.get(at("a-very-long-label")), "quota_exceeded")
	if asked := w.upstream.asked(); strings.Contains(asked, "third") || strings.Contains(asked, "long") {
		t.Errorf("a refused name was looked up:\n%s", asked)
	}
	w.upstream.expect(4)

	// With no private data, a name has nothing to carry.
	a = g.agent(w.create(grants + "tools: []\nbudget: {names: 0}"))
	equal(t, "status", a.get(at("free")).code, http.StatusOK)
}

func TestAWildcardGrantCannotRideAnExactGrantsConnection(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served("tools: []\ngrants: [{url: 'https://erp.test/q3/**'}, {url: 'https://*'}]")
	passes(t, a.get("https://erp.test/q3/a"))
	denied(t, a.get("https://erp.test/admin"), "resource_policy")
	w.upstream.expect(1)
}
