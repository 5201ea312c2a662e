package upstream

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

// uneven mostly fills what it is given, as a socket under a download does.
type uneven struct {
	*bytes.Reader
	random *rand.Rand
	reads  int
}

func (u *uneven) Read(p []byte) (int, error) {
	if u.reads++; u.random.IntN(40) == 0 {
		p = p[:1+u.random.IntN(min(len(p), 100))]
	}
	return u.Reader.Read(p)
}

func TestReadingAheadChangesNoByteAndSavesReads(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	source, buffer := &uneven{Reader: bytes.NewReader(want), random: random}, make([]byte, recordBytes)
	var ahead readAhead
	var got []byte
	var err error
	calls := 0
	for ; err == nil; calls++ {
		var n int
		n, err = ahead.read(source, buffer[:1+random.IntN(len(buffer))])
		got = append(got, buffer[:n]...)
	}
	if !errors.Is(err, io.EOF) || !bytes.Equal(got, want) || ahead.buffer != nil || source.reads > calls/2 {
		t.Errorf("%d bytes and %v, in %d reads for %d calls", len(got), err, source.reads, calls)
	}
}
