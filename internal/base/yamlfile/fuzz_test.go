package yamlfile

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// FuzzDetachedValuesKeepTheirMeaning covers the way from a Mission's text into a compiled grant.
func FuzzDetachedValuesKeepTheirMeaning(f *testing.F) {
	for _, seed := range []string{
		"a: &x {b: [0123, no, '1.10', !!str 2]}\nc: {<<: *x, d: ~}", "a: |\n  one\n   two\nb: >-\n  three\n\n  four\n",
		"a: 1\n---\nb: 2", "a:\n\t- b", "a: *b", "&a [*a]", "a: 1\na: 2", "\xff\xfea\x00:\x00 \x001\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want []byte
		root, err := Parse("f.yaml", text)
		if err == nil {
			want, err = root.JSON()
		}
		if err != nil {
			if got, ok := errors.AsType[*Error](err); !ok || got.Remedy == "" || safetext.Message(err.Error()) != err.Error() || strings.Contains(err.Error(), "\n") {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		if root.IsNull() {
			return
		}
		written, err := yaml.Marshal(root.Detached())
		if err != nil {
			t.Fatal(err)
		}
		if root, err = Parse("again.yaml", written); err != nil {
			t.Fatalf("written as %q: %v", written, err)
		}
		if got, err := root.JSON(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s was written as %q, which is %s, %v", want, written, got, err)
		}
	})
}

func FuzzAmountsAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5 hours", "2w 1d", "250ms", "4000", "4.000", "1.5MiB", "010", "999999999999999TB", "106751d 106751d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if length, ok := parseDuration(text); ok {
			// The library multiplies fractions as floats.
			if stock, err := time.ParseDuration(text); length < 0 || (err == nil && (length-stock).Abs() > time.Microsecond) {
				t.Fatalf("read as %s; time has %s", length, stock)
			}
			if again, _ := parseDuration(safetext.Duration(length)); length >= time.Second && again != length.Truncate(time.Second) {
				t.Fatalf("%s reads back as %s", length, again)
			}
		}
		n := Node{raw: Quoted(text)}
		if count, err := n.Count(); err == nil && strconv.FormatInt(count, 10) != text {
			t.Fatalf("counted as %d", count)
		}
		if size, err := n.Size(); err == nil {
			unit := strings.TrimLeft(text, "0123456789.")
			number, _ := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
			if want := number * float64(sizeUnits[strings.ToLower(strings.TrimSpace(unit))]); math.Abs(float64(size)-want) > 1+want/1e12 {
				t.Fatalf("read as %d bytes, not %f", size, want)
			}
		}
	})
}
