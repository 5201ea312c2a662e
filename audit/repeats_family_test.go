package audit

import (
	"fmt"
	"testing"
	"time"
)

func TestChildrenDoNotMultiplyTheAllowance(t *testing.T) {
	r, start := &repeats{missions: map[string]*missionTally{}}, time.Unix(0, 0)
	const children, kinds, tries = 10, 20, 50
	listed := 0
	for child := range children {
		r.relate(fmt.Sprint(child), "root", 1)
		for n := range kinds * tries {
			ok, err := r.shouldList(fmt.Sprint(child), kind{"refusal", fmt.Sprint(n % kinds)}, 300, start)
			must(t, err)
			if ok {
				listed++
			}
		}
	}
	if listed != missionBurst || listedOf(t, r, 1, 300, start) != 1 {
		t.Errorf("%d of the family's were listed, or none of another Mission's", listed)
	}
	if summaries := len(r.summarize(start)); summaries < children-1 || summaries > maxLikenessesPerMission+children {
		t.Errorf("%d summaries", summaries)
	}
	for child := range children {
		r.relate(fmt.Sprint(child), "root", -1)
	}
	// The first pass may come to the root before its children.
	r.summarize(start.Add(time.Hour))
	if r.summarize(start.Add(time.Hour)); len(r.missions)+len(r.families)+r.kinds != 0 {
		t.Errorf("still tracking %d Missions, %d relations and %d likenesses", len(r.missions), len(r.families), r.kinds)
	}
}
