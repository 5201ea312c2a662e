package guard

import (
	"encoding/binary"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzSocketPath shows that each address that the kernel would look up as a file is seen as one.
func FuzzSocketPath(f *testing.F) {
	for _, seed := range []string{"/run/a.sock\x00rest", "relative", "\x00abstract", "", strings.Repeat("a", 108)} {
		f.Add(uint16(unix.AF_UNIX), seed)
	}
	f.Add(uint16(unix.AF_INET), "\x01\xbb\x7f\x00\x00\x01")
	f.Fuzz(func(t *testing.T, family uint16, rest string) {
		address := append(binary.NativeEndian.AppendUint16(nil, family), rest...)
		want := unix.ByteSliceToString([]byte(rest))
		if got, isFile := socketPath(address); isFile != (family == unix.AF_UNIX && want != "") || (isFile && got != want) {
			t.Fatalf("got %q, %t", got, isFile)
		}
		if _, isFile := socketPath(address[:1]); isFile {
			t.Fatal("half a family names a file")
		}
	})
}
