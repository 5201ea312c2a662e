package trust

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// javaPath has the store for a JDK that was not found, which the user can name to it.
const javaPath = mounts.OwnDir + "/cacerts"

// Where packages, version managers, build tools and editors keep JDKs.
var (
	systemJDKs = []string{"/usr/lib/jvm/*", "/usr/lib64/jvm/*", "/usr/java/*", "/usr/local/*", "/opt/*", "/opt/*/jbr", "/opt/java/*", "/opt/*/lib/jvm"}
	homeJDKs   = []string{
		".sdkman/candidates/java/*", ".jdks/*", ".gradle/jdks/*", ".m2/jdks/*", ".jenv/versions/*", ".jabba/jdk/*", ".jbang/cache/jdks/*",
		".asdf/installs/java/*", ".local/share/mise/installs/java/*", ".conda/envs/*/lib/jvm",
		"*conda*/envs/*/lib/jvm", "miniforge3/envs/*/lib/jvm", "micromamba/envs/*/lib/jvm",
	}
	variableJDKs = map[string]string{
		"SDKMAN_DIR": "candidates/java/*", "GRADLE_USER_HOME": "jdks/*", "ASDF_DATA_DIR": "installs/java/*", "MISE_DATA_DIR": "installs/java/*",
		"CONDA_PREFIX": "lib/jvm", "MAMBA_ROOT_PREFIX": "envs/*/lib/jvm",
	}
)

// javaStores covers the store of each JDK. JAVA_TOOL_OPTIONS would reach every JDK, but
// makes each print a line, which breaks the scripts that read `java -version`.
func javaStores(req Request) (files []mounts.File, err error) {
	var entries []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(req.Bundle); block != nil; block, rest = pem.Decode(rest) {
		// The encoder reads only Raw, and parsing every root would slow each start.
		if block.Type == "CERTIFICATE" {
			entries = append(entries, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: block.Bytes}, FriendlyName: strconv.Itoa(len(entries))})
		}
	}
	// Java opens such a store with any password, or with none.
	store, err := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
	for _, path := range append(javaStorePaths(req), javaPath) {
		files = append(files, mounts.File{Path: path, Content: store, Optional: true})
	}
	return files, err
}

func javaStorePaths(req Request) (paths []string) {
	for _, home := range javaHomes(req) {
		for _, dir := range []string{"lib/security", "jre/lib/security"} {
			for _, name := range []string{"cacerts", "jssecacerts"} {
				path := filepath.Join(home, dir, name)
				if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
					paths = append(paths, realPath(path))
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// javaHomes returns the directories that may be JDKs.
func javaHomes(req Request) (homes []string) {
	below := func(root, pattern string) {
		if filepath.IsAbs(root) {
			found, _ := filepath.Glob(filepath.Join(root, pattern)) // a root that is a bad pattern finds nothing
			homes = append(homes, found...)
		}
	}
	for _, pattern := range systemJDKs {
		below("/", pattern)
	}
	for _, pattern := range homeJDKs {
		below(req.Env["HOME"], pattern)
	}
	for name, value := range req.Env {
		if pattern, known := variableJDKs[name]; known {
			below(value, pattern)
		} else if strings.Contains(name, "JAVA") || strings.Contains(name, "JDK") || name == "JRE_HOME" || name == "GRAALVM_HOME" {
			below(value, ".")
		}
	}
	for _, program := range programs("java", req.Env, req.Command) {
		homes = append(homes, filepath.Dir(filepath.Dir(program)))
	}
	return homes
}

// programs returns the real paths of the programs of a name: those on the PATH, and
// those that the command line spells out, in a shell's script too.
func programs(name string, env map[string]string, command []string) (found []string) {
	var candidates []string
	for _, dir := range filepath.SplitList(env["PATH"]) {
		candidates = append(candidates, filepath.Join(dir, name))
	}
	for _, argument := range command {
		candidates = append(append(candidates, argument), strings.Fields(argument)...)
	}
	for _, path := range candidates {
		if filepath.Base(path) == name && exists.Target(path) {
			found = append(found, realPath(path))
		}
	}
	return found
}

// realPath is for a path that exists. One that has just vanished is left as it is.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
