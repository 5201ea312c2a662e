package test

import (
	"strings"
	"testing"
)

func TestCheckNamesRangesAndGrantsThatWait(t *testing.T) {
	w := newWorld(t)
	out := w.cli("mission", "check", w.write("mission.yaml", `accept_trifecta: true
grants:
  - {name: wide, url: 'https://code.test', methods: [GET, POST], params: any}
  - {name: wild, url: 'https://*.docs.test', methods: [GET]}
  - {name: bound, url: 'https://chat.test/send', methods: [POST], params: content}
  - {name: range, url: 'https://192.0.2.0/24', methods: [GET]}
`))
	contains(t, out, "ranges are not supported: https://192.0.2.0/24", "wide: writes", "wild: reads")
	_, waiting, _ := strings.Cut(out, "can wait for a person:\n")
	equal(t, "grants that wait", strings.Count(waiting, "\n"), 2)
}
