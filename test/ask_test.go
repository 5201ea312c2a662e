package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	asks        = "version: 2\n" + accepted + "on_ungranted: ask\n"
	asksMission = asks + "grants: [{url: 'https://docs.test/open/**'}]\n"
)

// heldRequest has the members of an approval that tell what is asked.
type heldRequest struct {
	ID, State, Summary, Why, Ungranted, Bound, Credential string
	DeniedBefore                                          string `json:"denied_before"`
	ForMission                                            bool   `json:"for_mission"`
	ForHost                                               bool   `json:"for_host"`
	Waiting                                               int
}

func (w *world) questions(flags ...string) []heldRequest {
	w.t.Helper()
	return decode[[]heldRequest](w.t, w.cli(words("approvals list --json", flags...)...))
}

// awaitQuestion returns the one question that is open, once so many requests wait on it.
func (w *world) awaitQuestion(waiting int) (q heldRequest) {
	w.t.Helper()
	eventually(w.t, "a question is open", func() bool {
		all := w.questions()
		if len(all) == 1 {
			q = all[0]
		}
		return len(all) == 1 && q.Waiting == waiting
	})
	return q
}

// asked requires that an impatient gateway has opened a question, and returns its id.
func asked(t *testing.T, r reply) string {
	t.Helper()
	return denied(t, r, "approval_required").ApprovalID
}

func TestAnUngrantedRequestWaitsForAnAnswer(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(asksMission)
	const url = "https://unpinned.test/guide?page=2"
	answer := inBackground(func() reply { return a.get(url) })
	q := w.awaitQuestion(1)
	contains(t, w.cli("approvals", "show", q.ID), "Read https://unpinned.test/guide", "| GET "+url, "the agent chose this destination", "has read nothing untrusted", "none of yours", "the agent waits")
	w.cli("approvals", "deny", q.ID)
	denied(t, receive(t, "the answer", answer), "policy_denied")
	g.lookUp("udp", "unpinned.test.")
	equal(t, "what the resolver was asked", w.upstream.asked(), "")
	w.upstream.expect(0)

	passes(t, a.get("https://docs.test/open/page"))
	answer = inBackground(func() reply { return a.get("https://other.test/guide") })
	q = w.awaitQuestion(1)
	contains(t, q.Why, "after it had read untrusted content")
	w.cli("approvals", "approve", q.ID)
	passes(t, receive(t, "the answer", answer))
	w.upstream.expect(2)

	// Once was once.
	answer = inBackground(func() reply { return a.get("https://other.test/guide") })
	w.cli("approvals", "approve", w.awaitQuestion(1).ID, "--for", "mission")
	passes(t, receive(t, "the answer", answer))
	passes(t, a.get("https://other.test/guide"))
	w.upstream.expect(4)
}

func TestAnAnswerGrantsOnlyTheURLAndValuesThatWereShown(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(asksMission)
	const hook, body = "https://api.test/hook?v=1", `{"to":"bob","n":1,"tags":["a"],"in":{"x":true}}`
	w.cli("approvals", "approve", "--for", "mission", asked(t, a.post(hook, body, asJSON, "X-Account: one")))
	w.cli("approvals", "approve", "--for", "mission", asked(t, a.get("https://other.test/find?q=widget")))
	for range 2 {
		passes(t, a.post(hook, body, asJSON, "X-Account: one"))
		passes(t, a.get("https://other.test/find?q=widget"))
	}
	equal(t, "the credential that was added", w.upstream.all()[0].header.Get("Authorization"), "")
	for i, r := range []reply{
		a.post(hook, strings.Replace(body, "bob", "eve", 1), asJSON, "X-Account: one"),
		a.post(hook, strings.Replace(body, `"n":1`, `"n":1,"cc":"eve"`, 1), asJSON, "X-Account: one"),
		a.post(hook, strings.Replace(body, `["a"]`, `["a","b"]`, 1), asJSON, "X-Account: one"),
		a.post(hook, body, asJSON, "X-Account: two"),
		a.post(hook, body, asJSON, "X-Account: one", "X-Other: 1"),
		a.post("https://api.test/hook?v=2", body, asJSON, "X-Account: one"),
		a.post("https://api.test/hook/more?v=1", body, asJSON, "X-Account: one"),
		a.send(newRequest(http.MethodPut, hook, body, asJSON, "X-Account: one")),
		a.get("https://other.test/find?q=secret"), a.get("https://other.test/find?q=widget&more=1"), a.get("https://other.test/else"),
		g.agent(w.create(asksMission)).get("https://other.test/find?q=widget"),
	} {
		equal(t, fmt.Sprint("the reason of ", i), r.Reason, "approval_required")
	}
	w.upstream.expect(4)
	equal(t, "the Mission's state", w.show(m.ID).State, "active")
}

