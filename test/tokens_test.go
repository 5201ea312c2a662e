package test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	oauthClient = "hosts: api.test, token_url: '" + tokenURL + "', client_id: agent"
	usesAPI     = accepted + "grants:\n  - {url: '" + resourceURL + "', methods: [GET, POST], params: content, credential: api"
	apiMission  = usesAPI + "}\n"
)

// thief reaches the upstream directly, without the gateway.
func (w *world) thief(certificates ...tls.Certificate) *agent {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.upstream.ca.PEM())
	a := (&gateway{w: w, roots: roots}).newAgent()
	a.transport.TLSClientConfig.Certificates = certificates
	a.transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, w.upstream.secure.Addr().String())
	}
	return a
}

func unauthorized(t *testing.T, r reply) {
	t.Helper()
	if r.code != http.StatusUnauthorized {
		t.Errorf("want 401, got %s", r)
	}
}

func proofByAnotherKey(t *testing.T, token string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	must(t, err)
	signed, err := signer.Sign(fmt.Appendf(nil, `{"jti":%q,"htm":"POST","htu":%q,"iat":%d,"ath":%q}`, rand.Text(), resourceURL, time.Now().Unix(), hashOf([]byte(token))))
	must(t, err)
	proof, err := signed.CompactSerialize()
	must(t, err)
	return proof
}

func TestAStolenDPoPTokenIsUseless(t *testing.T) {
	w := newWorld(t)
	server := w.authServer()
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", file: client.secret, scopes: [read, write], token_params: {resource: 'https://api.test'}}}")
	g, m, a := w.served(apiMission)
	replies := together(20, func(int) reply {
		return a.post(resourceURL+"?q=1", "a=1", "DPoP: theirs", "Authorization: DPoP theirs")
	})
	equal(t, "passed", countPassed(replies), 20)
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "1 20")
	equal(t, "the token request", w.upstream.all()[0].body, "grant_type=client_credentials&resource=https%3A%2F%2Fapi.test&scope=read+write")

	seen := w.upstream.last().header
	token := strings.TrimPrefix(seen.Get("Authorization"), "DPoP ")
	equal(t, "the echoed token", replies[0].body, "done with "+strings.Repeat("*", len(token)))
	thief := w.thief()
	unauthorized(t, thief.post(resourceURL, "a=1", "Authorization: Bearer "+token))
	unauthorized(t, thief.post(resourceURL, "a=1", "Authorization: DPoP "+token))
	unauthorized(t, thief.post(resourceURL, "a=1", "Authorization: DPoP "+token, "DPoP: "+seen.Get("DPoP")))
	unauthorized(t, thief.post(resourceURL, "a=1", "Authorization: DPoP "+token, "DPoP: "+proofByAnotherKey(t, token)))
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "1 20")

	// The key is kept, and is the one that scope names.
	g.stop()
	passes(t, w.serve().agent(m).get(resourceURL))
	statement := w.cli("scope")
	server.change(func() {
		for _, thumbprint := range server.bindings {
			contains(t, statement, "thumbprint "+thumbprint)
		}
	})
	equal(t, "the token is on disk", w.stateHolds(token), false)
}

func TestANonceRetryIsTheSameAction(t *testing.T) {
	w := newWorld(t)
	server := w.authServer()
	server.demandsNonces = true
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", file: client.secret}}")
	g, _, a := w.served(usesAPI + ", max_calls: 3}\nbudget: {writes: 3}")
	// Large enough to be sent from the spool's file, twice.
	body := "a=" + strings.Repeat("1", 2<<20)
	equal(t, "the nonce reached the agent", passes(t, a.post(resourceURL, body)).header.Get("DPoP-Nonce"), "")
	w.upstream.expect(4)
	equal(t, "the body is whole", w.upstream.last().body == body, true)
	passes(t, a.post(resourceURL, "a=2"))
	w.upstream.expect(5)
	server.change(func() { server.nonces["/resource"] = "fresh" })
	passes(t, a.post(resourceURL, "a=3"))
	denied(t, a.post(resourceURL, "a=4"), "quota_exceeded")
	w.upstream.expect(7)
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "1 3")
	g.stop()
	equal(t, "permits", len(w.records("a permit", func(r record) bool { return r.Type == "decision" && r.Decision == "permit" })), 3)
	equal(t, "executions", len(w.records("an execution", func(r record) bool { return r.Type == "execution" })), 3)
}

