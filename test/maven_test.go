package test

import (
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"
)

func TestMavenDownloadsUnderTheDraft(t *testing.T) {
	const mirror = "<?xml version='1.0' encoding='ISO-8859-1'?><settings><!-- caf\xe9 --><mirrors><mirror><id>other</id><mirrorOf>*,!central</mirrorOf><url>https://bad.test/</url></mirror>" +
		"<mirror><id>ours</id><mirrorOf>external:*</mirrorOf><url>https://mirror.test/repository/all/</url></mirror></mirrors></settings>"
	for repository, settings := range map[string]string{"https://repo.maven.apache.org/maven2": "<settings/>", "https://mirror.test/repository/all": mirror} {
		t.Run(repository, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox("mvn")
			pom := func(name, rest string) string {
				return "<project><modelVersion>4.0.0</modelVersion><groupId>com.acme</groupId><artifactId>" + name + "</artifactId><version>1.2</version>" + rest + "</project>"
			}
			served := map[string][]byte{}
			for path, content := range map[string][]byte{
				"com/acme/parent/maven-metadata.xml":                        []byte("<metadata><versioning><versions><version>1.2</version></versions></versioning></metadata>"),
				"com/acme/parent/1.2/parent-1.2.pom":                        []byte(pom("parent", "<packaging>pom</packaging>")),
				"com/acme/tool/1.2/tool-1.2.pom":                            []byte(pom("tool", "")),
				"com/acme/tool/1.2/tool-1.2.jar":                            w.packagesZip(nil),
				"org/codehaus/plexus/plexus-utils/1.1/plexus-utils-1.1.jar": w.packagesZip(nil), // Maven 3.8 adds it to every extension
			} {
				served[repository+"/"+path], served[repository+"/"+path+".sha1"] = content, fmt.Appendf(nil, "%x", sha1.Sum(content))
			}
			w.servePackages(served)
			w.initRepository("https://codeberg.org/acme/widgets")
			w.write("project/pom.xml", pom("widgets", "<parent><groupId>com.acme</groupId><artifactId>parent</artifactId><version>[1,2)</version></parent>"+
				"<build><extensions><extension><groupId>com.acme</groupId><artifactId>tool</artifactId><version>1.2</version></extension></extensions></build>"))
			w.write(".m2/settings.xml", settings)
			file := w.initMission(0, "-o -").stdout
			contains(t, file, `with: {repository: "`+repository+`"}`)
			w.expect(0, w.confineSharing(file, "mvn", "-B", "-C", "-Duser.home="+w.dir, "-s", w.write("copy.xml", settings), "-f", "project", "validate"), "tool-1.2.jar", "BUILD SUCCESS", " 0 refused")
		})
	}
}

func TestCargoAndMavenPathGrammar(t *testing.T) {
	w := newWorld(t)
	cases := "cases:\n"
	for expect, requests := range map[string]string{
		"permit": `GET c.test/index/1/a, GET c.test/index/3/s/syn, GET c.test/api/v1/crates/syn/2.0.1/download, GET m.test/m2/org/acme/a/1.0/a-1.0-linux-x86_64.jar.sha512,
			HEAD m.test/m2/org/acme/b/a/1-SNAPSHOT/maven-metadata.xml, GET m.test/m2/org/acme/maven-metadata.xml, GET m.test/m2/.meta/prefixes.txt`,
		"deny": `PUT c.test/api/v1/crates/new, GET c.test/api/v1/crates?q=secret, GET c.test/api/v1/crates/syn/owners, GET c.test/index/3/s/syn?x=1, GET c.test/me,
			PUT m.test/m2/org/acme/a/1.0/a-1.0.jar, GET m.test/m2/org/acme2/a/1.0/a-1.0.jar, GET m.test/m2/org/acme/a/1.0/a-1.0.jar?describe, GET m.test/m2/org/acme/, GET m.test/service/rest/v1/search`,
	} {
		for request := range strings.SplitSeq(requests, ",") {
			cases += fmt.Sprintf("  - {method: %s, url: 'https://%s', expect: %s}\n", words(request)[0], words(request)[1], expect)
		}
	}
	w.expect(0, words("mission test", w.write("mission.yaml", accepted+`grants:
  - {profile: cargo, with: {index: "https://c.test/index"}}
  - {profile: maven, with: {repository: "https://m.test/m2", groups: [org/acme]}}`), w.write("cases.yaml", cases)), "17 passed")
}
