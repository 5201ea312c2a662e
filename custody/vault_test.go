package custody

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

func TestACredentialGoesOnlyToItsHosts(t *testing.T) {
	for _, c := range []struct {
		host      string
		port      uint16
		allowHTTP bool
		url       string
		allowed   bool
	}{
		{"api.test", 0, false, "https://api.test", true},
		{"api.test", 0, false, "https://api.test:8443", true},
		{"api.test", 0, false, "https://other.test", false},
		{"api.test", 0, false, "https://sub.api.test", false},
		{"api.test", 0, false, "https://api.test.other.test", false},
		{"*.api.test", 0, false, "https://sub.api.test", true},
		{"*.api.test", 0, false, "https://otherapi.test", false},
		{"api.test", 443, false, "https://api.test", true},
		{"api.test", 443, false, "https://api.test:8443", false},
		{"api.test", 0, false, "http://api.test", false},
		{"api.test", 443, false, "http://api.test:443", false},
		{"api.test", 0, true, "http://api.test", true},
		{"api.test", 0, true, "http://other.test", false},
	} {
		credential := Credential{Type: Bearer, Hosts: audience(t, c.host, c.port), AllowHTTP: c.allowHTTP}
		injection, err := newFixture(t, credential, nil).Prepare(t.Context(), "c", useAt(t, c.url))
		if (injection != nil) != c.allowed || (!c.allowed && reasonOf(err) != mission.CredentialInvalid) {
			t.Errorf("%+v: Prepare gave %v", c, err)
		}
		pattern, err := mission.ParsePattern(c.url)
		must(t, err)
		if err := credential.Allows(pattern); (err == nil) != c.allowed {
			t.Errorf("%+v: Allows gave %v", c, err)
		}
	}
}

func TestAGrantMustBeWhollyWithinWhatACredentialAllows(t *testing.T) {
	for url, credential := range map[string]Credential{
		"https://*.test":     {Type: Bearer, Hosts: audience(t, "api.test", 0)},
		"https://*.api.test": {Type: Bearer, Hosts: audience(t, "api.test", 0)},
		"http://api.test":    {Type: MTLS, Hosts: audience(t, "api.test", 0), AllowHTTP: true},
	} {
		pattern, err := mission.ParsePattern(url)
		must(t, err)
		if credential.Allows(pattern) == nil {
			t.Errorf("a %s credential may go to %s", credential.Type, url)
		}
	}
}

