package admin

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bare is the API of an Authority alone, behind an Authenticator of the test's own.
type bare struct {
	t         testing.TB
	authority *permits.Authority
	handler   http.Handler
	signedOut atomic.Bool
}

func newBare(t testing.TB) *bare {
	dir := t.TempDir()
	authority, err := permits.Open(t.Context(), permits.Options{StateDir: dir, KeysDir: filepath.Join(dir, "keys")})
	must(t, err)
	t.Cleanup(func() { must(t, authority.Close()) })
	b := &bare{t: t, authority: authority}
	b.handler, err = New(Options{Authority: authority, Authenticate: func(*http.Request) (Caller, error) {
		if b.signedOut.Load() {
			return Caller{}, Unauthenticated("sign in again")
		}
		return Caller{Name: "session", Role: permits.Admin}, nil
	}})
	must(t, err)
	return b
}

func (b *bare) call(ctx context.Context, method, target, body string) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", jsonMediaType)
	b.handler.ServeHTTP(recorder, request)
	return recorder
}

func expect[T any](b *bare, status int, method, target, body string) (value T) {
	b.t.Helper()
	recorder := b.call(b.t.Context(), method, target, body)
	if recorder.Code != status {
		b.t.Fatalf("%s %s: want %d, got %d %s", method, target, status, recorder.Code, recorder.Body)
	}
	must(b.t, json.Unmarshal(recorder.Body.Bytes(), &value))
	return value
}

func (b *bare) create() string {
	return expect[Attachment](b, 201, "POST", "/v1/missions", `{"goal": "Wait", "tools": []}`).ID
}

func TestTheAPINeedsOnlyAnAuthority(t *testing.T) {
	b := newBare(t)
	id := b.create()
	if view := expect[MissionView](b, 200, "GET", "/v1/missions/"+id, ""); view.Approver != "session" {
		t.Errorf("the approver is %q", view.Approver)
	}
	if ca := expect[CA](b, 200, "GET", "/v1/ca", ""); !strings.Contains(ca.Certificate, "BEGIN CERTIFICATE") {
		t.Errorf("the CA is %q", ca)
	}
	if status := expect[Status](b, 200, "GET", "/v1/status", ""); status.Ready || status.Missions[mission.Active] != 1 {
		t.Errorf("the status is %+v", status)
	}
	expect[json.RawMessage](b, 200, "GET", "/v1/scope", "")
	expect[Problem](b, 501, "POST", "/v1/missions/"+id+"/permits", `{"url": "https://api.test/"}`)
	b.signedOut.Store(true)
	expect[Problem](b, 401, "GET", "/v1/missions", "")
}

func TestACallerWithoutARoleMayDoNothing(t *testing.T) {
	b := newBare(t)
	var err error
	b.handler, err = New(Options{Authority: b.authority, Authenticate: func(*http.Request) (Caller, error) { return Caller{}, nil }})
	must(t, err)
	for _, r := range routes() {
		expect[Problem](b, 403, r.method, r.path, "")
	}
}

func TestAChangeOutlivesItsCaller(t *testing.T) {
	b := newBare(t)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	for path, want := range map[string]mission.State{"/v1/missions/%s/revoke": mission.Revoked, "/v1/missions/%s/suspend": mission.Suspended, "/v1/revoke-all%.0s": mission.Revoked} {
		// The store chooses at random between a free lock and an ended context.
		for range 8 {
			id := b.create()
			b.call(gone, "POST", fmt.Sprintf(path, id), "")
			if got := expect[MissionView](b, 200, "GET", "/v1/missions/"+id, "").State; got != want {
				t.Fatalf("%s left the Mission %s", path, got)
			}
		}
	}
}

