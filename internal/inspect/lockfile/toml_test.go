package lockfile

import (
	"fmt"
	"strings"
	"testing"
)

// The library's decoder would take minutes over these keys.
func TestTOMLIsReadInEachFormAmongManyKeys(t *testing.T) {
	var text strings.Builder
	text.WriteString("packages = [{name = 'a', version = '1a1'}]\nbuild-system.requires = ['c']\n")
	for i := range 200_000 {
		fmt.Fprintf(&text, "k%d=1\n", i)
	}
	text.WriteString(`[[package]]
name = "own"
version = "1a1"
source = {virtual = "."}
[[package]]
name = "b"
version = "2a1"
dependencies = [{name = "x"}]
[package.extras]
name = "y"`)
	for name, want := range map[string]string{"uv.lock": "a a@1a1 b b@2a1", "pyproject.toml": "c c@whl"} {
		if got, err := readText(t, "pypi", name, text.String()); got != want || err != nil {
			t.Errorf("%s: got %v, %v, want %s", name, got, err, want)
		}
	}
}
