package audit

import (
	"context"
	"errors"
	"testing"
)

func TestFollowRunsFromNothingAcrossFiles(t *testing.T) {
	o := optionsIn(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen, ended := make(chan Entry, 16), make(chan error, 1)
	go func() {
		defer close(seen)
		ended <- Read(ctx, o.Dir, Query{MissionID: "mine", Follow: true}, func(e Entry) error {
			seen <- e
			return nil
		})
	}()
	l := openLog(t, o, quiet(threeToAFile))
	for n := range 5 {
		must(t, l.Commit(ctx, numbered("other", n), numbered("mine", n)))
		if n == 0 {
			tear(t, filePath(o.Dir, 1), `{"v":1,"seq":3`)
		}
		if e := <-seen; e.MissionID != "mine" || number(t, e) != n {
			t.Fatalf("entry %d is %s", n, e.Line)
		}
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("Read = %v", err)
	}
}

func TestReadGoesOnPastADamagedLine(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 3)
	editing(1, 1, `"n":1`, `"n":`)(t, o)
	count := 0
	err := Read(t.Context(), o.Dir, Query{}, func(Entry) error {
		count++
		return nil
	})
	var fault *BrokenError
	if !errors.As(err, &fault) || fault.Line != 2 || count != 2 {
		t.Errorf("read %d records, then %v", count, err)
	}
}

func TestReadStopsAtTheCallersError(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 1)
	enough := errors.New("enough")
	if err := Read(t.Context(), o.Dir, Query{Follow: true}, func(Entry) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("Read = %v", err)
	}
}
