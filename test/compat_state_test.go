package test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

// everyProfile uses each profile that the release bundled, and the one that its manual shows.
const everyProfile = accepted + `grants:
  - {profile: github, with: {repo: acme/widgets, branch: fix, issue: 42}}
  - {profile: anthropic, with: {models: [m1]}}
  - {profile: openai, with: {models: [m1]}}
  - {profile: slack, with: {channels: [C1]}}
  - {profile: mcp, with: {url: 'https://mcp.test/mcp'}, allow: [find: {params: {q: {content: true}}}]}
  - {profile: npm, with: {registry: 'https://npm.test', lockfile: package-lock.json}}
  - {profile: pypi, with: {index: 'https://index.test/simple', lockfile: requirements.txt}}
  - {profile: gomod, with: {proxy: 'https://modules.test', lockfile: go.sum}}
  - {profile: tickets, with: {project: OPS}}
`

// useEveryProfile writes the files that everyProfile names, and gives the gateway its keys.
func (w *world) useEveryProfile() {
	w.pin(words("api.github.com api.anthropic.com api.openai.com slack.com mcp.test npm.test index.test modules.test tickets.example.com")...)
	for _, variable := range words("GH_TOKEN ANTHROPIC_API_KEY OPENAI_API_KEY SLACK_BOT_TOKEN TICKETS_TOKEN") {
		w.env = append(w.env, variable+"="+chatSecret)
	}
	w.upstream.routes.HandleFunc("mcp.test/", func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusAccepted) })
	w.configure("profiles_dir", "profiles")
	w.write("profiles/tickets.yaml", yamlSample.FindStringSubmatch(releaseFile(w.t, "docs/writing-profiles.md"))[2])
	w.write("package-lock.json", `{"lockfileVersion": 3, "packages": {"node_modules/locked": {"version": "1.0.0"}}}`)
	w.write("requirements.txt", "locked==1.0.0\n")
	w.write("go.sum", "code.test/locked v1.0.0 h1:x=\n")
}

// probeEveryProfile sends a request that each entry of everyProfile allows, and one that it does not.
func (w *world) probeEveryProfile(a *agent) {
	w.t.Helper()
	query := `{"query": "{ repository(owner: \"acme\", name: \"%s\") { issue(number: 1) { title } } }"}`
	for _, probe := range []struct{ url, body, good, bad string }{
		{githubAPI + "/repos/acme/%s/issues/1", "", "widgets", "secrets"},
		{githubAPI + "/graphql", query, "widgets", "secrets"},
		{"https://api.anthropic.com/v1/messages", `{"model": "%s", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}`, "m1", "m2"},
		{"https://api.openai.com/v1/chat/completions", `{"model": "%s", "messages": [{"role": "user", "content": "hi"}]}`, "m1", "m2"},
		{"https://slack.com/api/chat.postMessage", `{"channel": "%s", "text": "hi"}`, "C1", "C2"},
		{mcpURL, mcpCall("%s", `{"q":"x"}`), "find", "wipe"},
		{"https://npm.test/%s", "", "locked", "other"},
		{"https://index.test/simple/%s/", "", "locked", "other"},
		{"https://modules.test/code.test/%s/@v/v1.0.0.zip", "", "locked", "other"},
		{ticketsURL + "%s/tickets", "", "OPS", "HR"},
	} {
		send := func(value string) reply {
			if probe.body == "" {
				return a.get(fmt.Sprintf(probe.url, value))
			}
			return a.post(probe.url, fmt.Sprintf(probe.body, value), asJSON)
		}
		before := len(w.upstream.all())
		if r := send(probe.bad); r.code != http.StatusForbidden {
			w.t.Errorf("%s with %s: want 403, got %s", probe.url, probe.bad, r)
		}
		w.upstream.expect(before)
		if r := send(probe.good); r.code/100 != 2 {
			w.t.Errorf("%s with %s: want a success, got %s", probe.url, probe.good, r)
		}
		w.upstream.expect(before + 1)
	}
}

// A user may have copied a bundled profile, to change it.
func TestCompatCopiesOfTheReleasesProfiles(t *testing.T) {
	w := newCompatWorld(t)
	w.useEveryProfile()
	for name, file := range releaseFiles(t, "configs/profiles/*") {
		w.write("profiles/"+name, file)
	}
	_, _, a := w.served(everyProfile)
	w.probeEveryProfile(a)
}

