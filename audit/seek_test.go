package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSeekingAgreesWithReadingThrough(t *testing.T) {
	o := optionsIn(t.TempDir())
	log := openLog(t, o, quiet(8*seekBytes))
	const count = 600
	var events []Event
	for i := range count {
		// Some lines are longer than what is read at a time.
		size := 37 * (i % 101)
		if i%97 == 5 {
			size = 2 * seekBytes
		}
		events = append(events, Event{Type: "test", Members: json.RawMessage(`{"pad":"` + strings.Repeat("x", size) + `"}`)})
	}
	for batch := range slices.Chunk(events, 50) {
		must(t, log.Commit(t.Context(), batch...))
	}
	must(t, log.Close())
	if files := verified(t, o).Files; files < 3 {
		t.Fatalf("the log has %d files, so the test crosses too few", files)
	}

	describe := func(e Entry) string { return fmt.Sprint(e.Seq, len(e.Line)) }
	var all []string
	for _, e := range entries(t, o, Query{}) {
		all = append(all, describe(e))
	}
	files, err := listFiles(o.Dir)
	must(t, err)
	places := []uint64{0, 1, 2, 6, 7, 100, 333, count - 1, count, count + 1, count + 50}
	for _, first := range files[1:] {
		places = append(places, first-1, first, first+1)
	}
	for _, seq := range places {
		var after, before []string
		must(t, ReadAfter(t.Context(), o.Dir, seq, Query{}, func(e Entry) error { after = append(after, describe(e)); return nil }))
		must(t, ReadBefore(t.Context(), o.Dir, seq, func(e Entry) error { before = append(before, describe(e)); return nil }))
		slices.Reverse(before)
		wantBefore := all
		if seq > 0 {
			wantBefore = all[:min(seq-1, count)]
		}
		if !slices.Equal(after, all[min(seq, count):]) || !slices.Equal(before, wantBefore) {
			t.Errorf("at %d: got %d records after and %d before", seq, len(after), len(before))
		}
	}
}

func TestSeekingInALogThatIsNotThere(t *testing.T) {
	dir := optionsIn(t.TempDir()).Dir
	none := func(e Entry) error { return fmt.Errorf("got record %d", e.Seq) }
	must(t, ReadAfter(context.Background(), dir, 5, Query{}, none))
	must(t, ReadBefore(context.Background(), dir, 0, none))
}
