package audit

import (
	"os"
	"slices"
	"testing"
	"time"
)

func TestAKeptListingSeesEveryNewFile(t *testing.T) {
	dir, kept := t.TempDir(), &listing{}
	var want []uint64
	for file := uint64(1); file <= 6; file++ {
		if err := os.WriteFile(filePath(dir, file), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		// Every other one is followed by a quiet time, after which the listing is kept.
		if long := time.Now().Add(-time.Duration(file) * time.Hour); file%2 == 0 && os.Chtimes(dir, long, long) != nil {
			t.Fatal("cannot age the directory")
		}
		want = append(want, file)
		for range 2 {
			if got, err := kept.of(dir); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
	}
}
