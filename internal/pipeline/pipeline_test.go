package pipeline_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// transport notes each step that it is asked for, and runs a test's hook for it.
type transport struct {
	steps []string
	hooks map[string]func(*pipeline.Permit)
}

func (t *transport) step(name string, permit *pipeline.Permit) error {
	if t.steps = append(t.steps, name); t.hooks[name] != nil {
		t.hooks[name](permit)
	}
	return nil
}

func (t *transport) LookUp(*mission.Grant, []byte) ([]byte, error) {
	return nil, t.step("look up", nil)
}
func (t *transport) Answer(*mission.Answer) error     { return t.step("answer", nil) }
func (t *transport) Prepare(p *pipeline.Permit) error { return t.step("prepare", p) }
func (t *transport) Send(p *pipeline.Permit) error    { return t.step("send", p) }
func (t *transport) Relay(p *pipeline.Permit) error   { return t.step("relay", p) }

type fixture struct {
	t         *testing.T
	authority *permits.Authority
	db        *state.DB
	pipeline  *pipeline.Pipeline
	id        string
	hooks     map[string]func(*pipeline.Permit)
}

// newFixture has one Mission that may post to a.test, with more keys for that grant.
func newFixture(t *testing.T, keys string) *fixture {
	t.Parallel()
	f := &fixture{t: t, authority: must(permits.Open(t.Context(), permits.Options{StateDir: t.TempDir(), KeysDir: t.TempDir()})), hooks: map[string]func(*pipeline.Permit){}}
	f.db = state.Of(f.authority)
	f.pipeline = must(pipeline.Open(t.Context(), f.db, time.Minute, pipeline.Options{
		Settings: decide.Settings{ParsedBodyBytes: 1 << 20}, ApprovalWait: time.Minute,
		OnApproval: func(id string) { must(f.authority.Approve(t.Context(), id, "alice")) },
	}))
	t.Cleanup(func() { _ = errors.Join(f.pipeline.Lease.Close(), f.authority.Close()) }) // some tests close the log or the store
	f.id = must(f.authority.Create(t.Context(), permits.Proposal{File: []byte("tools: []\ngrants: [{url: 'https://a.test/p', methods: POST, params: content, " + keys + "}]")})).ID
	return f
}

// expect posts once, and compares the transport's steps and the reason of any refusal.
func (f *fixture) expect(want string) {
	f.t.Helper()
	message := inspect.Message{Method: "POST", URL: must(mission.ParseURL("https://a.test/p")), Body: inspect.NewBody([]byte("a=1"))}
	e, transport := f.pipeline.Begin(message.Method), &transport{hooks: f.hooks}
	must(e.Identify(lease.Claim{Sandbox: f.id}, message.URL))
	must(e.Match(message.Method))
	err := e.Run(f.t.Context(), pipeline.Input{Message: message}, transport)
	if refusal := e.Finish(f.t.Context(), requestlog.Result{Left: slices.Contains(transport.steps, "send")}, err); refusal != nil {
		transport.steps = append(transport.steps, string(refusal.Reason))
	}
	if got := strings.Join(transport.steps, " "); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

// revokeUnannounced stands for a revocation that this gateway has not heard of yet.
func (f *fixture) revokeUnannounced() {
	database := must(sql.Open("sqlite", "file:"+filepath.Join(f.authority.StateDir(), store.FileName)+"?_pragma=busy_timeout(10000)"))
	defer database.Close()
	must(database.ExecContext(f.t.Context(), "UPDATE missions SET state = 'revoked', version = version + 1"))
}

func TestTaintIsCommittedBetweenTheSendAndTheRelay(t *testing.T) {
	f := newFixture(t, "")
	for step, want := range map[string]bool{"send": false, "relay": true} {
		f.hooks[step] = func(*pipeline.Permit) {
			if must(f.authority.Mission(t.Context(), f.id)).Tainted != want {
				t.Errorf("at %s, tainted is not %t", step, want)
			}
		}
	}
	f.expect("prepare send relay")
}

func TestAResponseIsWithheldIfItsTaintCannotBeStored(t *testing.T) {
	f := newFixture(t, "")
	f.hooks["send"] = func(*pipeline.Permit) { must(0, f.db.Store.Close()) }
	f.expect("prepare send state_unavailable")
}

func TestAWriteIsNotSentIfItsRecordCannotBeWritten(t *testing.T) {
	f := newFixture(t, "")
	f.hooks["prepare"] = func(*pipeline.Permit) { must(0, must(f.db.Log()).Close()) }
	f.expect("prepare state_unavailable")
}

func TestARevocationWhileTheCredentialIsFetchedStopsTheSend(t *testing.T) {
	f := newFixture(t, "")
	f.hooks["prepare"] = func(*pipeline.Permit) { must(f.authority.Revoke(t.Context(), f.id, "alice")) }
	f.expect("prepare mission_inactive")
}

func TestAChargeChecksTheMissionInTheStore(t *testing.T) {
	f := newFixture(t, "max_calls: 9")
	f.expect("prepare send relay")
	f.revokeUnannounced()
	f.expect("mission_inactive")
}

func TestAnApprovalIsSpentOnlyIfTheMissionStandsInTheStore(t *testing.T) {
	f := newFixture(t, "approval: always")
	f.expect("prepare send relay")
	f.hooks["prepare"] = func(*pipeline.Permit) { f.revokeUnannounced() }
	f.expect("prepare mission_inactive")
}

func TestAnApprovalThatIsTakenBackReleasesNothing(t *testing.T) {
	f := newFixture(t, "approval: always")
	f.hooks["prepare"] = func(*pipeline.Permit) {
		must(f.authority.Deny(t.Context(), must(f.authority.Approvals(t.Context(), true))[0].ID, "alice"))
	}
	f.expect("prepare policy_denied")
}

func TestAPermitIsSpentOnceAndOnItsOwnBytes(t *testing.T) {
	f := newFixture(t, "")
	f.hooks["prepare"] = func(p *pipeline.Permit) { must(0, p.Spend(t.Context(), p.Plan.Request)) }
	f.expect("prepare permit_consumed")
	f.hooks["prepare"] = func(p *pipeline.Permit) { p.Plan.Request.Body = inspect.NewBody([]byte("a=2")) }
	f.expect("prepare parameter_violation")
}
