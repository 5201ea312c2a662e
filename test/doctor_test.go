package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// doctorFinds requires a check's status, and pieces of its detail and remedy. It leaves
// aside whether this machine can build a sandbox.
func doctorFinds(w *world, check, status string, flags []string, pieces ...string) {
	w.t.Helper()
	out := w.try(words("doctor --json", flags...)...)
	report := decode[struct {
		OK     bool
		Checks []struct{ Check, Status, Detail, Remedy string }
	}](w.t, out.stdout)
	found, failed := "", false
	for _, c := range report.Checks {
		failed = failed || c.Status == "failed"
		if c.Status != "ok" && c.Remedy == "" {
			w.t.Errorf("%s has no remedy", c.Check)
		}
		if c.Check == check {
			found = c.Status
			contains(w.t, c.Detail+"; "+c.Remedy, pieces...)
		}
	}
	if found != status || report.OK == failed || (out.status == 1) != failed {
		w.t.Errorf("want %s to be %q, got %s", check, status, out)
	}
}

func TestDoctorPassesASoundSetUp(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	fresh := filepath.Join(w.dir, "fresh", "state")
	w.expect(0, words("doctor --state-dir", fresh), "will be created on first use", "user namespaces work")
	if _, err := os.Stat(filepath.Dir(fresh)); err == nil {
		t.Error("doctor created a state directory")
	}
	w.expect(0, words("doctor --mission", w.write("mission.yaml", notifyMission)), "certificates that verify", "would be admitted", "credential erp")
	// Sandboxes do not nest, which is one real way for namespaces to be refused.
	w.expect(1, words("run -q --", binary(t), "doctor"), "cannot build the sandbox", "remedy: this is already inside a sandbox")
}

func TestDoctorChecksFilesAndPermissions(t *testing.T) {
	w := newWorld(t)
	w.create(notifyMission)
	for _, c := range []struct {
		path, check, status string
		mode, usual         os.FileMode
	}{
		{"state", "state", "failed", 0o777, 0o700},
		{"state", "state", "warning", 0o755, 0o700},
		{"state/state.db", "state", "failed", 0o666, 0o600},
		{"state/keys/ca.pem", "keys", "failed", 0o644, 0o600},
		{"erp.secret", "credential erp", "warning", 0o644, 0o600},
	} {
		must(t, os.Chmod(filepath.Join(w.dir, c.path), c.mode))
		doctorFinds(w, c.check, c.status, nil, c.path, "chmod")
		must(t, os.Chmod(filepath.Join(w.dir, c.path), c.usual))
	}
	doctorFinds(w, "state", "failed", words("--state-dir erp.secret"), "not a directory")
	doctorFinds(w, "mission", "failed", words("--mission", w.write("mission.yaml", "grant: []")), "mission.yaml:1")
	doctorFinds(w, "mission", "failed", words("--mission", w.write("mission.yaml", "grants: {url: https://docs.test}")), "accept_trifecta")
	w.write("state/state.db", strings.Repeat("not a database ", 100))
	doctorFinds(w, "state", "failed", nil, "cannot open the store")
	w.configure("leese", "2s")
	doctorFinds(w, "config", "failed", nil, `did you mean "lease"`)
}

func TestDoctorChecksSecretsWithoutUsingThem(t *testing.T) {
	w := newWorld(t)
	w.configure("credentials", `
  unset: {hosts: api.test, env: NO_SUCH_TOKEN}
  lost: {hosts: api.test, file: lost.secret}
  minted: {type: oauth2, hosts: api.test, token_url: "https://api.test/token", client_id: a, env: CHAT_TOKEN}
  app: {type: github_app, hosts: api.test, api_url: "https://api.test", app_id: 1, installation_id: 1, env: CHAT_TOKEN}
  run: {hosts: api.test, command: "echo yes > ran"}
  typo: {hosts: api.test, command: [./no-such-program]}`)
	doctorFinds(w, "credential unset", "failed", nil, "NO_SUCH_TOKEN")
	doctorFinds(w, "credential lost", "failed", nil, "lost.secret")
	doctorFinds(w, "credential minted", "ok", nil)
	doctorFinds(w, "credential app", "failed", nil, "not an RSA key")
	doctorFinds(w, "credential run", "skipped", nil, "not run")
	doctorFinds(w, "credential typo", "failed", nil, "missing")
	equal(t, "the command's trace", w.read("ran"), "")
	equal(t, "lookups", w.upstream.asked(), "")
	w.upstream.expect(0)
}

func TestDoctorChecksADefaultCredentialOnlyIfItIsUsed(t *testing.T) {
	w := newWorld(t)
	w.write("profiles/tickets.yaml", `version: 1
description: Tickets
credentials:
  tickets: {hosts: [api.test], env: TICKETS_TOKEN}
credential: tickets
default_allow: [read]
operations:
  read: {description: Read them, effect: read, legs: [private_data], grants: "- url: https://api.test/tickets"}
`)
	w.configure("profiles_dir", "profiles")
	doctorFinds(w, "credential tickets", "", nil)
	doctorFinds(w, "credential tickets", "failed", words("--mission", w.write("mission.yaml", "grants: [{profile: tickets}]")), "TICKETS_TOKEN")
}

func TestDoctorChecksASuppliedCA(t *testing.T) {
	w := newWorld(t)
	w.configure("ca", "{cert_file: own.pem, key_file: own.key}")
	doctorFinds(w, "ca", "failed", nil, "cannot read the CA")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	w.write("own.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	for _, c := range []struct {
		status, piece string
		days          int
		ca            x509.Certificate
	}{
		{"ok", "verify", 365, x509.Certificate{PermittedDNSDomains: []string{"corp.test"}}},
		{"warning", "expires on", 5, x509.Certificate{}},
		{"failed", "has expired", -1, x509.Certificate{}},
		{"failed", "would not accept", 365, x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}},
	} {
		ca := &c.ca
		ca.Subject, ca.IsCA, ca.BasicConstraintsValid, ca.KeyUsage = pkix.Name{CommonName: "own"}, true, true, x509.KeyUsageCertSign
		ca.NotBefore, ca.NotAfter = time.Now().AddDate(0, 0, -9), time.Now().AddDate(0, 0, c.days)
		der, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
		must(t, err)
		w.write("own.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
		doctorFinds(w, "ca", c.status, nil, c.piece)
	}
}