func TestACredentialThatCannotBeUsedIsRefusedWithoutItsCause(t *testing.T) {
	usable := func(source Source) Credential {
		return Credential{Type: Bearer, Hosts: audience(t, "api.test", 0), Source: source}
	}
	vault := NewVault(VaultOptions{Withheld: []string{"withheld"}, Credentials: map[string]Credential{
		"withheld":     usable(secretFile(t, testSecret)),
		"empty":        usable(secretFile(t, " \n")),
		"two lines":    usable(secretFile(t, testSecret+"\r\nX-Other: 1")),
		"huge":         usable(secretFile(t, strings.Repeat("x", maxSecretBytes+1))),
		"subscription": usable(secretFile(t, "sk-ant-oat01-made-up")),
		"failing":      usable(Source{Command: []string{"/bin/sh", "-c", "echo " + testSecret + "; exit 1"}}),
		"no type":      {Hosts: audience(t, "api.test", 0), Source: secretFile(t, testSecret)},
	}})
	for _, name := range []string{"unknown", "withheld", "empty", "two lines", "huge", "subscription", "failing", "no type"} {
		injection, err := vault.Prepare(t.Context(), name, useAt(t, apiURL))
		if injection != nil || reasonOf(err) != mission.CredentialInvalid || strings.Contains(err.Error(), "/") || strings.Contains(err.Error(), testSecret) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOurCredentialReplacesTheAgents(t *testing.T) {
	request, _ := newFixture(t, Credential{Type: Bearer}, nil).send(t, useAt(t, apiURL))
	if got := request.Header["Authorization"]; !slices.Equal(got, []string{"Bearer " + testSecret}) {
		t.Errorf("got %q", got)
	}
}

func TestAChangedCredentialLosesItsOldHosts(t *testing.T) {
	f := newFixture(t, Credential{Type: Bearer}, nil)
	moved := f.options.Credentials["c"]
	moved.Hosts = audience(t, "other.test", 0)
	if _, err := f.With(map[string]Credential{"c": moved}).Prepare(t.Context(), "c", useAt(t, apiURL)); reasonOf(err) != mission.CredentialInvalid {
		t.Errorf("got %v", err)
	}
}

// Trailers pass through StripFields too.
func TestTheAgentsOwnCredentialsAreStrippedFromFields(t *testing.T) {
	custom := newFixture(t, Credential{Type: Bearer, Header: "X-Ours", DropHeaders: []string{"X-Tenant"}}, nil)
	aws := newFixture(t, Credential{Type: AWSSigV4}, nil)
	for _, c := range []struct {
		vault         *fixture
		dropped, kept string
	}{
		{custom, "Cookie Dpop Private-Token", "Accept Content-Type Idempotency-Key"},
		{custom, "Authorization Proxy-Authorization X-Goog-Api-Key X-Amz-Security-Token", "X-Amz-Date"},
		{custom, "X_API_KEY x.api.key cOOKIE", "X-Api-Version"},
		{custom, "X-Ours X_ours X-Tenant", "X-Ours-Too"},
		{aws, "X-Amz-Date", "X-Ours X-Tenant"},
	} {
		fields := http.Header{}
		for name := range strings.FieldsSeq(c.dropped + " " + c.kept) {
			fields[name] = []string{"value"}
		}
		c.vault.StripFields([]string{"unknown", "c"}, fields)
		for name := range strings.FieldsSeq(c.dropped + " " + c.kept) {
			if _, kept := fields[name]; kept != slices.Contains(strings.Fields(c.kept), name) {
				t.Errorf("%s: kept is %t", name, kept)
			}
		}
	}
}

func TestTheAgentsOwnCredentialsAreStrippedFromTheQuery(t *testing.T) {
	custom, aws := newFixture(t, Credential{Type: Bearer, DropQuery: []string{"sig"}}, nil), newFixture(t, Credential{Type: AWSSigV4}, nil)
	for _, c := range []struct {
		vault       *fixture
		host        mission.Host
		query, want string
	}{
		{custom, "api.test", "a=1&access_token=x&b=%20", "a=1&b=%20"},
		{custom, "api.test", "API-Key=x&a=1", "a=1"},
		{custom, "api.test", "%61pi_key=x&a=1", "a=1"},
		{custom, "api.test", "api_key[]=x&a=1", "a=1"},
		{custom, "api.test", "b=2;api_key=x&a=1", "a=1"},
		{custom, "api.test", "sig=x&a=1", "a=1"},
		{custom, "api.test", "key=x&token=ruled", "key=x&token=ruled"},
		{custom, "maps.googleapis.com", "key=x&a=1", "a=1"},
		{aws, "api.test", "X-Amz-Signature=x&AWSAccessKeyId=x&sig=1", "sig=1"},
	} {
		if got := c.vault.StripQuery([]string{"c"}, c.host, c.query, func(name string) bool { return name == "token" }); got != c.want {
			t.Errorf("%s: got %s", c.query, got)
		}
	}
}

func TestChunksThatTheAgentSignedAreRefused(t *testing.T) {
	f := newFixture(t, Credential{Type: AWSSigV4, Region: "us-east-1", Service: "s3", AccessKeyID: secretFile(t, "AKIAMADEUP")}, nil)
	request, injection := f.send(t, useAt(t, apiURL))
	request.Header.Set(payloadHashHeader, "the agent's claim")
	must(t, injection.Apply(request, [32]byte{0xab}))
	if got := request.Header.Get(payloadHashHeader); got != "ab"+strings.Repeat("0", 62) {
		t.Errorf("the signature covers the body %s", got)
	}
	request.Header.Set(payloadHashHeader, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
	if err := injection.Apply(request, [32]byte{}); reasonOf(err) != mission.PolicyDenied {
		t.Errorf("got %v", err)
	}
}
