package audit

import (
	"bufio"
	"sync"
	"testing"
)

// abandon does to a writer's file what the end of its process would.
func abandon(t *testing.T, o Options) {
	t.Helper()
	c, err := joinChain(o, standard)
	must(t, err)
	p, err := registerWriter(c.dir)
	must(t, err)
	must(t, p.close(false))
}

func wantCrashes(t *testing.T, o Options, recorded, unrecorded int) {
	t.Helper()
	if r := verified(t, o); r.Crashes != recorded || r.UnrecordedCrashes != unrecorded {
		t.Fatalf("want %d recorded crashes and %d unrecorded, got %+v", recorded, unrecorded, r)
	}
}

func TestARunningWriterRecordsAKillOnce(t *testing.T) {
	root := t.TempDir()
	o := optionsIn(root)
	survivor := openLog(t, o, quiet(oneFile))
	cmd := child(t, "endless", root, "m")
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	wantCrashes(t, o, 0, 0)
	must(t, cmd.Process.Kill())
	wantError(t, cmd.Wait(), "killed")
	wantCrashes(t, o, 0, 1)

	commitEach(t, survivor, 1)
	must(t, survivor.checkpointer.save(t.Context()))
	wantCrashes(t, o, 1, 0)
	session(t, o, oneFile, 1)
	wantCrashes(t, o, 1, 0)
}

func TestACrashIsRecordedOnceWithOrWithoutATornLine(t *testing.T) {
	o := optionsIn(t.TempDir())
	abandon(t, o)
	wantCrashes(t, o, 0, 1)
	session(t, o, oneFile, 1)
	abandon(t, o)
	tear(t, filePath(o.Dir, 1), `{"v":1,`)
	wantCrashes(t, o, 1, 1)
	session(t, o, oneFile, 0)
	wantCrashes(t, o, 2, 0)
}

func TestWritersThatComeAndGoAreNoCrash(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 1)
	var writers sync.WaitGroup
	for range 6 {
		writers.Go(func() {
			for range 30 {
				l, err := open(o, quiet(oneFile))
				if err == nil {
					err = l.Close()
				}
				if r, _ := Verify(t.Context(), o); err != nil || r.UnrecordedCrashes > 0 {
					t.Errorf("got %+v, %v", r, err)
				}
			}
		})
	}
	writers.Wait()
	wantCrashes(t, o, 0, 0)
}