// releasedState is what the release's binary left in a state directory.
type releasedState struct {
	parent, child, profiles, mail, publisher, presenter, revoked, suspended, replaced, keyed issued

	pending, approved, adminToken, revokedToken, spentPermit, permit, keys, bundle string
	// reports has the JSON that the release printed about this state, by the command.
	reports map[string]string
}

const budgetedParent = accepted + delegates + `budget: {writes: 3}
grants: [{url: 'https://api.test', methods: POST, params: any, legs: [], credential: chat}, {url: 'https://docs.test', max_calls: 2}]`

func writeReleasedState(old *world) (s releasedState) {
	t := old.t
	g := old.serve()
	s.parent = old.create(budgetedParent)
	s.child = g.agent(s.parent).spawn("grants: [{url: 'https://api.test/child', methods: POST, params: any, legs: [], credential: chat}]")
	passes(t, g.agent(s.parent).post("https://api.test/", "n=1"))
	passes(t, g.agent(s.child).post("https://api.test/child", "n=1"))
	passes(t, g.agent(s.parent).get("https://docs.test/"))

	s.profiles = old.create(everyProfile)
	old.probeEveryProfile(g.agent(s.profiles))

	s.mail = old.create(mailMission)
	passes(t, g.agent(s.mail).get(poisonURL))
	old.cli("mission", "trust", s.mail.ID, "to=bob@corp.test")
	old.cli("audit", "rotate-keys")

	s.publisher = old.create(publishMission)
	s.pending = denied(t, g.agent(s.publisher).post(publishURL, "n=pending"), "approval_required").ApprovalID
	s.approved = denied(t, g.agent(s.publisher).post(publishURL, "n=approved"), "approval_required").ApprovalID
	old.cli("approvals", "approve", s.approved)

	s.revoked, s.suspended, s.replaced = old.create(declaredDocs), old.create(declaredDocs), old.create(declaredDocs)
	old.cli("mission", "revoke", s.revoked.ID)
	old.cli("mission", "suspend", s.suspended.ID)
	old.cli("mission", "replace", s.replaced.ID, old.write("successor.yaml", declaredOther))
	s.keyed = old.create(declaredDocs, "--idempotency-key", "job-1", "--source", "127.0.0.2")
	s.adminToken, s.revokedToken = old.adminToken("alice", "admin"), old.adminToken("bob", "admin")
	old.cli("admin", "token", "revoke", "bob")

	s.presenter = old.create(presentedMission)
	s.spentPermit = old.permitFor(s.presenter)
	passes(t, g.agent(s.presenter).post(notifyURL, goodNotice, s.spentPermit))
	g.stop()

	s.keys, s.bundle, s.reports = old.cli("audit", "keys"), old.export(s.parent.ID), map[string]string{}
	commands := []string{"mission list", "approvals list --all", "approvals show " + s.pending, "admin token list", "ca", "audit keys", "audit show"}
	for _, m := range []issued{s.parent, s.child, s.profiles, s.mail, s.replaced} {
		commands = append(commands, "mission show "+m.ID)
	}
	for _, command := range commands {
		s.reports[command] = old.cli(words(command, "--json")...)
	}
	// This comes last, since it is good for only 30 seconds.
	s.permit = old.permitFor(s.presenter)
	return s
}

func TestCompatStateOfTheRelease(t *testing.T) {
	releaseSource(t)
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { upgrade(newCompatWorld(t)) })
	t.Run("postgres", func(t *testing.T) { upgrade(newCompatWorld(t).joinNewFleet(pgtest.Shared(t)).world) })
}

