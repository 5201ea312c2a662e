package lockfile

import (
	"strings"
	"testing"
)

func TestBuildRequirements(t *testing.T) {
	const setuptools = "packaging packaging@whl setuptools setuptools@whl wheel wheel@whl"
	for _, c := range []struct{ name, content, want string }{
		{"setup.py", "anything", setuptools},
		{"pyproject.toml", "[project]\ndependencies = ['a']", setuptools},
		{"pyproject.toml", "[build-system]\nrequires = ['uv_build>=0.9,<1', 'Flit.Core[x] (>=3) ; os_name == \"posix\"', 'a @ https://bad.test/a.zip', '../b']",
			"flit-core flit-core@whl uv-build uv-build@whl"},
		{"pyproject.toml", "[build-system]\nrequires = []", ""},
		{"pyproject.toml", "[build-system]\nrequires = 'a'", ""},
	} {
		if got, err := readText(t, "pypi", c.name, c.content); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q: got %q (%v), want %q", c.content, got, err, c.want)
		}
	}
}

func TestToolchains(t *testing.T) {
	for content, want := range map[string]string{
		"go 1.27\n":                                "go1.27.0",
		"go 1.27rc1 // note\r\n":                   "go1.27rc1",
		"go 1.9\n\ntoolchain go1.27.10\n":          "go1.27.10",
		"toolchain go1.27.9\ngo 1.27.10":           "go1.27.10",
		"go 1.27.1\ntoolchain go1.28.0-any-text\n": "go1.27.1",
		"go 1.20\n// toolchain go1.27.0\n":         "",
	} {
		got, _ := readText(t, "gomod", "go.mod", content)
		if (want == "" && got != "") || (want != "" && strings.Count(got, "golang.org/toolchain@v0.0.1-"+want+".") != 8) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
