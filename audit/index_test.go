package audit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnIndexGivesWhatAWholeReadWould(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	want, seq := map[string][]uint64{}, uint64(0)
	grow := func(records int) {
		file, err := os.OpenFile(filePath(dir, 1), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		var lines []byte
		for range records {
			seq++
			id := fmt.Sprint("m", int(seq/300)+random.IntN(3))
			want[id] = append(want[id], seq)
			lines = fmt.Appendf(lines, `{"v":1,"seq":%d,%s,"kid":"%s","prev":"%s","mac":"%064x"}`+"\n",
				seq, newBody(time.Now(), "x", id, []byte(`"a":"`+strings.Repeat("x", random.IntN(2000))+`"`)), genesis[:keyIDChars], genesis, random.Uint64())
		}
		if err == nil {
			_, err = file.Write(lines)
		}
		if err != nil || file.Close() != nil {
			t.Fatal(err)
		}
	}
	check := func(step string) {
		for _, ids := range [][]string{{"m0"}, {"m3", "m4"}, {"m9"}, {"none"}} {
			var got, all []uint64
			err := ReadMissions(t.Context(), dir, ids, time.Time{}, func(e Entry) error { got = append(got, e.Seq); return nil })
			for _, id := range ids {
				all = append(all, want[id]...)
			}
			if slices.Sort(all); err != nil || !slices.Equal(got, all) {
				t.Errorf("%s, %v: got %d records, want %d: %v", step, ids, len(got), len(all), err)
			}
		}
	}
	for _, records := range []int{10, 1500, 10, 1500} {
		grow(records)
		check(fmt.Sprint("after ", seq))
	}
	if _, err := os.Stat(filepath.Join(dir, indexDirName, "1")); err != nil {
		t.Error(err)
	}
	if err := os.Remove(filePath(dir, 1)); err != nil {
		t.Fatal(err)
	}
	clear(want)
	seq = 0
	grow(4000)
	check("in another file of that name")
}
