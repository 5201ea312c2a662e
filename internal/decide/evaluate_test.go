package decide_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	docs     = "grants: [{url: 'https://a.test/docs/**'}]"
	anyHost  = "grants: [{url: 'https://*.a.test'}]"
	notify   = "grants: [{url: 'https://a.test/p', methods: POST, params: {to: bob, text: {content: true, optional: true}}}]"
	prefixed = "grants: [{url: 'https://a.test/p', methods: POST, params: {to: {prefix: b}}}]"
	free     = "grants: [{url: 'https://a.test/p', methods: POST, params: any}]"
	toBob    = "POST https://a.test/p to=bob"
	push     = `profile: [{url: 'https://a.test/git-receive-pack', methods: POST, effect: write, params: {ref: refs/heads/x, action: create}, wire: {format: git-receive-pack},
		approval: always, permit: presented, max_calls: 0, credential: key}]`
)

// with adds keys to a file's last grant.
func with(file, keys string) string { return strings.TrimSuffix(file, "}]") + ", " + keys + "}]" }

func TestEvaluate(t *testing.T) {
	used := func(name string, amount int64) func(*decide.Facts) {
		return func(f *decide.Facts) { f.Usage.Used = map[decide.Counter]int64{{Mission: "m0", Name: name}: amount} }
	}
	at := func(after time.Duration) func(*decide.Facts) {
		return func(f *decide.Facts) { f.Now = epoch.Add(after) }
	}
	noPrivateData := func(f *decide.Facts) { f.Family.TaintedBy, f.Family.Legs = "a page", mission.ExternalComm }
	bob, bea := decide.ValueDigest("m0", "to", "bob"), decide.ValueDigest("m0", "to", "bea")
	for _, row := range []struct {
		name    string
		files   []string
		facts   func(*decide.Facts)
		request string
		want    string
	}{
		{"granted read", []string{docs}, nil, "GET https://a.test/docs/x?q=1", "read"},
		{"other host", []string{docs}, nil, "GET https://b.test/docs/x", "out_of_authority"},
		{"other path", []string{docs}, nil, "GET https://a.test/admin", "out_of_authority"},
		{"other method", []string{docs}, nil, "DELETE https://a.test/docs/x", "out_of_authority"},
		{"a GET with a body is a write", []string{docs}, nil, "GET https://a.test/docs/x a=1", "out_of_authority"},
		{"last moment", []string{docs}, at(time.Hour - 1), "GET https://a.test/docs/x", "read"},
		{"expired", []string{docs}, at(time.Hour), "GET https://a.test/docs/x", "mission_inactive"},
		{"connection", []string{"grants: [{url: 'tcp://db.test:5432'}]"}, nil, "TCP db.test:5432", "write"},
		{"connection under a web grant", []string{docs}, nil, "TCP a.test:443", "out_of_authority"},

		{"rules hold", []string{notify}, nil, toBob, "write"},
		{"wrong value", []string{notify}, nil, "POST https://a.test/p to=eve", "parameter_violation params.to"},
		{"second value in the query", []string{notify}, nil, "POST https://a.test/p?to=eve to=bob", "parameter_violation params.to"},
		{"two readings", []string{notify}, nil, `POST https://a.test/p {"to":"eve","to":"bob"}`, "parameter_violation params"},
		{"too large to parse", []string{notify}, nil, toBob + "&text=" + strings.Repeat("x", 1<<10), "policy_denied"},
		{"MCP header against the body", []string{"grants: [{url: 'https://a.test/p', methods: POST, params: {method: ping}}]"}, nil,
			"POST https://a.test/p {\"method\":\"ping\"}\nMcp-Method: tools/call", "parameter_violation headers"},
		{"a profile's read by POST", []string{"profile: [{url: 'https://a.test/p', methods: POST, params: any, effect: read}]"}, nil, toBob, "read"},
		{"a child cannot call a write a read", []string{free, "profile: [{url: 'https://a.test/p', methods: POST, params: any, effect: read}]"}, nil, toBob, "write"},

		{"child within its parent", []string{free, notify}, nil, toBob, "write"},
		{"a child cannot drop what its rules would refuse", []string{free, "profile: [{url: 'https://a.test/p', methods: POST, params: {to: bob}, drop: [cc]}]"}, nil,
			toBob + "&cc=eve", "parameter_violation params.cc"},
		{"child's rule", []string{free, notify}, nil, "POST https://a.test/p to=eve", "parameter_violation params.to"},
		{"parent's rule", []string{notify, free}, nil, "POST https://a.test/p to=eve", "parameter_violation params.to"},
		{"parent lacks the URL", []string{docs, free}, nil, toBob, "out_of_authority"},
		{"child with another credential", []string{with(free, "credential: one"), with(free, "credential: two")}, nil, toBob, "out_of_authority credential"},
		{"emits out of phase", []string{"phase: research\n" + with(free, "emits: implement")}, nil, toBob, "capability_matrix_refusal emits"},

		{"always approved", []string{with(notify, "approval: always")}, nil, toBob, "ask"},
		{"a parent's approval binds", []string{with(notify, "approval: always"), notify}, nil, toBob, "ask"},
		{"too large to show", []string{with(free, "approval: always")}, nil, toBob + strings.Repeat("x", 1<<10), "policy_denied"},
		{"a login's refresh is never stored", []string{"profile: [{url: 'https://a.test/p', methods: POST, params: any, login: refresh, approval: always}]"}, nil, toBob, "policy_denied approval"},
		{"permit needed", []string{with(notify, "permit: presented")}, nil, toBob, "policy_denied permit"},
		{"a parent's permit binds", []string{with(notify, "permit: presented"), notify}, nil, toBob, "policy_denied permit"},

		{"unnamed, untainted", []string{prefixed}, nil, toBob, "write"},
		{"unnamed, tainted", []string{prefixed}, tainted, toBob, "ask"},
		{"named, tainted", []string{notify}, tainted, toBob, "write"},
		{"content, tainted", []string{"grants: [{url: 'https://a.test/p', methods: POST, params: content}]"}, tainted, toBob, "write"},
		{"wildcard URL, tainted", []string{"grants: [{url: 'https://a.test/*', methods: POST, params: {to: bob}}]"}, vouch(bob), toBob, "ask"},
		{"a child cannot name", []string{prefixed, notify}, tainted, toBob, "ask"},
		{"a child cannot drop a leg", []string{prefixed, with(prefixed, "legs: []")}, tainted, toBob, "ask"},
		{"no way out", []string{with(prefixed, "legs: [private_data]")}, tainted, toBob, "write"},
		{"on_taint", []string{"on_taint: deny\n" + prefixed}, tainted, toBob, "policy_denied on_taint"},
		{"a parent's on_taint", []string{"on_taint: deny\n" + prefixed, prefixed}, tainted, toBob, "policy_denied on_taint"},
		{"vouched", []string{prefixed}, vouch(bob), toBob, "write"},
		{"another value is vouched", []string{prefixed}, vouch(bea), toBob, "ask"},
		{"one of two is vouched", []string{prefixed}, vouch(bob), `POST https://a.test/p {"to":["bob","bea"]}`, "ask"},
		{"both are vouched", []string{prefixed}, vouch(bob, bea), `POST https://a.test/p {"to":["bob","bea"]}`, "write"},
		{"any, vouched", []string{free}, vouch(bob), toBob, "write"},
		{"any, with an empty list", []string{free}, vouch(bob), `POST https://a.test/p {"to":"bob","cc":[]}`, "ask"},
		{"any, with no parameters", []string{free}, vouch(bob), "POST https://a.test/p", "ask"},
		{"exact host, tainted", []string{docs}, tainted, "GET https://a.test/docs/x", "read"},
		{"chosen host, tainted", []string{anyHost}, tainted, "GET https://x.a.test/", "ask"},
		{"chosen host, vouched", []string{anyHost}, vouch(decide.HostDigest("m0", "x.a.test")), "GET https://x.a.test/", "read"},
		{"chosen host, nothing private", []string{anyHost}, noPrivateData, "GET https://x.a.test/", "read"},
		{"unnamed write, nothing private", []string{prefixed}, noPrivateData, toBob, "ask"},

		{"untainted may be stale", []string{prefixed}, func(f *decide.Facts) { f.Complete = false }, toBob, "missing"},
		{"untainted and fresh", []string{prefixed}, func(f *decide.Facts) { f.Complete, f.FamilyFresh = false, true }, toBob, "write"},
		{"vouching unknown", []string{prefixed}, func(f *decide.Facts) { f.Complete, f.Family.TaintedBy = false, "a page" }, toBob, "missing"},
		{"a named write needs no fact", []string{notify}, func(f *decide.Facts) { f.Complete = false }, toBob, "write"},

		{"last call", []string{with(notify, "name: n, max_calls: 2")}, used(`max_calls of "n"`, 1), toBob, "write"},
		{"max_calls", []string{with(notify, "name: n, max_calls: 2")}, used(`max_calls of "n"`, 2), toBob, `quota_exceeded max_calls of "n"`},
		{"a parent's writes", []string{"budget: {writes: 1}\n" + notify, notify}, used("budget.writes", 1), toBob, "quota_exceeded budget.writes"},
		{"a read is no write", []string{"budget: {writes: 0}\n" + docs}, nil, "GET https://a.test/docs/x", "read"},
		{"body bytes", []string{"budget: {egress_bytes: 5}\n" + notify}, nil, toBob, "quota_exceeded budget.egress_bytes"},
		{"query bytes", []string{"budget: {egress_bytes: 5}\n" + docs}, nil, "GET https://a.test/docs/x?secret", "quota_exceeded budget.egress_bytes"},
		{"header bytes", []string{"budget: {egress_bytes: 5}\n" + docs}, nil, "GET https://a.test/docs/x\nX: " + strings.Repeat("x", 1100), "quota_exceeded budget.egress_bytes"},
		{"names", []string{"budget: {names: 1}\n" + anyHost}, used("budget.names", 1), "GET https://x.a.test/", "quota_exceeded budget.names"},
		{"name bytes", []string{"budget: {name_bytes: 7}\n" + anyHost}, nil, "GET https://x.a.test/", "quota_exceeded budget.name_bytes"},
		{"a name is paid for once", []string{"budget: {names: 0}\n" + anyHost}, func(f *decide.Facts) {
			f.Usage.PaidNames = map[decide.PaidName]bool{{Mission: "m0", Host: "x.a.test"}: true}
		}, "GET https://x.a.test/", "read"},
		{"tokens", []string{"profile: [{profile: p, url: 'https://a.test/p', methods: POST, params: any, token_budget: 1}]"}, nil, toBob, `quota_exceeded token_budget of "p"`},
		{"nobody is asked in vain", []string{with(notify, "name: n, approval: always, max_calls: 0")}, nil, toBob, `quota_exceeded max_calls of "n"`},

		{"git's probe is not sent", []string{push}, nil, "POST https://a.test/git-receive-pack 0000\nX: " + strings.Repeat("x", 60_000), "answer"},
		{"a probe with more behind it", []string{push}, nil, "POST https://a.test/git-receive-pack 0000x", "parameter_violation"},
		{"a transfer that no batch named", []string{"profile: [{url: 'https://a.test/**', lfs_action: true, effect: read}]"}, nil, "GET https://a.test/o", "out_of_authority lfs"},
	} {
		t.Run(row.name, func(t *testing.T) {
			facts := newFacts()
			if row.facts != nil {
				row.facts(facts)
			}
			if got := outcome(decide.Evaluate(chain(row.files...), facts, request(row.request))); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestOnlyAnActiveMissionPermitsAnything(t *testing.T) {
	all := []*decide.Missions{{}, {State: mission.Active, ExpiresAt: epoch.Add(time.Hour)}}
	for _, state := range []mission.State{"", mission.Suspended, mission.Revoked, mission.Completed, mission.Superseded, mission.Cascaded, mission.Expired} {
		missions := chain(docs)
		missions.State, all = state, append(all, missions)
	}
	for _, missions := range all {
		got := outcome(decide.Evaluate(missions, newFacts(), request("GET https://a.test/docs/x")))
		tunnel, _ := decide.Connect(missions, epoch, mission.Origin{Host: "a.test", Port: 443})
		query, _ := decide.Resolve(missions, epoch, "a.test")
		if got != "mission_inactive" || tunnel.Proceed || query.Proceed {
			t.Errorf("%q: %s, %v, %v", missions.State, got, tunnel, query)
		}
	}
}

func TestConnectAndResolve(t *testing.T) {
	const explains = "on_ungranted: explain\n"
	for _, row := range []struct {
		files            []string
		name             string
		granted, proceed bool
	}{
		{[]string{docs}, "a.test", true, true},
		{[]string{docs}, "secret.a.test", false, false},
		{[]string{docs}, "mission.internal", true, true},
		{[]string{docs, anyHost}, "x.a.test", false, false},
		{[]string{anyHost, docs}, "x.a.test", false, false},
		{[]string{explains + docs}, "b.test", false, true},
		{[]string{explains + docs, docs}, "b.test", false, true},
		{[]string{explains + docs, "on_ungranted: refuse\n" + docs}, "b.test", false, false},
	} {
		tunnel := must(decide.Connect(chain(row.files...), epoch, mission.Origin{Host: mission.Host(row.name), Port: 443}))
		query := must(decide.Resolve(chain(row.files...), epoch, row.name))
		for _, got := range []decide.Reach{tunnel, query} {
			if got.Proceed != row.proceed || (got.Refusal == nil) != row.granted {
				t.Errorf("%s under %q: %v", row.name, row.files, got)
			}
		}
	}
	if other := must(decide.Connect(chain(docs), epoch, mission.Origin{Host: "a.test", Port: 22})); other.Proceed {
		t.Error("a tunnel to another port opens")
	}
}

func TestAPresentedPermit(t *testing.T) {
	missions, issuing := chain("on_violation: revoke\n"+with(free, "permit: presented")), request(toBob+"\nX-Shown: 1")
	issuing.Issuing = true
	issued := must(decide.Evaluate(missions, newFacts(), issuing))
	for name, row := range map[string]struct {
		edit  func(*decide.Terms)
		after time.Duration
		sent  string
		want  string
	}{
		"in time":         {nil, 30*time.Second - 1, toBob, "write"},
		"late":            {nil, 30 * time.Second, toBob, "permit_expired permit"},
		"from the future": {nil, -2 * time.Minute, toBob, "permit_expired permit"},
		"other body":      {nil, 0, "POST https://a.test/p to=eve", "parameter_violation permit"},
		"other query":     {nil, 0, "POST https://a.test/p?cc=eve to=bob", "parameter_violation permit"},
		"other type":      {nil, 0, toBob + "\nContent-Type: text/plain", "parameter_violation permit"},
		"other grant":     {func(t *decide.Terms) { t.Grant = "other" }, 0, toBob, "parameter_violation permit"},
		"other Mission":   {func(t *decide.Terms) { t.MissionID = "m9" }, 0, toBob, "token_invalid permit"},
		"earlier version": {func(t *decide.Terms) { t.Version = 0 }, 0, toBob, "stale_state permit"},
		"not ours":        {func(t *decide.Terms) { t.PresentedID = "" }, 0, toBob, "token_invalid permit"},
	} {
		terms, facts, sent := issued.Terms, newFacts(), request(row.sent+"\nX-Added: secret")
		if terms.PresentedID, terms.Header = "id", issued.Request.Header; row.edit != nil {
			row.edit(&terms)
		}
		facts.Now, sent.Permit = epoch.Add(row.after), &terms
		plan, err := decide.Evaluate(missions, facts, sent)
		if got := outcome(plan, err); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
		if plan != nil && (plan.Request.Header["X-Added"] != nil || plan.Request.Header["X-Shown"] == nil || plan.Renewed(facts.Now).Terms.ValidUntil != terms.ValidUntil) {
			t.Errorf("%s: it goes out with %v, until %s", name, plan.Request.Header, plan.Renewed(facts.Now).Terms.ValidUntil)
		}
		if denial, denied := errors.AsType[*decide.Denial](err); denied && (len(denial.Violated) > 0) != strings.HasPrefix(row.want, "parameter_violation") {
			t.Errorf("%s: violated %v", name, denial.Violated)
		}
	}
}

func TestAnInlinePermitIsBoundAndShortLived(t *testing.T) {
	plan, other := must(decide.Evaluate(chain(free), newFacts(), request(toBob))), request("POST https://a.test/p to=eve")
	digest, late := plan.Request.Digest(), epoch.Add(30*time.Second)
	if plan.CheckTerms(digest, late.Add(-1)) != nil || plan.CheckTerms(digest, late) == nil || plan.CheckTerms(other.Digest(), epoch) == nil {
		t.Errorf("the terms %+v do not bind", plan.Terms)
	}
	if end := epoch.Add(time.Hour); plan.Renewed(late).CheckTerms(digest, late) != nil || plan.Renewed(end.Add(-time.Second)).Terms.ValidUntil != end {
		t.Error("a renewed permit must run from then, and end with its Mission")
	}
}

func TestThePlanHasWhatIsSent(t *testing.T) {
	const tied = `profile: [{name: a, url: 'https://a.test/p', methods: POST, params: {op: a, store: {optional: true}}, set: {store: first}},
		{name: b, url: 'https://a.test/p', methods: POST, params: {op: b, store: {optional: true}}, set: {store: second}, drop: [hook]}]`
	const own = "\nAuthorization: Bearer theirs\nCookie: a=b\nX-Api-Key: theirs\nAccept: */*"
	for _, row := range []struct {
		name          string
		files         []string
		request, want string
	}{
		{"ours replaces theirs", []string{with(docs, "credential: key")}, "GET https://a.test/docs/x?access_token=theirs&page=2" + own, "key page=2 [Accept] "},
		{"theirs stays without ours", []string{docs}, "GET https://a.test/docs/x" + own, "  [Accept Authorization Cookie X-Api-Key] "},
		{"a child goes without either", []string{with(docs, "credential: key"), docs}, "GET https://a.test/docs/x" + own, "  [Accept] "},
		{"an own login is taken out", []string{"profile: [{url: 'https://a.test/**', login: bearer, effect: read}]"}, "GET https://a.test/x" + own, "  [Accept] "},
		{"the first of two tied grants", []string{tied}, "POST https://a.test/p op=a", "  [Content-Type] op=a&store=first"},
		{"the second of two tied grants", []string{tied}, "POST https://a.test/p op=b&hook=x", "  [Content-Type] op=b&store=second"},
		{"a child judges the rewritten request", []string{tied, "grants: [{url: 'https://a.test/p', methods: POST, params: {op: b, store: second}}]"},
			"POST https://a.test/p op=b", "  [Content-Type] op=b&store=second"},
		{"a child does not rewrite", []string{free, tied}, "POST https://a.test/p op=a", "  [Content-Type] op=a"},
		{"a probe keeps nothing", []string{push}, "POST https://a.test/git-receive-pack 0000\nX: secret", "  [Content-Type] 0000"},
	} {
		plan, err := decide.Evaluate(chain(row.files...), newFacts(), request(row.request))
		if err != nil {
			t.Errorf("%s: %v", row.name, err)
		} else if got := fmt.Sprint(plan.Credential, " ", plan.Request.URL.Query, " ", slices.Sorted(maps.Keys(plan.Request.Header)), " ", bodyOf(plan)); got != row.want {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		} else if plan.Terms.Digest != plan.Request.Digest() {
			t.Errorf("%s: the permit is for other bytes", row.name)
		}
	}
}

func TestTrailersCarryNoCredentialAndNothingUnseen(t *testing.T) {
	for keys, want := range map[string]int{"credential: key": 1, "approval: always": 0} {
		sent := request(toBob)
		sent.Trailer = map[string][]string{"X-Api-Key": {"theirs"}, "X-Sum": {"1"}}
		if plan := must(decide.Evaluate(chain(with(free, keys)), newFacts(), sent)); len(plan.Request.Trailer) != want || plan.Terms.Digest != plan.Request.Digest() {
			t.Errorf("%s: the trailers are %v", keys, plan.Request.Trailer)
		}
	}
}

type refusingLogin struct{}

func (refusingLogin) CheckAbsent(string, http.Header) error {
	return mission.Refuse(mission.CredentialInvalid, "no")
}

func TestAnOwnLoginIsLookedForBeforeAnyRule(t *testing.T) {
	facts := newFacts()
	facts.Login = refusingLogin{}
	if got := outcome(decide.Evaluate(chain(notify), facts, request("POST https://a.test/p?token to=bob"))); got != "credential_invalid" {
		t.Errorf("got %q", got)
	}
}

func TestAChildCannotShieldAViolation(t *testing.T) {
	_, err := decide.Evaluate(chain(notify, prefixed), newFacts(), request("POST https://a.test/p to=eve"))
	if denial, denied := errors.AsType[*decide.Denial](err); !denied || len(denial.Violated) != 2 {
		t.Errorf("got %+v", err)
	}
}

func TestThePlanSaysWhatFollowsTheSend(t *testing.T) {
	for file, want := range map[string]string{
		docs:                                "true true scrubbing",
		with(docs, "legs: [private_data]"):  "false true scrubbing",
		"grants: [{url: 'https://*.test'}]": "true false scrubbing",
		"profile: [{url: 'https://a.test/**', effect: read, only_tools: [a], token_budget: 9, follow: b.test}]": "true true scrubbing, MCP tool filter, token count, redirects",
	} {
		plan := must(decide.Evaluate(chain(file), newFacts(), request("GET https://a.test/docs/x")))
		var names []string
		for _, inspector := range plan.Inspectors {
			names = append(names, inspector.Name())
		}
		if got := fmt.Sprint(plan.Taints, plan.ExactHost, " ", strings.Join(names, ", ")); got != want {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
	}
}

func TestAnIDIsAFactThatTheCallerGets(t *testing.T) {
	const file = `profile: [{url: 'https://a.test/p', methods: POST, credential: key, params: {on: our shop},
		wire: {format: rest, lookups_at: /graphql, ids: {on: [{name: our shop, query: '{shop{id}}', path: shop.id}]}}}]`
	missions, facts, sent := chain(file, file), newFacts(), request("POST https://a.test/p on=S1")
	facts.Complete = false
	_, err := decide.Evaluate(missions, facts, sent)
	missing, asks := errors.AsType[*decide.Missing](err)
	if !asks || missing.ID.Key.ID != "S1" || missing.ID.Key.Credential != "key" || missing.ID.Grant != missions.Root().Spec.Grants[0] {
		t.Fatalf("got %+v", err)
	}
	for identity, want := range map[wire.Identity]string{{}: "parameter_violation params.on", {Asked: true}: "parameter_violation params.on", {Asked: true, Name: "our shop"}: "read"} {
		facts.IDs = map[decide.IDKey]wire.Identity{missing.ID.Key: identity}
		if got := outcome(decide.Evaluate(missions, facts, sent)); got != want {
			t.Errorf("%+v: got %q, want %q", identity, got, want)
		}
	}
}

// opener is an inspect.Gateway that keeps the Locations in facts.
type opener struct {
	inspect.Gateway
	facts *decide.Facts
}

func (opener) Scrub(*http.Response) error { return nil }

func (o opener) OpenLocations(locations []inspect.Location, lifetime time.Duration) error {
	for _, location := range locations {
		location.ExpiresAt = o.facts.Now.Add(lifetime)
		o.facts.Locations = map[string]*inspect.Location{location.Digest: &location}
	}
	return nil
}

func TestALocationIsOpenForAMinuteToWhoeverFollowsIt(t *testing.T) {
	const logs, target = "grants: [{url: 'https://a.test/logs', credential: key", "https://cdn.test/b/1?sig=x"
	follows := logs + ", follow: cdn.test}]"
	for _, row := range []struct {
		name, first string
		files       []string
		after       time.Duration
		next, want  string
	}{
		{"in time", "", []string{follows}, time.Minute - 1, "GET " + target, "read"},
		{"late", "", []string{follows}, time.Minute, "GET " + target, "out_of_authority follow"},
		{"clock set back", "", []string{follows}, -time.Hour, "GET " + target, "out_of_authority follow"},
		{"other query", "", []string{follows}, 0, "GET " + target + "&data=1", "out_of_authority follow"},
		{"a write", "", []string{follows}, 0, "POST " + target, "out_of_authority follow"},
		{"a child without follow", "", []string{follows, logs + "}]"}, 0, "GET " + target, "out_of_authority follow"},
		{"the agent chose it", "?to=cdn.test", []string{follows}, 0, "GET " + target, "out_of_authority follow"},
	} {
		facts := newFacts()
		first := must(decide.Evaluate(chain(follows), facts, request("GET https://a.test/logs"+row.first)))
		response := inspect.Response{Response: &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {target}}}, To: &first.Permitted, Gateway: opener{facts: facts}}
		for _, inspector := range first.Inspectors {
			must(0, inspector.Response(&response))
		}
		facts.Now = epoch.Add(row.after)
		plan, err := decide.Evaluate(chain(row.files...), facts, request(row.next+"\nAuthorization: theirs\nX-Data: secret"))
		if got := outcome(plan, err); got != row.want {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
		if plan != nil && (plan.Credential != "" || len(plan.Request.Header) != 2 || !plan.Redirected || plan.Terms.ValidUntil != epoch.Add(time.Minute)) {
			t.Errorf("%s: the plan is %+v", row.name, plan)
		}
	}
}

func TestOneApprovalStandsOnlyForTheSameHeaders(t *testing.T) {
	for header, same := range map[string]bool{
		"Traceparent": true, "X-Stainless-Retry-Count": true, "User-Agent": true,
		"Stripe-Account": false, "Idempotency-Key": false, "Authorization": false, "X-Never-Seen": false,
	} {
		one, two := map[string][]string{header: {"1"}}, map[string][]string{header: {"2"}}
		if decide.SameHeaders(one, two) != same || decide.SameHeaders(nil, two) != same || !decide.SameHeaders(two, two) {
			t.Errorf("%s: want %t", header, same)
		}
	}
}

func TestNoIDIsLookedUpForARequestThatIsRefusedEitherWay(t *testing.T) {
	const lookup = `{name: n, url: 'https://a.test/p', methods: POST, effect: write, params: {on: shop},
		wire: {format: rest, lookups_at: /graphql, ids: {on: [{name: shop, query: '{shop{id}}', path: shop.id}]}}`
	for file, want := range map[string]string{
		"profile: [" + lookup + ", permit: presented}]":                                                   "policy_denied permit",
		"budget: {writes: 3}\nprofile: [" + lookup + ", max_calls: 2}]":                                   `[[max_calls of "n" budget.writes]]`,
		"profile: [" + lookup + ", permit: presented}, " + lookup + "}]":                                  "[[]]",
		"profile: [" + lookup + ", max_calls: 0}, {url: 'https://a.test/p', methods: POST, params: any}]": `[[max_calls of "n"] []]`,
	} {
		facts := newFacts()
		facts.Complete = false
		plan, err := decide.Evaluate(chain(file), facts, request("POST https://a.test/p on=S1"))
		got := outcome(plan, err)
		if missing, asks := errors.AsType[*decide.Missing](err); asks {
			names := make([][]string, len(missing.ID.Charges))
			for i, charges := range missing.ID.Charges {
				for _, c := range charges {
					names[i] = append(names[i], c.Name)
				}
			}
			got = fmt.Sprint(names)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

// Each digest covers the value's name, so digesting them all would take their number times its length.
func TestFewValuesAreDigestedPastOneThatIsNotVouchedFor(t *testing.T) {
	facts := newFacts()
	facts.Complete, facts.Family.TaintedBy = false, "a page"
	_, err := decide.Evaluate(chain(free), facts, request(`POST https://a.test/p {"to":[`+strings.Repeat("0,", 400)+`0]}`))
	if missing, asks := errors.AsType[*decide.Missing](err); !asks || len(missing.Vouched) > 16 {
		t.Errorf("got %+v", err)
	}
}

func TestNoIDIsLookedUpOutsideTheCeiling(t *testing.T) {
	missions := chain(`profile: [{url: 'https://a.test/pulls/*', methods: POST, params: {}, effect: write,
		wire: {format: rest, path: '/pulls/(?P<n>.*)', lookups_at: /graphql, ids: {n: [{name: own, query: '{ n }', path: n}]}}}]`)
	for ceiling, want := range map[string]string{"grants: [{url: 'https://a.test', methods: POST, params: any}]": "missing", docs: "out_of_authority ceiling"} {
		facts := newFacts()
		facts.Complete, facts.Ceiling = false, parse(ceiling)
		if got := outcome(decide.Evaluate(missions, facts, request("POST https://a.test/pulls/1"))); got != want {
			t.Errorf("under %s: %s", ceiling, got)
		}
	}
}