func upgrade(w *world) {
	t := w.t
	binary(t) // It is built before the permit's time begins.
	w.useEveryProfile()
	w.write("agent.yaml", declaredDocs)
	w.configure("missions", "[{file: agent.yaml, token_file: token}]")
	s := writeReleasedState(w.beforeUpgrade())
	declared := w.tokenIn("token")

	g := w.serve()
	passes(t, g.agent(s.presenter).post(notifyURL, goodNotice, s.permit))
	if again := g.agent(s.presenter).post(notifyURL, goodNotice, s.spentPermit); again.Reason != "permit_expired" {
		denied(t, again, "permit_consumed")
	}

	for command, released := range s.reports {
		keepsValues(t, command, released, w.cli(words(command, "--json")...))
	}
	equal(t, "Missions after a start with the same declared one", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), len(decode[[]issued](t, s.reports["mission list"])))
	equal(t, "the declared Mission's token", w.tokenIn("token").Token, declared.Token)
	equal(t, "a repeat under an idempotency key", w.create(declaredDocs, "--idempotency-key", "job-1", "--source", "127.0.0.2").Token, s.keyed.Token)
	w.accepts(s.bundle, s.keys, s.parent.ID, "1 descendant")

	// A stored Mission no longer needs the files that it was made from.
	w.write("package-lock.json", "")
	w.probeEveryProfile(g.agent(s.profiles))
	passes(t, g.agent(declared).get("https://docs.test/"))
	s.goOnServing(g)

	g.stop()
	w.expect(0, words("audit verify"), "unbroken")
	w.accepts(w.export(s.parent.ID), s.keys, s.parent.ID, "2 descendants")
	w.accepts(w.export(s.profiles.ID), s.keys, s.profiles.ID)
	keepsDigests(t, s.reports["audit show"], w.cli("audit", "show", "--json"))
}

// goOnServing uses up what the release left, and requires a refusal of all that it had ended.
func (s releasedState) goOnServing(g *gateway) {
	w, t := g.w, g.w.t
	before := len(w.upstream.all())

	passes(t, g.agent(s.child).post("https://api.test/child", "n=1"))
	equal(t, "the credential", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
	denied(t, g.agent(s.parent).post("https://api.test/", "n=1"), "quota_exceeded")
	passes(t, g.agent(s.parent).get("https://docs.test/"))
	denied(t, g.agent(s.parent).get("https://docs.test/"), "quota_exceeded")
	g.agent(s.parent).spawn(readsDocs)
	w.cli("mission", "revoke", s.parent.ID)

	passes(t, g.agent(s.mail).post(mailURL, mailToBob))
	denied(t, g.agent(s.mail).post(mailURL, "to=carol@corp.test&text=hello"), "approval_required")

	publisher := g.agent(s.publisher)
	equal(t, "the pending approval", denied(t, publisher.post(publishURL, "n=pending"), "approval_required").ApprovalID, s.pending)
	g.adminAPI(s.revokedToken).fails(http.StatusUnauthorized, "unauthenticated", "GET /v1/whoami", "")
	g.adminAPI(s.adminToken).post("/v1/approvals/"+s.pending+"/approve", "")
	for _, body := range words("n=pending n=approved") {
		passes(t, publisher.post(publishURL, body))
		denied(t, publisher.post(publishURL, body), "approval_required")
	}

	for _, ended := range []issued{s.child, s.revoked, s.suspended} {
		denied(t, g.agent(ended).get("https://docs.test/"), "mission_inactive")
	}
	w.cli("mission", "resume", s.suspended.ID)
	passes(t, g.agent(s.suspended).get("https://docs.test/"))
	denied(t, g.agent(s.replaced).get("https://docs.test/"), "out_of_authority")
	passes(t, g.agent(s.replaced).get("https://other.test/"))
	bound := g.newAgent()
	bound.transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext(ctx, network, g.HTTPS)
	}
	passes(t, bound.get("https://docs.test/"))
	w.upstream.expect(before + 8)
}

// keepsDigests requires that a request which both binaries permitted has the same digests in their records.
func keepsDigests(t *testing.T, released, today string) {
	t.Helper()
	type digests struct {
		Mission struct {
			Authority string `json:"authority_hash"`
		}
		Entry      string `json:"entry_digest"`
		Parameters string `json:"parameter_digest"`
	}
	permits := func(log string) map[string]digests {
		byRequest := map[string]digests{}
		for line := range strings.Lines(log) {
			r := decode[struct {
				Decision          string
				Mission, Resource struct{ ID string }
			}](t, line)
			if r.Decision == "permit" && strings.HasPrefix(r.Resource.ID, "https://") {
				byRequest[r.Mission.ID+" "+r.Resource.ID] = decode[digests](t, line)
			}
		}
		return byRequest
	}
	lines := strings.SplitAfter(today, "\n")
	earlier, compared := permits(released), 0
	for request, got := range permits(strings.Join(lines[strings.Count(released, "\n"):], "")) {
		if want, both := earlier[request]; both {
			equal(t, request, got, want)
			equal(t, request+" has digests", got.Mission.Authority != "" && got.Entry != "", true)
			compared++
		}
	}
	// These are the ten of the profiles, the parent's, the child's and the presented permit's.
	equal(t, "requests that both binaries permitted", compared, 13)
}
