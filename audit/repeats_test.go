package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestFloodIsCountedAndSparesOthers(t *testing.T) {
	const flood = 5000
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(oneFile))
	for n := range flood {
		must(t, l.AppendRepeatable("same", numbered("steady", n)))
		must(t, l.AppendRepeatable(fmt.Sprint(n), numbered("varied", n)))
	}
	must(t, l.AppendRepeatable("same", numbered("calm", 0)))
	must(t, l.Close())
	verified(t, o)

	for missionID, want := range map[string]struct{ burst, total int }{"steady": {100, flood}, "varied": {1000, flood}, "calm": {1, 1}} {
		listed, counted := 0, 0
		for _, e := range entries(t, o, Query{MissionID: missionID}) {
			var members struct{ Count int }
			must(t, json.Unmarshal(e.Line, &members))
			if counted += members.Count; e.Type != typeRepeated {
				listed++
			}
		}
		if listed < want.burst || listed > want.total/2+1 || listed+counted != want.total {
			t.Errorf("%s: %d listed and %d counted of %d", missionID, listed, counted, want.total)
		}
	}
}

func TestCountsAreWrittenWhileTheLogIsOpen(t *testing.T) {
	o := optionsIn(t.TempDir())
	tune := quiet(oneFile)
	tune.summaryInterval = time.Millisecond
	l := openLog(t, o, tune)
	for n := range 1000 {
		must(t, l.AppendRepeatable("same", numbered("m", n)))
	}
	eventually(t, "a repeated record", func() bool {
		return slices.ContainsFunc(entries(t, o, Query{}), func(e Entry) bool { return e.Type == typeRepeated })
	})
}

func listedOf(t *testing.T, r *repeats, tries, size int, now time.Time) (listed int) {
	for range tries {
		ok, err := r.shouldList("m", kind{"refusal", "same"}, size, now)
		must(t, err)
		if ok {
			listed++
		}
	}
	return listed
}

func TestAllowanceRefillsAndChargesBySize(t *testing.T) {
	r, start := &repeats{missions: map[string]*missionTally{}}, time.Unix(0, 0)
	for _, step := range []struct {
		after      time.Duration
		size, want int
	}{{0, 300, 100}, {3 * time.Second, 300, 6}, {-time.Hour, 300, 0}, {time.Hour, 9 * bytesPerToken, 10}} {
		if got := listedOf(t, r, 500, step.size, start.Add(step.after)); got != step.want {
			t.Errorf("after %s: %d listed, want %d", step.after, got, step.want)
		}
	}
}

func TestFloodTablesAreBoundedAndEmptyAgain(t *testing.T) {
	r, start := &repeats{missions: map[string]*missionTally{}}, time.Unix(0, 0)
	for n := range 2 * maxMissions {
		_, err := r.shouldList(fmt.Sprint(n), kind{"refusal", fmt.Sprint(n)}, 300, start)
		must(t, err)
	}
	if len(r.missions) > maxMissions+1 || r.kinds > maxLikenesses {
		t.Errorf("tracking %d Missions and %d likenesses", len(r.missions), r.kinds)
	}
	if records := r.summarize(start.Add(time.Hour)); len(records) != 1 || len(r.missions) != 0 || r.kinds != 0 {
		t.Errorf("%d records; still tracking %d Missions and %d likenesses", len(records), len(r.missions), r.kinds)
	}
}
