package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const ruledNotify = "methods: POST, params: {group: audit, text: {content: true}}"

// strictMission is version 2, so a client's own headers must all be ordinary ones.
const strictMission = "version: 2\nfiles: shared\n" + accepted + `grants:
  - {url: "http://plain.test/notify", ` + ruledNotify + `}
  - {url: "https://api.test/notify", ` + ruledNotify + `}
  - {url: "http://plain.test/apt/**"}`

func TestStockClientsWriteUnderVersion2(t *testing.T) {
	for name, c := range map[string]struct{ needs, file, source, command string }{
		"Java": {"java javac", "Post.java", `import java.net.*; import java.net.http.*;
public class Post { public static void main(String[] args) throws Exception {
  URI uri = URI.create(args[0]);
  if (HttpClient.newHttpClient().send(HttpRequest.newBuilder(uri).expectContinue(true).header("Content-Type", "application/json")
      .POST(HttpRequest.BodyPublishers.ofString("{\"group\":\"audit\",\"text\":\"hi\"}")).build(), HttpResponse.BodyHandlers.discarding()).statusCode() != 200) System.exit(1);
  HttpURLConnection old = (HttpURLConnection) uri.toURL().openConnection();
  old.setDoOutput(true); old.setChunkedStreamingMode(8); old.getOutputStream().write("group=audit&text=hi".getBytes());
  System.out.print(new String(old.getInputStream().readAllBytes()));
}}`, "java Post.java"},
		"Ruby": {"ruby", "post.rb", `require "net/http"
uri = URI(ARGV[0])
Net::HTTP.post_form(uri, group: "audit", text: "hi").value
upload = Net::HTTP::Post.new(uri)
upload.set_form([["group", "audit"], ["text", File.open("post.rb")]], "multipart/form-data")
print Net::HTTP.start(uri.host, uri.port, use_ssl: uri.scheme == "https") { _1.request(upload) }.body`, "ruby post.rb"},
		"PHP": {"php", "post.php", `<?php foreach ([1.0, 1.1] as $version) $answer = file_get_contents($argv[1], false, stream_context_create(["http" => ["method" => "POST",
  "protocol_version" => $version, "header" => "Content-Type: application/x-www-form-urlencoded", "content" => "group=audit&text=hi"]])) or exit(1);
echo $answer;`, "php post.php"},
		".NET": {"mono mcs", "post.cs", `using System.Net; using System.Net.Http;
class Post { static void Main(string[] args) {
  new WebClient().UploadValues(args[0], new System.Collections.Specialized.NameValueCollection {{"group", "audit"}, {"text", "hi"}});
  var form = new MultipartFormDataContent {{new StringContent("audit"), "group"}, {new ByteArrayContent(new byte[9]), "text", "a.bin"}};
  System.Console.Write(new HttpClient().PostAsync(args[0], form).Result.Content.ReadAsStringAsync().Result);
}}`, "mcs -r:System.Net.Http post.cs; mono post.exe"},
		"wget and Python": {"wget python3", "post.py", `import sys, subprocess, urllib.request
subprocess.run(["wget", "-qO/dev/null", "--post-data=group=audit&text=hi", sys.argv[1]], check=True)
print(urllib.request.urlopen(sys.argv[1], b"group=audit&text=hi").read().decode(), end="")`, "python3 post.py"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox(words(c.needs)...)
			w.write(c.file, c.source)
			script := fmt.Sprintf("%[1]s http://plain.test/notify; %[1]s https://api.test/notify", c.command)
			equal(t, "the answers", w.expect(0, w.confine(strictMission, "sh", "-ec", script)).stdout, "okok")
			w.upstream.expect(4)
		})
	}
}

func TestAptReadsAFlatRepository(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("apt-get")
	w.upstream.routes.HandleFunc("plain.test/apt/", func(answer http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/apt/Packages" {
			http.NotFound(answer, r)
			return
		}
		fmt.Fprint(answer, "Package: tiny\nVersion: 1.0\nArchitecture: all\nFilename: ./tiny.deb\nSize: 2\nDescription: a tiny package\n")
	})
	w.write("apt/etc/apt/sources.list", "deb [trusted=yes] http://plain.test/apt ./\n")
	w.write("apt/var/lib/apt/lists/partial/.keep", "")
	w.write("apt/var/cache/apt/.keep", "")
	w.env = append(w.env, "APT_CONFIG="+w.write("apt.conf", `Dir "`+w.dir+`/apt";`))
	w.expect(0, w.confine(strictMission, "sh", "-ec", "apt-get update; apt-cache show tiny"), "a tiny package")
}

func TestOlderTLSClients(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	for _, suite := range words("ECDHE-RSA-AES128-GCM-SHA256 ECDHE-RSA-AES256-SHA AES256-GCM-SHA384 AES128-SHA") {
		w.expect(0, w.confine(strictMission, words("curl -sS --tls-max 1.2 https://api.test/notify -d group=audit -d text=hi --ciphers", suite)...), "ok")
	}
	out := w.try(w.confine(strictMission, words("curl -sS --tls-max 1.1 --ciphers DEFAULT@SECLEVEL=0 https://api.test/notify -d group=audit -d text=hi")...)...)
	equal(t, "TLS 1.1 is refused", out.status != 0 && strings.Contains(w.cli("audit", "show", "--json"), "needs TLS 1.2 or 1.3"), true)
	w.upstream.expect(4)
}
