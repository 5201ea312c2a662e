package test

import (
	"strings"
	"testing"
)

func TestCheckNamesGrantsThatWait(t *testing.T) {
	w := newWorld(t)
	out := w.cli("mission", "check", w.write("mission.yaml", `version: 2
accept_trifecta: true
grants:
  - {name: wide, url: 'https://code.test', methods: [GET, POST], params: any}
  - {name: wild, url: 'https://*.docs.test', methods: [GET]}
  - {name: mail, url: 'https://chat.test/mail', methods: [POST], params: {to: {domain: example.com}}}
  - {name: tagged, url: 'https://chat.test/tag', methods: [POST], params: content, headers: {X-Tag: {prefix: a}}}
  - {name: bound, url: 'https://chat.test/send', methods: [POST], params: content}
`))
	contains(t, out, "wide: writes", "wild: reads", "mail: writes", "tagged: writes")
	_, waiting, _ := strings.Cut(out, "can wait for a person:\n")
	equal(t, "grants that wait", strings.Count(waiting, "\n"), 4)
}

func TestAnAddressRangeIsRefused(t *testing.T) {
	w := newWorld(t)
	for url, status := range map[string]int{
		"https://192.0.2.0/24": 2, "http://10.1.2.3/8": 2, "https://[2001:db8::]/32": 2, "https://10.0.0.0:8443/16/**": 2,
		"https://192.0.2.7/1": 0, "https://192.0.2.7:8080/24": 0, "https://192.0.2.0/%324": 0, "https://docs.test/24": 0,
	} {
		out := w.expect(status, words("mission check", w.write("mission.yaml", accepted+"grants: [{url: '"+url+"'}]")))
		equal(t, url, strings.Contains(out.stderr, "address ranges are not supported"), status != 0)
	}
}
