package custody

import "testing"

func TestAnotherTokenTypeIsAcceptedOnlyByConfiguration(t *testing.T) {
	for _, c := range []struct {
		kind       Type
		configured string
		accepted   bool
	}{{OAuth2, "Bot", true}, {OAuth2, "", false}, {OAuth2, "user", false}, {DPoP, "bot", false}} {
		credential := oauthCredential(c.kind)
		credential.TokenType = c.configured
		f := newFixture(t, credential, givesToken("bot"))
		if _, err := f.Prepare(t.Context(), "c", useAt(t, apiURL)); (err == nil) != c.accepted {
			t.Fatalf("%+v: got %v", c, err)
		}
		if c.accepted {
			if request, _ := f.send(t, useAt(t, apiURL)); request.Header.Get("Authorization") != "Bearer "+mintedToken {
				t.Errorf("sent %q", request.Header.Get("Authorization"))
			}
		}
	}
}
