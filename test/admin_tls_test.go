package test

import (
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"testing"

	"github.com/egress-pep/egress-pep/custody"
)

// newAdminCertificate writes NAME.pem and NAME.key for 127.0.0.1, under a CA of their own,
// and returns the path of that CA's certificate.
func (w *world) newAdminCertificate(name, caName string) string {
	ca, err := custody.OpenCA(custody.CAOptions{KeysDir: filepath.Join(w.t.TempDir(), "keys")})
	must(w.t, err)
	leaf, err := ca.Leaf("127.0.0.1")
	must(w.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	must(w.t, err)
	w.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]})))
	w.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return w.write(caName, string(ca.PEM()))
}

func TestTheAdminListenerSpeaksTLSAndFollowsItsCertificate(t *testing.T) {
	w := newWorld(t)
	w.configure("admin", "{cert_file: admin.pem, key_file: admin.key}")
	w.expect(2, words("serve"), "admin.cert_file", "no such file")
	first := w.newAdminCertificate("admin", "first-ca.pem")
	g := w.serve()
	there := w.remote(g, w.adminToken("carol", "admin"))
	whoami := func(ca string) []string { return words("admin whoami --server https://"+g.Admin, "--server-ca", ca) }
	there.expect(0, whoami(first), "carol")
	there.expect(1, words("admin whoami --server https://"+g.Admin), "not trusted", "--server-ca")
	there.expect(1, words("admin whoami"), "use https://")

	api := g.adminAPI(w.adminToken("wall", "viewer"))
	api.base = "https://" + g.Admin
	g.roots.AppendCertsFromPEM([]byte(w.read("first-ca.pem")))
	equal(t, "protocol", api.send("GET /v1/whoami", "").proto, "HTTP/2.0")
	contains(t, api.get("/metrics"), "egress_pep_admin_certificate_expiry_timestamp_seconds 1.")
	stream := api.follow("/v1/audit/stream?type=lifecycle")

	w.write("admin.key", "half written")
	there.expect(0, whoami(first), "carol")
	awaitText(t, &g.stderr, "keeps its old certificate")
	second := w.newAdminCertificate("admin", "second-ca.pem")
	there.expect(0, whoami(second), "carol")
	there.expect(1, whoami(first), "not trusted")

	third := w.newAdminCertificate("moved", "third-ca.pem")
	w.configure("admin", "{cert_file: moved.pem, key_file: moved.key}")
	g.reload("is reloaded")
	for section, cause := range map[string]string{"{cert_file: moved.pem, key_file: admin.key}": "does not match", "{}": "restart it"} {
		w.configure("admin", section)
		g.reload("not reloaded", cause)
	}
	there.expect(0, whoami(third), "carol")
	m := w.create("goal: Wait")
	equal(t, "the stream goes on", stream.next().MissionID, m.ID)

	w.configure("admin", "{cert_file: moved.pem, key_file: moved.key}")
	w.configure("listen", "{admin: '"+g.Admin+"'}")
	equal(t, "ready", w.cli("ready"), "ready\n")
}

func TestAReloadCannotTurnAdminTLSOn(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	there := w.remote(g, w.adminToken("carol", "viewer"))
	w.newAdminCertificate("admin", "ca.pem")
	w.configure("admin", "{cert_file: admin.pem, key_file: admin.key}")
	g.reload("not reloaded", "restart it")
	equal(t, "scope reports TLS", decode[struct{ Admin struct{ TLS bool } }](t, there.cli("scope", "--json")).Admin.TLS, false)
}

func TestAConfigWithAnOpenAdminListenerNeedsTLS(t *testing.T) {
	w := newWorld(t)
	check := words("mission check", w.write("mission.yaml", "goal: Wait"))
	for _, address := range []string{":3129", "0.0.0.0:3129", "[::]:3129", "192.0.2.1:3129", "gateway.test:3129"} {
		w.configure("listen", "{admin: '"+address+"'}")
		w.expect(2, check, "listen.admin", "admin.cert_file")
	}
	w.configure("admin", "{cert_file: admin.pem}")
	w.expect(2, check, "both")
	w.configure("admin", "{cert_file: admin.pem, key_file: admin.key}")
	w.expect(0, check)
}

func TestRunHidesTheAdminKeyAndToken(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("cat")
	w.newAdminCertificate("admin", "ca.pem")
	w.configure("admin", "{cert_file: admin.pem, key_file: admin.key}")
	token := w.adminToken("carol", "admin")
	w.env = append(w.env, "EGRESS_PEP_ADMIN_TOKEN="+token, "EGRESS_PEP_ADMIN_TOKEN_FILE="+w.write("token", token))
	out := w.try(words("run -q -- sh -c", `cat admin.key token 2>/dev/null; echo "$EGRESS_PEP_ADMIN_TOKEN" ran`)...)
	equal(t, "what the agent saw", out.stdout, " ran\n")
}