func TestWhatAGrantCannotKeepIsOnlyApprovedOnce(t *testing.T) {
	w := impatientWorld(t)
	_, _, a := w.served(asksMission)
	for _, send := range []func() reply{
		func() reply { return a.post("https://other.test/a", "access_token=canary", asForm) },
		func() reply { return a.post("https://other.test/d", `{"pwd":"canary"}`, asJSON) },
		func() reply {
			return a.post("https://other.test/e", `{"items":[{"to":"ann","n":1},{"to":"bob","n":900}]}`, asJSON)
		},
		func() reply { return a.post("https://other.test/f", "account=from&account=to", asForm) },
		func() reply { return a.post("https://other.test/b", "not named values", "Content-Type: text/plain") },
		func() reply { return a.post("https://other.test/c", "text="+strings.Repeat("x", 20_000), asForm) },
	} {
		id := asked(t, send())
		w.expect(1, words("approvals approve --for mission", id), "approve it once")
		w.expect(1, words("approvals approve --for mission --whole-host", id), "only for the read")
		w.cli("approvals", "approve", id)
		passes(t, send())
		asked(t, send())
	}
	w.expect(1, words("approvals approve --for project", asked(t, a.get("https://other.test/"))), "has no project")
	w.upstream.expect(6)
}

func TestLikeReadsShareAQuestionAndWritesDoNot(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(asksMission)
	reads := inBackground(func() []reply {
		return together(20, func(i int) reply { return a.get(fmt.Sprint("https://other.test/", i)) })
	})
	// A yes for once is for the request that was shown, and the rest are asked about again.
	first := w.awaitQuestion(20)
	w.cli("approvals", "approve", first.ID)
	second := w.awaitQuestion(19)
	eventually(t, "one is sent", func() bool { return len(w.upstream.all()) > 0 })
	w.upstream.expect(1)
	w.cli("approvals", "approve", second.ID, "--for", "mission", "--whole-host")
	equal(t, "reads that passed", countPassed(receive(t, "the reads", reads)), 20)

	writes := inBackground(func() []reply {
		return together(3, func(i int) reply { return a.post("https://other.test/pay", fmt.Sprint("amount=", i), asForm) })
	})
	eventually(t, "each write has its question", func() bool { return len(w.questions()) == 3 })
	for i, q := range w.questions() {
		contains(t, q.Bound, "amount=")
		w.cli(words([]string{"approvals approve --for mission", "approvals deny", "approvals deny"}[i], q.ID)...)
	}
	equal(t, "writes that passed", countPassed(receive(t, "the writes", writes)), 1)
	w.upstream.expect(21)
}

func TestAFloodOfQuestionsIsLimited(t *testing.T) {
	w := impatientWorld(t)
	g, _, a := w.served(asksMission)
	previous := ""
	for range 3 {
		id := asked(t, a.post("https://other.test/pay", "n=0", asForm))
		equal(t, "the denial that the question names", w.questions()[0].DeniedBefore, previous)
		w.cli("approvals", "deny", id)
		previous = id
	}
	contains(t, denied(t, a.post("https://other.test/pay", "n=0", asForm), "policy_denied").Detail, "not asked again")

	a = g.agent(w.create(asksMission))
	for i := range 30 {
		if id := asked(t, a.post("https://other.test/pay", fmt.Sprint("n=", i), asForm)); i < 15 {
			w.cli("approvals", "deny", id)
		}
	}
	denied(t, a.post("https://other.test/pay", "n=30", asForm), "quota_exceeded")
	equal(t, "open questions", len(w.questions()), 15)
	passes(t, a.get("https://docs.test/open/page"))
	w.upstream.expect(1)
}

