package pep_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestACredentialInTheQuery(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'http://a.test/maps', credential: in-query}, {url: 'http://a.test/ruled', credential: in-query, params: {q: {content: true}}}]")
	for asked, sent := range map[string]string{
		"/maps":                         "/maps?key=" + secret,
		"/maps?q=1&key=theirs":          "/maps?key=" + secret + "&q=1",
		"/maps?[key]=theirs&KEY=x&q=1":  "/maps?key=" + secret + "&q=1",
		"/maps?q=1;key=theirs&keys=all": "/maps?key=" + secret + "&keys=all",
		"/ruled?key=placeholder&q=1":    "/ruled?key=" + secret + "&q=1",
	} {
		a.gets("ok", "GET http://a.test"+asked, "Authorization: Bearer theirs")
		if header := w.expect("GET a.test " + sent)[0]; header.Get("Authorization") != "" {
			t.Errorf("%s: the upstream received %v", asked, header)
		}
	}
}

func TestACredentialInThePath(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'http://a.test', credential: in-path}]")
	for asked, sent := range map[string]string{
		"/bot/getMe":             "/bot" + secret + "/getMe",
		"/bot123:theirs/getMe?a": "/bot" + secret + "/getMe?a",
		"/file/botX/a%20b":       "/file/bot" + secret + "/a%20b",
	} {
		a.gets("ok", "GET http://a.test"+asked)
		w.expect("GET a.test " + sent)
	}
	for _, path := range []string{"/getMe", "/%62ot123:theirs/getMe", "//bot123:theirs/getMe"} {
		a.gets("credential_invalid", "GET http://a.test"+path)
	}
	w.expect()
}

func TestACredentialInTheURLIsNeverShown(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'http://a.test/maps/*', credential: in-query}, {url: 'http://a.test', credential: in-path}]")
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/broken") {
			panic(http.ErrAbortHandler)
		}
		_, _ = fmt.Fprint(out, r.RequestURI)
	})
	masked := strings.Repeat("*", len(secret))
	a.gets("/maps/echo?key="+masked, "GET http://a.test/maps/echo")
	a.gets("/bot"+masked+"/echo", "GET http://a.test/bot/echo")
	a.gets("channel_failure", "GET http://a.test/maps/broken")
	a.gets("channel_failure", "GET http://a.test/bot/broken")
	w.stop()
	if log := w.log(); strings.Contains(log, secret) || !strings.Contains(log, "/bot/echo") {
		t.Errorf("the log has the secret, or lacks the request:\n%s", log)
	}
}

func TestTheSecretsSegmentDoesNotChooseTheGrant(t *testing.T) {
	w := newWorld(t)
	a := w.agent(`grants:
  - {url: 'http://a.test', credential: in-segment}
  - {url: 'http://a.test/v3/*/export', credential: in-segment, max_calls: 0}`)
	a.gets("quota_exceeded", "GET http://a.test/v3/x/export")
	a.gets("credential_invalid", "GET http://a.test/v3//export")
	w.expect()
}
