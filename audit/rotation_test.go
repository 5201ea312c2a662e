package audit

import (
	"os"
	"sync"
	"testing"
	"time"
)

func countOf(t *testing.T, o Options, eventType string) (n int) {
	t.Helper()
	for _, e := range entries(t, o, Query{}) {
		if e.Type == eventType {
			n++
		}
	}
	return n
}

func TestConcurrentRotationsLoseNoKey(t *testing.T) {
	const each = 4
	first, second := optionsIn(t.TempDir()), optionsIn(t.TempDir())
	second.KeysDir = first.KeysDir
	running := openLog(t, first, quiet(threeToAFile))
	commitEach(t, running, 1)
	var rotations sync.WaitGroup
	for range each {
		for _, o := range []Options{first, second} {
			rotations.Go(func() {
				if _, err := RotateKeys(t.Context(), o); err != nil {
					t.Error(err)
				}
			})
		}
	}
	commitEach(t, running, 20)
	rotations.Wait()
	must(t, running.Close())

	ring, err := openKeyring(first.KeysDir, true)
	must(t, err)
	if len(ring.set.MAC) != 2*each+1 || len(ring.set.Signing) != 2*each+1 {
		t.Errorf("%d MAC keys and %d signing keys are left", len(ring.set.MAC), len(ring.set.Signing))
	}
	for id, key := range ring.set.Signing {
		if (key.Private != nil) != (id == ring.set.CurrentSigning) {
			t.Errorf("the key %s has %d private bytes", id, len(key.Private))
		}
	}
	for _, o := range []Options{first, second} {
		if verified(t, o); countOf(t, o, typeRotation) < each {
			t.Errorf("%d rotations are on record", countOf(t, o, typeRotation))
		}
	}
}

func TestTheNextWriterRecordsARotationThatWasCutShort(t *testing.T) {
	o := optionsIn(t.TempDir())
	l := openLog(t, o, quiet(oneFile))
	commitEach(t, l, 1)
	ring, err := openKeyring(o.KeysDir, true)
	must(t, err)
	must(t, ring.rotate(t.Context(), time.Minute))
	commitEach(t, l, 2)
	must(t, l.Close())
	if all := entries(t, o, Query{}); verified(t, o).Checkpoint != 4 || all[1].Type != typeRotation {
		t.Errorf("the second record is %s", all[1].Line)
	}
}

func TestARetiredKeyCannotAddToTheLog(t *testing.T) {
	o := optionsIn(t.TempDir())
	session(t, o, oneFile, 1)
	old, err := openKeyring(o.KeysDir, true)
	must(t, err)
	_, err = RotateKeys(t.Context(), o)
	must(t, err)
	head, err := parseLine(entries(t, o, Query{})[1].Line)
	must(t, err)
	id := old.set.CurrentMAC
	forged, _ := appendLine(nil, 3, newBody(time.Now(), "decision", "m", nil), head.mac, id, old.macs[id])
	tear(t, filePath(o.Dir, 1), string(forged))
	_, fault := broken(t, o)
	wantError(t, fault, "record 3: the record is under the key "+id+", which had been retired")
}

func TestSigningKeysCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := SigningKeys(dir)
	wantError(t, err, "has no audit keys")
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
}