// multiply copies the store's one Mission, with several to each millisecond.
func (b *bare) multiply(count int) {
	db, err := sql.Open("sqlite", filepath.Join(b.authority.StateDir(), store.FileName)+"?_pragma=busy_timeout(30000)")
	must(b.t, err)
	defer db.Close()
	_, err = db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO missions (id, revision, family, parent, successor, state, paused, version, cause, token_digest, source, goal, subject, approver, authority_hash, created_at, expires_at)
		SELECT 'msn_' || (i * 7919 % 100003), revision, family, '', '', state, paused, version, cause, i, '', 'Copy ' || i, subject, approver, authority_hash, created_at + i / 7, expires_at
		FROM missions, n`, count-1)
	must(b.t, err)
}

func TestPagesHoldEveryMissionOnce(t *testing.T) {
	const count = 2100
	b := newBare(t)
	b.create()
	b.multiply(count)
	server := httptest.NewServer(b.handler)
	defer server.Close()
	client, err := NewClient(ClientOptions{URL: server.URL})
	must(t, err)
	got, err := client.Missions(t.Context())
	must(t, err)
	want, err := b.authority.Missions(t.Context())
	must(t, err)
	if len(got) != count || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the pages have %d Missions, and differ from the whole list", len(got))
	}
	at := count
	for after := ""; at > 0; {
		page := expect[missionPage](b, 200, "GET", "/v1/missions?order=newest&limit=700"+after, "")
		for _, listed := range page.Missions {
			if at--; listed.ID != want[at].ID {
				t.Fatalf("newest first, place %d has %s", at, listed.ID)
			}
		}
		if after = "&after=" + page.Next; (page.Next == "") != (at == 0) {
			t.Fatalf("next is %q with %d left", page.Next, at)
		}
	}
}

// record appends decisions to the log, as another process of the state directory would.
func (b *bare) record(count, padding int) {
	log, err := audit.Open(b.authority.AuditOptions())
	must(b.t, err)
	members := `{"audience":"https://api.test","decision":"permit","evaluation_id":"evl_%d","pad":"` + strings.Repeat("x", padding) + `"}`
	for i := range count {
		must(b.t, log.Append(audit.Event{Type: "decision", MissionID: "msn_busy", Members: fmt.Appendf(nil, members, i)}))
	}
	must(b.t, log.Close())
}

func TestAReaderThatStallsHoldsUpNoWriterAndLosesNothing(t *testing.T) {
	b := newBare(t)
	server := httptest.NewServer(b.handler)
	defer server.Close()
	response, err := http.Get(server.URL + "/v1/decisions/stream")
	must(t, err)
	defer response.Body.Close()

	// Far more than the sockets and the stream's backlog hold.
	const count = 400
	b.record(count, 32<<10)
	expect[mission.Record](b, 200, "POST", "/v1/missions/"+b.create()+"/revoke", "")

	lines := bufio.NewScanner(response.Body)
	for want := 0; want <= count; {
		if !lines.Scan() {
			t.Fatalf("the stream ended before record %d: %v", want, lines.Err())
		}
		if id, isID := strings.CutPrefix(lines.Text(), "id: "); isID && id != fmt.Sprint(want-1) {
			if id != fmt.Sprint(want) {
				t.Fatalf("want record %d, got %s", want, id)
			}
			want++
		}
	}
}

func TestAPageOfRecordsIsBoundedInBytes(t *testing.T) {
	b := newBare(t)
	b.record(20, 512<<10)
	first := expect[recordPage](b, 200, "GET", "/v1/decisions", "")
	second := expect[recordPage](b, 200, "GET", "/v1/decisions?after="+first.Next, "")
	if len(first.Records) != 16 || len(second.Records) != 4 || second.Next != "" || first.Head != 20 {
		t.Errorf("the pages have %d and %d records", len(first.Records), len(second.Records))
	}
}

func BenchmarkCountingAVerdict(b *testing.B) {
	metrics := NewMetrics("")
	for name, refusal := range map[string]*mission.Refusal{"permitted": nil, "refused": mission.Refuse(mission.OutOfAuthority, "no")} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				metrics.CountVerdict(permits.Verdict{EvaluationID: "evl_1", Permitted: refusal == nil, Refusal: refusal})
			}
		})
	}
}
