package test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shell runs a script outside the sandbox, and returns what it prints.
func (w *world) shell(script string) string {
	w.t.Helper()
	out := w.launch(w.program("/bin/sh", "-ec", script)).wait()
	if out.status != 0 {
		w.t.Fatalf("%s: %s", script, out)
	}
	return strings.TrimSpace(out.stdout)
}

// keepsFiles fails the test if a file below one of the paths is different at its end.
func keepsFiles(t *testing.T, paths ...string) {
	digests := func() (all string) {
		for _, root := range paths {
			_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, missing error) error {
				if missing == nil && !entry.IsDir() {
					content, _ := os.ReadFile(path) // what cannot be read counts by its name
					all += fmt.Sprintf("%s %x\n", path, sha256.Sum256(content))
				}
				return nil
			})
		}
		return all
	}
	before := digests()
	t.Cleanup(func() { equal(t, "the host's stores", digests(), before) })
}

const docsMission = accepted + "grants: [{url: https://docs.test}]"

func TestJavaTrustsTheGateway(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("java", "javac")
	w.write("Get.java", `import java.net.*; import java.net.http.*;
public class Get { public static void main(String[] args) throws Exception {
  URI uri = URI.create("https://docs.test/");
  System.out.println(HttpClient.newHttpClient().send(HttpRequest.newBuilder(uri).build(), HttpResponse.BodyHandlers.ofString()).body()
    + " " + ((HttpURLConnection) uri.toURL().openConnection()).getResponseCode());
}}`)
	// A JDK knows its home by its libjvm, so this one has a store of its own.
	const jdk = ".sdkman/candidates/java/17"
	w.shell(`javac Get.java; home=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")"); mkdir -p ` + jdk + `; cd ` + jdk + `
cp -rs "$home"/bin "$home"/lib "$home"/conf .
for file in bin/java lib/libjli.so lib/server/libjvm.so lib/security/cacerts; do cp --remove-destination "$home/$file" $file; done`)
	keepsFiles(t, "/etc/ssl/certs/java", filepath.Join(w.dir, jdk, "lib/security"))

	out := w.expect(0, w.confine(docsMission, "sh", "-ec", "java Get; cd .sdkman; candidates/*/17/bin/jav? -cp .. Get"), "ok 200\nok 200\n")
	equal(t, "Java remarks on its options", strings.Contains(out.stderr, "Picked up"), false)
	w.shell("mv " + jdk + " elsewhere")
	w.expect(0, w.confine(docsMission, "elsewhere/bin/java", "Get"), "ok 200")
	w.env = append(w.env, "JAVA_HOME="+filepath.Join(w.dir, "elsewhere"))
	w.expect(0, w.confine(docsMission, "sh", "-c", "$JAVA_HOME/bin/java Get"), "ok 200")
	w.shell("mv elsewhere " + jdk)
}

func TestMavenTrustsTheGateway(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("mvn")
	const parent = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"
	w.upstream.routes.HandleFunc("docs.test/acme/parent/1/parent-1.pom", func(answer http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(answer, "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	})
	w.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"</parent><artifactId>child</artifactId>"+
		"<repositories><repository><id>central</id><url>https://docs.test</url></repository></repositories></project>")
	w.write(".m2/settings.xml", "<settings>hidden, and not well formed")
	w.expect(0, w.confine(docsMission, "mvn", "-B", "-Duser.home="+w.dir, "validate"), "Downloaded from central", "BUILD SUCCESS")
}

func TestMonoTrustsTheGateway(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("mono", "mcs")
	keepsFiles(t, "/usr/share/.mono", filepath.Join(w.dir, ".config/.mono"))
	w.write("get.cs", `class Get { static void Main() { System.Console.WriteLine("got " + new System.Net.WebClient().DownloadString("https://docs.test/")); } }`)
	w.expect(0, w.confine(docsMission, "sh", "-ec", "mcs get.cs; mono get.exe"), "got ok")
}

func TestChromiumTrustsTheGateway(t *testing.T) {
	const flags = " --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom https://docs.test/"
	for name, c := range map[string]struct{ database, command string }{
		"a home that cannot be written": {"", "HOME=/nonexistent XDG_CONFIG_HOME=$PWD/config chromium"},
		"no database":                   {"", "chromium-headless-shell"},
		"the old database":              {".pki/nssdb", "chromium-headless-shell"},
		"the new database":              {".local/share/pki/nssdb", "chromium-headless-shell"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox("chromium", "chromium-headless-shell")
			equal(t, "what run itself leaves in the home", w.shell("ls -A | grep -e .pki -e .local || true"), "")
			if c.database != "" {
				w.write(c.database+"/cert9.db", "the user's own")
			}
			keepsFiles(t, "/etc/chromium", filepath.Join(w.dir, ".pki"), filepath.Join(w.dir, ".local/share/pki"))
			oneBrowser.Lock()
			defer oneBrowser.Unlock()
			w.expect(0, w.confine(docsMission, "sh", "-c", c.command+flags), ">ok</pre>")
		})
	}
}

func TestNodeGetsThePublicRootsOnlyBesideAnOpaqueGrant(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("grep")
	const count = `grep -ch BEGIN "$npm_config_cafile" "$NODE_EXTRA_CA_CERTS"`
	equal(t, "certificates", w.cli("run", "-q", "--", "sh", "-c", count), "1\n1\n")
	opaque := w.write("opaque.yaml", accepted+"grants: {url: 'tcp://api.test:443'}")
	equal(t, "beside a tcp:// grant", w.cli("run", "-q", "--mission", opaque, "--", "sh", "-c", count), w.cli("run", "-q", "--", "sh", "-c", `grep -ch BEGIN "$SSL_CERT_FILE" "$SSL_CERT_FILE"`))
}
