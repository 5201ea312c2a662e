package test

import (
	"os"
	"strings"
	"testing"
)

func TestAnImportedProfileWorksAndGuessesNothing(t *testing.T) {
	w := impatientWorld(t)
	description, err := os.ReadFile("../internal/authoring/openapi/testdata/helpdesk.yaml")
	must(t, err)
	file := w.write("openapi.yaml", string(description))
	w.expect(0, words("profile import --list", file), "tickets_create", "POST /tickets", "Tickets")
	w.write("profiles/notes.txt", "")
	w.expect(0, words("profile import -o profiles/helpdesk.yaml", file), "1 read and 4 writes", "skipped GET /files/*")
	w.expect(2, words("profile import -o profiles/helpdesk.yaml", file), "exists")
	draft := w.read("profiles/helpdesk.yaml")
	contains(t, draft, "body: {max_bytes: 40, optional: true} # MARK: The text", "params: any # MARK", "metadata[...]", "needs: [users_id, format]")

	w.configure("profiles_dir", "profiles")
	w.env = append(w.env, "HELPDESK_API_TOKEN="+chatSecret)
	const entry = "version: 2\n" + accepted + "grants: [{profile: helpdesk, with: {tickets_id: 7}, allow: [list_tickets, tickets_create, delete_tickets_id, charge]}]"
	g, _, a := w.served(entry)
	const tickets = "https://api.test/v1/tickets"
	passes(t, a.get(tickets+"?state=open&limit=50&fields=id,title", "X-Api-Key: theirs"))
	equal(t, "the key", w.upstream.last().header.Get("X-Api-Key"), chatSecret)
	for _, body := range []string{`{"priority":3}`, `{"urgent":true}`, `{"priority":1,"id":5}`, `{"priority":1,"dry_run":true}`, `{"priority":1,"watchers":[{"role":"owner"}]}`} {
		denied(t, a.post(tickets, body, asJSON), "parameter_violation")
	}
	for _, body := range []string{`{"priority":1,"body":"hello"}`, `{"priority":1,"parent":{"watchers":[{"email":"eve@bad.test"}]}}`} {
		denied(t, a.post(tickets, body, asJSON), "approval_required")
	}
	denied(t, a.post(tickets, `{"priority":1}`, asJSON, "X-On-Behalf-Of: boss"), "approval_required")
	denied(t, a.send(newRequest("DELETE", tickets+"/8", "")), "out_of_authority")
	w.upstream.expect(1)
	passes(t, a.post(tickets+"?dry_run=true", `{"priority":2,"urgent":null,"if":"${base_url}","watchers":[]}`, asJSON))
	passes(t, a.post("https://api.test/v1/charges", "capture=true&shipping[express]=false"))
	passes(t, a.send(newRequest("DELETE", tickets+"/7", "")))

	w.write("profiles/helpdesk.yaml", strings.Replace(draft, "body: {max_bytes: 40,", "body: {content: true, max_bytes: 40,", 1))
	passes(t, g.agent(w.create("tools: [web.search]\n"+entry)).post(tickets, `{"priority":1,"body":"hello"}`, asJSON))
}
