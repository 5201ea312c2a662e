package custody

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

func echoOf(text string) *http.Response {
	return &http.Response{
		StatusCode: http.StatusOK, Request: &http.Request{Method: http.MethodGet}, ContentLength: -1,
		Header: http.Header{"X-Echo": {text}, "Set-Cookie": {"session=1"}}, Trailer: http.Header{"X-Echo": {text}},
		Body: io.NopCloser(strings.NewReader(text)),
	}
}

// requireScrubbed fails if an upstream that echoes a secret would get it through to the agent.
func requireScrubbed(t *testing.T, s *Scrubber, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		response := echoOf("<" + secret + ">")
		defer response.Body.Close()
		must(t, s.Scrub(response))
		body, err := io.ReadAll(response.Body)
		must(t, err)
		for _, got := range []string{string(body), response.Header.Get("X-Echo"), response.Trailer.Get("X-Echo")} {
			if got != "<"+strings.Repeat("*", len(secret))+">" {
				t.Errorf("%s came back as %s", secret, got)
			}
		}
	}
}

func TestEveryPartOfAStaticCredentialIsScrubbed(t *testing.T) {
	const awkward, keyAsUser = "a/secret+with&marks", "key-in-the-user-name-0123"
	process := `{"AccessKeyId":"AKIAMADEUP","SecretAccessKey":"made-up-key","SessionToken":"made-up-session"}`
	for _, c := range []struct {
		credential Credential
		secrets    []string
	}{
		{Credential{Type: Bearer, Source: secretFile(t, awkward)}, []string{awkward, url.QueryEscape(awkward)}},
		{Credential{Type: Basic, Username: "robot"}, []string{testSecret, base64.StdEncoding.EncodeToString([]byte("robot:" + testSecret))}},
		{Credential{Type: Basic, Source: secretFile(t, "robot:"+testSecret)}, []string{testSecret}},
		{Credential{Type: Basic, Source: secretFile(t, keyAsUser+":x")}, []string{keyAsUser}},
		{Credential{Type: AWSSigV4, Source: secretFile(t, process)}, []string{"made-up-key", "made-up-session"}},
	} {
		f := newFixture(t, c.credential, nil)
		_, sent := f.send(t, useAt(t, apiURL))
		requireScrubbed(t, f.Scrubber("api.test", sent, true, false), c.secrets...)
	}
}

func TestASecretIsScrubbedUnderAGrantThatDoesNotUseIt(t *testing.T) {
	// This process has never sent the secret, but an earlier one may have.
	f := newFixture(t, Credential{Type: Bearer}, nil)
	requireScrubbed(t, f.Scrubber("api.test", &Injection{}, false, false), testSecret)
	if f.Scrubber("other.test", &Injection{}, false, false) != nil {
		t.Error("a host that never gets the secret could test guesses against the scrubber")
	}
}

func TestEarlierSecretsAreStillScrubbed(t *testing.T) {
	source := secretFile(t, testSecret)
	f := newFixture(t, Credential{Type: Bearer, Source: source}, nil)
	_, first := f.send(t, useAt(t, apiURL))
	for n := range keptValues {
		must(t, os.WriteFile(source.File, fmt.Appendf(nil, "rotated-secret-%d", n), 0o600))
		f.send(t, useAt(t, apiURL))
	}
	// The first is too old for the vault to keep, but its own request still knows it.
	requireScrubbed(t, f.Scrubber("api.test", first, true, false), testSecret, "rotated-secret-0", "rotated-secret-3")

	changed := f.options.Credentials["c"]
	changed.Source = secretFile(t, "from-a-new-config")
	requireScrubbed(t, f.With(map[string]Credential{"c": changed}).Scrubber("api.test", &Injection{}, false, false), "rotated-secret-3")
}

func TestOnlyASessionOfOurCredentialLosesItsCookies(t *testing.T) {
	f := newFixture(t, Credential{Type: Bearer}, nil)
	for _, credentialed := range []bool{true, false} {
		response := echoOf("text")
		defer response.Body.Close()
		must(t, f.Scrubber("api.test", &Injection{}, credentialed, false).Scrub(response))
		if dropped := response.Header["Set-Cookie"] == nil; dropped != credentialed {
			t.Errorf("credentialed is %t, and dropped is %t", credentialed, dropped)
		}
	}
}

func TestAResponseThatCannotBeSearchedIsNeitherAskedForNorPassedOn(t *testing.T) {
	s := newFixture(t, Credential{Type: Bearer}, nil).Scrubber("api.test", &Injection{}, true, false)
	request := &http.Request{Header: http.Header{"Accept-Encoding": {"br, gzip"}}}
	if s.Restrict(request); request.Header.Get("Accept-Encoding") != "gzip" {
		t.Errorf("asked for %s", request.Header.Get("Accept-Encoding"))
	}
	response := echoOf("text")
	defer response.Body.Close()
	response.Header.Set("Content-Encoding", "compress")
	if err := s.Scrub(response); reasonOf(err) != mission.ChannelFailure {
		t.Errorf("got %v", err)
	}
}