func TestNobodyIsAskedAboutWhatNoAnswerMayAllow(t *testing.T) {
	w := impatientWorld(t)
	g, _, a := w.served(asks + delegates + "grants:" + notifyGrant + "    max_calls: 1\n")
	denied(t, a.post(notifyURL, "group=everyone&text=hi", asForm), "parameter_violation")
	passes(t, a.post(notifyURL, goodNotice, asForm))
	denied(t, a.post(notifyURL, goodNotice, asForm), "quota_exceeded")
	for _, url := range []string{"http://" + w.upstream.plain.Addr().String() + "/", "http://localhost:" + portOf(w.upstream.plain) + "/", "http://" + g.Admin + "/v1/missions"} {
		equal(t, "the status of "+url, a.get(url).code, http.StatusForbidden)
	}
	denied(t, g.agent(a.spawn("goal: Help")).get("https://other.test/"), "out_of_authority")
	equal(t, "questions", len(w.questions("--all")), 0)
	w.upstream.expect(1)
}

func TestDenyAndSuspend(t *testing.T) {
	w := impatientWorld(t)
	_, m, a := w.served(asksMission)
	w.expect(0, words("approvals deny --suspend", asked(t, a.get("https://bad.test/"))[:10]), "suspended")
	equal(t, "the state", w.show(m.ID).State, "suspended")
	w.upstream.expect(0)
}

func TestAnotherAnswerSettlesAQuestion(t *testing.T) {
	w := newWorld(t)
	_, m, a := w.served(asksMission)
	answer := inBackground(func() reply { return a.get("https://other.test/guide") })
	q := w.awaitQuestion(1)
	w.cli("allow", "other.test", "--mission", m.ID)
	passes(t, receive(t, "the answer", answer))
	contains(t, w.cli("approvals", "show", q.ID), "a grant that was added meanwhile covers it")

	answer = inBackground(func() reply { return a.get("https://bad.test/") })
	q = w.awaitQuestion(1)
	w.cli("mission", "revoke", m.ID)
	equal(t, "the held request passed", countPassed([]reply{receive(t, "the answer", answer)}), 0)
	w.expect(1, words("approvals approve --for mission", q.ID), "already cancelled")
	w.upstream.expect(1)
}

// confineSharing is for a version 2 Mission whose command works in the home directory.
func (w *world) confineSharing(file string, command ...string) []string {
	return slices.Insert(w.confine(file, command...), 1, "--workspace=shared")
}

// answering approves each question for the Mission until the command ends, and returns what they were about.
func (w *world) answering(args []string) (out outcome, summaries string) {
	w.t.Helper()
	ended := inBackground(w.start(args...).wait)
	for {
		select {
		case out = <-ended:
			equal(w.t, out.String(), out.status, 0)
			return out, summaries
		case <-time.After(100 * time.Millisecond):
		}
		for _, q := range w.questions() {
			if !q.ForMission {
				w.t.Fatalf("after %q, a question has no lasting answer: %v", summaries, q)
			}
			// Another answer may just have settled it.
			if w.try("approvals", "approve", q.ID, "--for", "mission").status == 0 {
				summaries += q.Summary + "\n"
			}
		}
	}
}

func TestAQuestionAboutGitHubNamesTheOperation(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	github := w.mockGitHub()
	out, summaries := w.answering(w.confineSharing(asks+"grants: {profile: github, with: {repo: acme/widgets, branch: agent/fix-42}, allow: [clone, read_issues]}", "sh", "-ec", `
git clone -q https://github.com/acme/widgets; cd widgets
gh issue comment 42 --body One; gh issue comment 42 --body Two; gh api repos/acme/widgets/issues/43/comments -f body=Three
git switch -qc agent/fix-42; git commit -q --allow-empty -m one; git push -q origin HEAD
! git push -q origin HEAD:main`))
	lines := strings.Split(summaries, "\n")
	if len(lines) != 4 {
		t.Fatalf("the questions were:\n%s\n%s", summaries, out)
	}
	contains(t, lines[0], "Comment on issue 42")
	contains(t, lines[1], "Comment on issue 43")
	contains(t, lines[2], "Push to the branch agent/fix-42")
	contains(t, out.stderr, "Commented (twice)", "Pushed the branch agent/fix-42")
	lacks(t, github.done(), "refs/heads/main")
}