func TestAnEndlessChallengeIsAnsweredOnce(t *testing.T) {
	w := newWorld(t)
	w.authServer()
	w.upstream.routes.HandleFunc("POST /resource", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("DPoP-Nonce", rand.Text())
		w.Header().Set("WWW-Authenticate", `DPoP error="use_dpop_nonce"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", file: client.secret}}")
	_, _, a := w.served(apiMission)
	unauthorized(t, a.post(resourceURL, "a=1"))
	w.upstream.expect(3)
}

func TestAnUnboundTokenIsNotUsedAsDPoP(t *testing.T) {
	w := newWorld(t)
	w.authServer().unbound = true
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", file: client.secret}}")
	g, _, a := w.served(apiMission)
	refused(t, a.get(resourceURL), http.StatusServiceUnavailable, "credential_invalid")
	equal(t, "the last request", w.upstream.last().uri, "/token")
	awaitText(t, &g.stderr, "did not give a DPoP token")
}

func (w *world) clientCertificate(name string) tls.Certificate {
	w.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(w.t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(w.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(w.t, err)
	w.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	w.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func TestACertificateBoundTokenIsUselessElsewhere(t *testing.T) {
	w := newWorld(t)
	server := w.authServer()
	ours := w.clientCertificate("api")
	w.configure("credentials", "{api: {type: mtls, "+oauthClient+", cert_file: api.crt, key_file: api.key}}")
	_, _, a := w.served(apiMission)
	passes(t, a.get(resourceURL))
	stolen := "Authorization: " + w.upstream.last().header.Get("Authorization")
	unauthorized(t, w.thief().get(resourceURL, stolen))
	unauthorized(t, w.thief(w.clientCertificate("thief")).get(resourceURL, stolen))
	passes(t, w.thief(ours).get(resourceURL, stolen))

	// A renewed certificate needs its own connection and its own token.
	renewed := w.clientCertificate("api")
	passes(t, a.get(resourceURL))
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "2 3")
	contains(t, w.cli("scope"), "thumbprint "+hashOf(renewed.Certificate[0]))
}

func TestAConnectionCarriesOneIdentity(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, certificateOf(r)) })
	identities := map[string]string{"none": "", "token": ""}
	for _, name := range []string{"one", "two"} {
		identities[name] = hashOf(w.clientCertificate(name).Certificate[0])
	}
	w.configure("credentials", `
  one: {type: mtls, hosts: [api.test, other.test], cert_file: one.crt, key_file: one.key}
  two: {type: mtls, hosts: [api.test, other.test], cert_file: two.crt, key_file: two.key, env: CHAT_TOKEN}
  token: {hosts: [api.test, other.test], env: CHAT_TOKEN}`)
	file := accepted + "grants:\n"
	for _, host := range []string{"api.test", http1Host} {
		file += fmt.Sprintf("  - {url: 'https://%s/none'}\n", host)
		for _, name := range []string{"one", "two", "token"} {
			file += fmt.Sprintf("  - {url: 'https://%s/%s', credential: %[2]s}\n", host, name)
		}
	}
	_, _, a := w.served(file)
	for _, host := range []string{"api.test", http1Host} {
		for _, name := range []string{"one", "none", "two", "token", "one", "two", "none"} {
			equal(t, "identity at "+host+"/"+name, passes(t, a.get("https://"+host+"/"+name)).body, identities[name])
			equal(t, "a token at "+name, w.upstream.last().header["Authorization"] != nil, name == "two" || name == "token")
		}
	}
}

func TestNothingIsMintedWithoutAPermit(t *testing.T) {
	w := impatientWorld(t)
	server := w.authServer()
	w.configure("credentials", "{api: {type: oauth2, "+oauthClient+", file: client.secret, client_auth: post}}")
	g, m, a := w.served(apiMission)
	w.cli("scope")
	w.cli("explain", "mission.yaml", resourceURL)
	denied(t, a.get("https://api.test/elsewhere"), "out_of_authority")
	denied(t, g.agent(w.create(usesAPI+", approval: always}")).get(resourceURL), "approval_required")
	w.cli("mission", "suspend", m.ID)
	denied(t, g.agent(m).get(resourceURL), "mission_inactive")
	w.upstream.expect(0)

	w.cli("mission", "resume", m.ID)
	a = g.agent(m)
	passes(t, a.get(resourceURL))
	contains(t, w.upstream.all()[0].body, "client_secret=")

	// When the server drops the token, that request fails, and the next one mints.
	server.change(func() { server.bindings[server.newest] = "withdrawn" })
	unauthorized(t, a.post(resourceURL, "a=1"))
	passes(t, a.post(resourceURL, "a=1"))
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "2 2")
}

func TestATokenEndpointsErrorIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.authServer()
	w.write("client.secret", chatSecret)
	w.configure("credentials", "{api: {type: oauth2, "+oauthClient+", file: client.secret, client_auth: post}}")
	g, _, a := w.served(apiMission)
	r := refused(t, a.get(resourceURL), http.StatusServiceUnavailable, "credential_invalid")
	awaitText(t, &g.stderr, "400 invalid_client")
	for _, got := range w.upstream.all() {
		if "https://"+got.host+got.uri == resourceURL {
			t.Errorf("the resource received %v", got)
		}
	}
	if strings.Contains(r.body+g.stderr.String(), chatSecret) {
		t.Error("the secret was repeated")
	}
	w.write("client.secret", clientSecret)
	eventually(t, "the rotated secret is used", func() bool { return a.get(resourceURL).code == http.StatusOK })
}

func TestARotatedRefreshTokenIsSharedAndKept(t *testing.T) {
	w := newWorld(t)
	server := w.authServer()
	server.refreshToken = "the-seed"
	w.write("refresh", "the-seed\n")
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", refresh_token: {file: refresh}}}")
	m := w.create(apiMission)
	// Each new gateway must renew, and the server ends the grant if any repeats a token.
	for range 2 {
		gateways := []*gateway{w.serve(), w.serve(), w.serve()}
		equal(t, "passed", countPassed(together(12, func(i int) reply { return gateways[i%3].agent(m).get(resourceURL) })), 12)
		for _, g := range gateways {
			must(t, g.Process.Kill())
		}
	}
	equal(t, "mints and effects", fmt.Sprint(server.counts()), "6 24")
	equal(t, "the operator's file", w.read("refresh"), "the-seed\n")

	server.change(func() { server.refreshToken = "a-new-seed" })
	w.write("refresh", "a-new-seed")
	passes(t, w.serve().agent(m).get(resourceURL))
}

func TestScope(t *testing.T) {
	w := newWorld(t)
	w.clientCertificate("api")
	w.configure("lease", "5s")
	w.serve()
	w.configure("lease", "1s")
	w.configure("listen", "{https: '127.0.0.1:8443'}")
	w.configure("credentials", `
  a: {hosts: chat.test, env: CHAT_TOKEN}
  b: {type: dpop, `+oauthClient+`, env: CHAT_TOKEN}
  c: {type: mtls, hosts: api.test, cert_file: api.crt, key_file: api.key}
  d: {type: oauth2, `+oauthClient+`, env: CHAT_TOKEN}`)
	statement := decode[struct {
		Channels    []struct{ Name, Serve string }
		Credentials []struct {
			Name        string
			Constrained bool `json:"sender_constrained"`
		}
		Revocation struct {
			Gateways int
			Worst    json.Number `json:"worst_case_seconds"`
		}
	}](t, w.cli("scope", "--json"))
	contains(t, fmt.Sprint(statement), "{HTTP and HTTPS without proxy settings mediated}", "{DNS not_mediated}", "{WebSocket messages not_mediated}",
		"[{a false} {b true} {c true} {d false}]", "{1 5}")
	contains(t, w.cli("scope"), "plain bearer", "sender-constrained", "within 5 s at worst", "set listen.dns")
}

func TestNothingIsMintedOnceTheMissionIsRevoked(t *testing.T) {
	w := newWorld(t)
	w.authServer()
	w.configure("credentials", "{api: {type: oauth2, "+oauthClient+", command: 'echo > started; until [ -e go-on ]; do sleep 0.05; done; cat client.secret'}}")
	_, m, a := w.served(apiMission)
	answer := inBackground(func() reply { return a.get(resourceURL) })
	eventually(t, "the command starts", func() bool { return w.read("started") != "" })
	w.cli("mission", "revoke", m.ID)
	w.write("go-on", "")
	denied(t, receive(t, "the answer", answer), "mission_inactive")
	w.upstream.expect(0)
}
