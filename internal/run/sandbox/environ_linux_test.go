package sandbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
)

func TestSecretsAreRemoved(t *testing.T) {
	secrets := []string{
		"GITHUB_TOKEN=x", "TOKEN_2=x", "AWS_SECRET_ACCESS_KEY=x", "AWS_ACCESS_KEY_ID=x", "OPENAI_API_KEY=x", "STRIPE_KEY=x",
		"PGPASSWORD=x", "MYSQL_PWD=x", "npm_config__authToken=x", "GH_PAT=x", "SLACK_WEBHOOK_URL=x",
		"DATABASE_URL=postgres://app:pw@db.test/app", "CACHE=redis://:pw@cache.test", "PEM=-----BEGIN EC PRIVATE KEY-----",
	}
	harmless := []string{
		"MAX_THINKING_TOKENS=9000", "TOKENIZERS_PARALLELISM=yes", "OUTPUT_TOKEN_LIMIT=9000", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
		"PWD=/x", "OLDPWD=/x", "PATH=/x", "GIT_AUTHOR_NAME=x", "GIT_ASKPASS=x", "GIT_CONFIG_KEY_0=core.pager", "KEYMAP=us",
		"PASSWORD_STORE_DIR=/x", "GOPROXY=direct", "TRUST_PROXY=yes", "REMOTE=ssh://git@host.test:22/x", "SITE=http://host.test:80/@me",
	}
	env, removed, err := commandEnv(Options{Environ: slices.Concat(secrets, harmless)})
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range secrets {
		if name, _, _ := strings.Cut(entry, "="); env[name] != "" || !slices.Contains(removed, name) {
			t.Errorf("%s was not removed and reported", name)
		}
	}
	for _, entry := range harmless {
		if !slices.Contains(env.entries(), entry) {
			t.Errorf("%s was removed", entry)
		}
	}
}

func TestEnvironmentIsRewritten(t *testing.T) {
	env, removed, err := commandEnv(Options{
		Environ: []string{
			"CHAT=real-credential", "COPY=Bearer real-credential", "KEPT_TOKEN=mine", "SSH_AUTH_SOCK=/x",
			"https_proxy=http://u:p@corp.test", "ALL_PROXY=socks5://corp.test", "NPM_CONFIG_NOPROXY=*", "NPM_CONFIG_CAFILE=/x", "NO_PROXY=*",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_VALUE_0=Authorization: Basic eA==",
		},
		KeepEnv:      []string{"KEPT_TOKEN", "NEW=a=b", "UNSET"},
		Placeholders: map[string]string{"CHAT": "placeholder", "OTHER": "second"},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := environment(clientenv.Variables("http://198.18.0.1:3128", env["SSL_CERT_FILE"]))
	want["NO_PROXY"] += ownHosts()
	want["no_proxy"] += ownHosts()
	want["CHAT"], want["OTHER"], want["KEPT_TOKEN"], want["NEW"] = "placeholder", "second", "mine", "a=b"
	if !slices.Equal(env.entries(), want.entries()) {
		t.Errorf("got %q\nwant %q", env.entries(), want.entries())
	}
	if !slices.Equal(removed, []string{"COPY", "GIT_CONFIG_VALUE_0"}) {
		t.Errorf("reported %q", removed)
	}
}

func TestKeepEnvCannotRevealCustody(t *testing.T) {
	for _, entry := range []string{"CHAT", "CHAT=other", "COPY", "NEW=real-credential", "=real-credential"} {
		_, _, err := commandEnv(Options{
			Environ:      []string{"CHAT=real-credential", "COPY=real-credential"},
			KeepEnv:      []string{entry},
			Placeholders: map[string]string{"CHAT": "placeholder"},
		})
		if err == nil || strings.Contains(err.Error(), "real-credential") {
			t.Errorf("--env %s: got %v", entry, err)
		}
	}
}
