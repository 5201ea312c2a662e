package depends

import (
	"archive/zip"
	"bytes"
	"hash/crc32"
	"io"
	"strings"
	"testing"
)

const metadata = "Name: top\nRequires-Dist: Typing_Extensions (>=4)\nRequires-Dist: idna; python_version < '3.9'\nRequires-Dist: pytest; extra == 'test'\n\nRequires-Dist: readme\n"

func wheel(t *testing.T, files ...string) string {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for _, name := range files {
		size := uint64(len(metadata))
		// The size of a compressed entry follows its data.
		create := map[bool]func(*zip.FileHeader) (io.Writer, error){false: archive.CreateRaw, true: archive.CreateHeader}[strings.HasSuffix(name, ".so")]
		header := zip.FileHeader{Name: name, CRC32: crc32.ChecksumIEEE([]byte(metadata)), CompressedSize64: size, UncompressedSize64: size}
		if strings.HasSuffix(name, ".so") {
			header.Method = zip.Deflate
		}
		file, err := create(&header)
		if err == nil {
			_, err = file.Write([]byte(metadata))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return content.String()
}

func TestTheNamesInAnAnswer(t *testing.T) {
	for _, c := range []struct{ kind, path, body, want string }{
		{"npm", "/top", `{"versions": {"1.0.0": {"dependencies": {"a": "1"}, "devDependencies": {"dev": "1"}}, "2.0.0": {"peerDependencies": {"@s/b": "1"}}}}`, "@s/b a"},
		{"npm", "/top/1.0.0", `{"optionalDependencies": {"alias": "npm:@s/real@^1"}, "readme": "dependencies"}`, "@s/real"},
		{"npm", "/top", `{"other": {"1.0.0": {"dependencies": {"a": "1"}}}}`, ""},
		{"npm", "/top", `{"dependencies": {"a": "1", "b`, "a"},
		{"npm", "/top", `["a", ["b"]]`, ""},
		{"npm", "/top", `{"versions": {"1.0.0": {"dependencies": {"local": "file:../x", "hosted": "user/repo"}}, "2.0.0-rc.1": {}}}`, "@2.0.0-rc.1"},
		{"pypi", "/simple/top/", `<a href="/top-1.0-py3-none-any.whl"></a><a href="/top-2.0rc1-py3-none-any.whl#x"></a><a href="/top-20240101.tar.gz">`, "@2.0rc1 @20240101"},
		{"gomod", "/top/@latest", `{"Version": "v0.0.0-20240101000000-abcdef012345"}`, "@v0.0.0-20240101000000-abcdef012345"},
		{"gomod", "/top/@v/v1.0.0.mod", "module top\nrequire a.test/b v2.0.0+incompatible\n", "a.test/b a.test/b@v2.0.0+incompatible"},
		{"pypi", "/top.whl.metadata", metadata, "typing-extensions idna"},
		{"pypi", "/top.whl", wheel(t, "top.py", "top.so", "top-1.dist-info/METADATA"), "typing-extensions idna"},
		{"pypi", "/top.whl", wheel(t, "top/vendor/other-1.dist-info/METADATA"), ""},
		{"pypi", "/top.whl", "not a zip file", ""},
		{"gomod", "/top/@v/v1.0.0.mod", "module top\nrequire code.test/Acme/a v1.0.0\nreplace x => bad.test/y v1.0.0\n", "code.test/!acme/a"},
	} {
		if got := strings.Join(ParserFor(c.kind, c.path)(strings.NewReader(c.body)), " "); got != c.want {
			t.Errorf("%s %.60q: got %q, want %q", c.kind, c.body, got, c.want)
		}
	}
}
