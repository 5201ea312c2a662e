package admin

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/audit"
)

// recordMix appends records of every kind that a search must tell apart.
func (b *bare) recordMix(random *rand.Rand, count, missions, padding int) {
	log, err := audit.Open(b.authority.AuditOptions())
	must(b.t, err)
	kinds := [][2]string{
		{"decision", `"audience":"https://h%d.test","decision":"permit"`},
		{"execution", `"audience":"https://h%d.test","outcome":"completed"`},
		{"decision", `"audience":"tcp://h%d.test:22","detail":"\"decision\":\"permit\"","decision":"deny"`},
		{"egress", `"destination":"H%d.test.","outcome":"refused"`},
	}
	pad := `,"pad":"` + strings.Repeat("x", padding) + `"}`
	for range count {
		kind := kinds[random.IntN(len(kinds))]
		members := fmt.Appendf(nil, "{"+kind[1]+pad, random.IntN(3))
		must(b.t, log.Append(audit.Event{Type: kind[0], MissionID: fmt.Sprint("msn_", random.IntN(missions)), Members: members}))
	}
	must(b.t, log.Close())
}

func (s *server) allPages(t *testing.T, filter recordFilter, limit int) (seqs []uint64) {
	search := recordSearch{recordFilter: filter}
	search.Limit, search.NewestFirst, search.decisions = limit, true, true
	for {
		page, err := s.findRecords(t.Context(), search)
		must(t, err)
		for _, record := range page.Records {
			seqs = append(seqs, record.Seq)
		}
		if page.Next == "" {
			return seqs
		}
		search.after, err = strconv.ParseUint(page.Next, 10, 64)
		must(t, err)
	}
}

func TestTheIndexFindsWhatReadingTheLogDoes(t *testing.T) {
	const before, after = 120, 90
	// From an index that holds all, to one that has turned over whole.
	for _, limit := range []int{1000, 100, 20} {
		b, random := newBare(t), rand.New(rand.NewPCG(1, uint64(limit)))
		plain, indexed := &server{Options: Options{Authority: b.authority}}, &server{Options: Options{Authority: b.authority}}
		must(t, plain.setDefaults())
		must(t, indexed.setDefaults())
		b.recordMix(random, before, 4, 0)
		x := startIndex(plain.recordsFor(true), before, limit)
		t.Cleanup(func() { x.idle.Reset(0) })
		indexed.indexes.index = x
		b.recordMix(random, after, 4, 0)
		for <-x.read; x.search(recordFilter{}, func(indexedDecision) bool { return false }).head < before+after; {
			time.Sleep(time.Millisecond)
		}
		for _, filter := range []recordFilter{{mission: "msn_1"}, {host: "h2.test"}, {outcome: "deny"}, {mission: "msn_0", host: "h0.test", outcome: "permit"}, {host: "none.test"}} {
			want := plain.allPages(t, filter, 1000)
			if (len(want) == 0) != (filter.host == "none.test") {
				t.Fatalf("%+v finds %d records", filter, len(want))
			}
			for _, pageSize := range []int{7, 1000} {
				if got := indexed.allPages(t, filter, pageSize); !slices.Equal(got, want) {
					t.Errorf("%+v, with room for %d, in pages of %d:\ngot  %v\nwant %v", filter, limit, pageSize, got, want)
				}
			}
			counts, total := x.count(filter, time.Now(), 60), int64(0)
			for i := range buckets {
				total += counts.Permit[i] + counts.Deny[i]
			}
			if isWhole := limit > before+after; counts.KnownSince.IsZero() != isWhole || (isWhole && total != int64(len(want))) || total > int64(limit) {
				t.Errorf("%+v, with room for %d: counted %d of %d, known since %s", filter, limit, total, len(want), counts.KnownSince)
			}
		}
	}
}

func TestAFloodThatWasOnlyCountedIsCountedInFull(t *testing.T) {
	b := newBare(t)
	log, err := audit.Open(b.authority.AuditOptions())
	must(t, err)
	for range 1000 {
		must(t, log.AppendRepeatable("out_of_authority GET https://bad.test", audit.Event{Type: "decision", Members: []byte(`{"audience":"https://bad.test","decision":"deny"}`)}))
		must(t, log.AppendRepeatable("dns permitted ", audit.Event{Type: "egress", Members: []byte(`{"destination":"a\"b.test","outcome":"permitted"}`)}))
	}
	must(t, log.Close())
	b.awaitIndex()
	for query, want := range map[string]string{"": "1000 1000", "?host=bad.test": "0 1000", "?outcome=permit": "1000 0"} {
		var permitted, refused int64
		counts := expect[decisionCounts](b, 200, "GET", "/v1/decisions/counts"+query, "")
		for i := range buckets {
			permitted, refused = permitted+counts.Permit[i], refused+counts.Deny[i]
		}
		if got := fmt.Sprint(permitted, refused); got != want {
			t.Errorf("%q counts %s, want %s", query, got, want)
		}
	}
	if page := expect[recordPage](b, 200, "GET", "/v1/decisions?type=egress&limit=1", ""); page.Records[0].Host != `a"b.test` {
		t.Errorf("the host is %q", page.Records[0].Host)
	}
}

func TestAFloodThatALimitStoppedKeepsItsReasonAndHost(t *testing.T) {
	b := newBare(t)
	log, err := audit.Open(b.authority.AuditOptions())
	must(t, err)
	denial := audit.Event{Type: "decision", Members: []byte(`{"audience":"https://busy.test","decision":"deny","denial_reason":"quota_exceeded"}`)}
	for range 1000 {
		must(t, log.AppendRepeatable("limits.requests_per_second quota_exceeded GET https://busy.test", denial))
	}
	must(t, log.Close())
	b.awaitIndex()
	var refused int64
	for _, count := range expect[decisionCounts](b, 200, "GET", "/v1/decisions/counts?host=busy.test", "").Deny {
		refused += count
	}
	if refused != 1000 {
		t.Errorf("the host counts %d refusals, want 1000", refused)
	}
	if page := expect[recordPage](b, 200, "GET", "/v1/decisions?type=repeated&reason=quota_exceeded", ""); len(page.Records) == 0 {
		t.Error("the flood is not found by its reason")
	}
}

func (b *bare) awaitIndex() {
	for expect[decisionCounts](b, 200, "GET", "/v1/decisions/counts", "").Reading {
		time.Sleep(20 * time.Millisecond)
	}
}

// BenchmarkTheConsolesQueries has a million records, of the size of real ones, from 10,000 Missions.
func BenchmarkTheConsolesQueries(b *testing.B) {
	api := newBare(b)
	api.create()
	api.multiply(10_000)
	api.recordMix(rand.New(rand.NewPCG(1, 1)), 1_000_000, 10_000, 800)
	began := time.Now()
	api.awaitIndex()
	b.Logf("the index took %s", time.Since(began))
	for _, query := range []string{
		"status", "missions?order=newest&limit=25&root=true&state=active,suspended", "missions?order=newest&limit=25&text=copy+9999",
		"decisions?order=newest&limit=50", "decisions?order=newest&limit=50&mission=msn_7", "decisions?order=newest&limit=50&host=none.test", "decisions/counts",
	} {
		b.Run(query, func(b *testing.B) {
			for b.Loop() {
				expect[json.RawMessage](api, 200, "GET", "/v1/"+query, "")
			}
		})
	}
}
