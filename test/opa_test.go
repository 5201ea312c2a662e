package test

import (
	"strings"
	"testing"
)

func TestOPADecides(t *testing.T) {
	skipUnderRace(t)
	w := newWorld(t)
	w.useTools("conda")
	w.need("opa")
	address := "127.0.0.1:" + reservePortNumber(t)
	w.configure("decision_point", "{url: 'http://"+address+"/v0/data'}")
	doctorFinds(w, "decision point", "failed", nil, "decision_point.url")
	// The policy is the manual's.
	_, policy, _ := strings.Cut(manualPages(t)["../docs/guides/policy-service.md"], "```rego\n")
	policy, _, _ = strings.Cut(policy, "```")
	w.launch(w.program("/bin/sh", "-c", `exec opa run --server --skip-version-check --addr "$0" "$1"`, address, w.write("policy.rego", policy)))
	eventually(t, "OPA answers", func() bool { return strings.Contains(w.try("doctor").stdout, "answers as AuthZEN does") })

	_, _, a := w.served(payMission)
	denied(t, a.post(payURL, `{"amount": 5000}`, asJSON), "policy_denied")
	denied(t, a.post(payURL, "amount=1", "Content-Type: text/plain"), "policy_denied")
	w.upstream.expect(0)
	passes(t, a.post(payURL, `{"amount": 50}`, asJSON))
	passes(t, a.get("https://docs.test/"))
}
