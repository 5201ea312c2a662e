package test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestOurCredentialReplacesTheAgents(t *testing.T) {
	w := newWorld(t)
	w.configure("credentials", w.sections["credentials"]+`
  keyed: {hosts: docs.test, command: "echo >> runs; echo from-command", header: x-custom-pass, format: "{secret}", drop_query: pass}`)
	_, _, a := w.served(accepted + `
grants:
  - {url: "https://api.test/held/**", credential: chat, methods: [GET, POST], params: any, legs: []}
  - {url: "https://api.test/open/**"}
  - {url: "https://erp.test", credential: erp}
  - {url: "https://docs.test", credential: keyed}`)
	theirs := []string{
		"Authorization: Bearer theirs", "Cookie: id=theirs", "X-Api-Key: theirs", "X_Api_Key: theirs",
		"X-Goog-Api-Key: theirs", "Private-Token: theirs", "X-Kept: 1",
	}
	request := newRequest(http.MethodPost, "https://api.test/held/?a=%2f&access_token=theirs&API%5FKEY=theirs&b", "placeholder=egress-pep-holds-this-secret", theirs...)
	request.ContentLength, request.Trailer = -1, http.Header{"X-Api-Key": {"theirs"}}
	passes(t, a.send(request))
	got := w.upstream.last()
	equal(t, "request", fmt.Sprint(got.header["Authorization"], got.header["X-Kept"], got.uri, " ", got.body),
		"[Bearer "+chatSecret+"] [1]/held/?a=%2f&b placeholder=egress-pep-holds-this-secret")
	if strings.Contains(fmt.Sprint(got), "theirs") {
		t.Errorf("the agent's credential arrived: %v", got)
	}

	// A grant without a credential gets none of ours, on the same host too.
	passes(t, a.get("https://api.test/open/", theirs...))
	equal(t, "Authorization", w.upstream.last().header.Get("Authorization"), "Bearer theirs")

	for _, secret := range []string{erpSecret, "rotated"} {
		w.write("erp.secret", secret+"\r\n")
		passes(t, a.get("https://erp.test/"))
		equal(t, "Basic", w.upstream.last().header.Get("Authorization"), "Basic "+base64.StdEncoding.EncodeToString([]byte("agent:"+secret)))
	}

	equal(t, "passed", countPassed(together(10, func(int) reply { return a.get("https://docs.test/?pass=theirs", "X-Custom-Pass: theirs") })), 10)
	equal(t, "from a command", fmt.Sprint(w.upstream.last().header["X-Custom-Pass"], w.upstream.last().uri), "[from-command]/")
	equal(t, "the command's runs", w.read("runs"), "\n")
	if w.stateHolds(chatSecret) || w.stateHolds(erpSecret) {
		t.Error("a secret is in the state directory")
	}
}

func TestAMissingSecretRefuses(t *testing.T) {
	w := newWorld(t)
	w.write("two-lines", "a\nX-Injected: b")
	w.configure("credentials", `
  unset: {hosts: api.test, env: NOT_SET}
  absent: {hosts: api.test, file: no-such-file}
  spoilt: {hosts: api.test, file: two-lines}
  failing: {hosts: api.test, command: 'echo "$CHAT_TOKEN"; echo "$CHAT_TOKEN" >&2; exit 1'}`)
	g := w.serve()
	for _, name := range []string{"unset", "absent", "spoilt", "failing"} {
		m := w.create(accepted + "grants: {url: 'https://api.test', max_calls: 1, credential: " + name + "}")
		refused(t, g.agent(m).get("https://api.test/", "Authorization: Bearer theirs"), http.StatusServiceUnavailable, "credential_invalid")
		contains(t, w.cli("mission", "show", m.ID), "0 of 1")
	}
	w.upstream.expect(0)
	awaitText(t, &g.stderr, "NOT_SET")
}

func TestAMissionCannotPointASecretElsewhere(t *testing.T) {
	w := newWorld(t)
	w.configure("credentials", "{chat: {hosts: [plain.test, 'api.test:8443'], env: CHAT_TOKEN}}")
	g := w.serve()
	for origin, problem := range map[string]string{"https://bad.test": "not for bad.test", "https://api.test": "not for api.test:443", "http://plain.test": "allow_http"} {
		file := accepted + "grants: {url: '" + origin + "', credential: chat}"
		w.expect(2, words("mission create", w.write("mission.yaml", file)), "mission.yaml:2", problem)
		// Created without the config, it is still the gateway that has the last word.
		denied(t, g.agent(w.create(file, "--config=")).get(origin), "credential_invalid")
	}
	w.upstream.expect(0)
}
