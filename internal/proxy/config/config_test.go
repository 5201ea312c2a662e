package config

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/configs"
)

func TestTheAnnotatedFileSpellsOutTheDefaults(t *testing.T) {
	content, err := fs.ReadFile(configs.Files(), "gateway.yaml")
	if err != nil {
		t.Fatal(err)
	}
	annotated, err := Parse("", content)
	if err != nil {
		t.Fatal(err)
	}
	defaults, _ := Parse("", []byte("upstream: {resolve: {}, allow_private: []}"))
	if annotated.Credentials, annotated.Profiles = defaults.Credentials, defaults.Profiles; !reflect.DeepEqual(annotated, defaults) {
		t.Errorf("the file gives\n%+v\nand the defaults are\n%+v", annotated, defaults)
	}
}

func TestPathsStartAtTheFile(t *testing.T) {
	t.Setenv("HOME", "/home/alice")
	c, err := Parse("/etc/pep/gateway.yaml", []byte("keys_dir: ~/keys\ncredentials: {a: {hosts: A.test, file: secrets/a}}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(c.SecretPaths("/state"), " "); got != "/state /home/alice/keys /etc/pep/secrets/a" {
		t.Error(got)
	}
}

func TestMistakesAreRefusedWithoutRepeatingASecret(t *testing.T) {
	const credential = "credentials:\n  a: {hosts: a.test, "
	for file, want := range map[string]string{
		"listen: {proxy: 3128}":                "g.yaml:1: listen.proxy: \"3128\" is not an address",
		"listen:\n  socks: ''":                 "g.yaml:2: listen.socks: unknown key",
		"version: 2":                           "upgrade egress-pep",
		"advertise: gateway":                   "not a host and port",
		"store: postgres://u:a/hunter2@db/pep": "percent-encode",
		"store: {url: 'postgres://db/pep', password: hunter2}":                                    "not the password",
		"store: {url: 'postgres://db/pep', password: {}}":                                         "needs exactly one source",
		"store: {url: 'postgres://db/pep', password: {env: [A, B]}}":                              "expected a single value",
		"store: {url: 'postgres://u:hunter2@db/pep', password: {env: A}}":                         "given twice",
		"store: {password: {env: A}}":                                                             "has no url",
		"security: {lethal_trifecta_enforcement: ~}":                                              "has no value",
		"security: {lethal_trifecta_enforcement: no}":                                             "unknown value",
		"upstream: {allow_private: [10.0.0.0/33]}":                                                "not an address range",
		"upstream: {resolve: {a.test: b.test}}":                                                   "not an IP address",
		"upstream: {ca_files: [missing.pem]}":                                                     "no such file",
		"ca: {cert_file: ca.pem}":                                                                 "both cert_file and key_file",
		"approvals: {wait: 90}":                                                                   "not a length of time",
		"approvals: {notify: 'https://hunter2%'}":                                                 "not a URL",
		"limits: {parsed_body_bytes: 1GiB}":                                                       "at most 512MiB",
		"credentials:\n  a: {env: A}":                                                             "has no hosts",
		"credentials:\n  a: hunter2":                                                              "expected keys",
		"credentials:\n  a: {hosts: '*', env: A}":                                                 "every host",
		"credentials:\n  a: {hosts: 'https://a.test'}":                                            "names, not URLs",
		credential + "env: sk-hunter2}":                                                           "not the secret itself",
		credential + "token: hunter2}":                                                            "unknown key",
		credential + "env: A, file: a}":                                                           "exactly one source",
		credential + "env: A, format: Bearer hunter2}":                                            "{secret}",
		credential + "env: A, header: Host}":                                                      "can carry a credential",
		credential + "env: A, username: u}":                                                       "username: unknown key",
		credential + "env: A, refresh: 1m}":                                                       "command only",
		credential + "type: dpop, env: A}":                                                        "token_url and client_id",
		credential + "type: dpop, header: X-Key}":                                                 "header: unknown key",
		credential + "type: oauth2, client_id: c, token_url: 'https://a.test'}":                   "nothing to ask for a token with",
		credential + "type: oauth2, env: A, client_id: c, token_url: 'http://a.test'}":            "unencrypted",
		credential + "type: oauth2, env: A, client_id: c, token_url: 'https://u:hunter2@a.test'}": "not a plain URL",
		credential + "type: oauth2, refresh_token: hunter2}":                                      "not the value",
		credential + "type: mtls, cert_file: a}":                                                  "cert_file and key_file",
		credential + "type: mtls, cert_file: a, key_file: b, scopes: read}":                       "token_url and client_id",
		credential + "type: github_app, env: A, app_id: 1, installation_id: 2, repositories: []}": "as all of them",
		credential + "type: aws_sigv4, env: A, service: s3}":                                      "region and service",
		credential + "command: []}":                                                               "command is empty",
	} {
		_, err := Parse("g.yaml", []byte(file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q", file, err, want)
		}
	}
}
