package permits

import (
	"errors"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

func TestALocationIsOpenForAMinute(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	matrix, err := registry.Load(registry.Sources{})
	must(err)
	authority, err := Open(t.Context(), Options{StateDir: t.TempDir(), KeysDir: t.TempDir(), Matrix: matrix})
	must(err)
	point, err := authority.Lease(t.Context(), PointOptions{})
	must(err)
	defer func() { must(errors.Join(point.Close(), authority.Close())) }()
	created, err := authority.Create(t.Context(), Proposal{File: []byte("tools: []\ngrants: [{url: 'https://a.test/logs', follow: cdn.test}]")})
	must(err)

	source, _ := mission.ParseURL("https://a.test/logs")
	location, _ := mission.ParseURL("https://cdn.test/b/1?sig=x")
	e := point.Evaluate("GET")
	session, err := e.Identify(Claim{Token: created.Token}, source)
	must(err)
	_, err = e.Cover("GET")
	must(err)
	permit, err := e.Decide(t.Context(), Action{Method: "GET", URL: source}, "")
	must(err)
	before := time.Now()
	must(permit.Redirected(t.Context(), 302, []string{"//cdn.test/b/1?sig=x"}))

	for now, open := range map[time.Time]bool{before.Add(59 * time.Second): true, time.Now().Add(time.Minute): false, before.Add(-time.Hour): false} {
		if found, err := findRedirect(session, "GET", location, now); err != nil || (found != nil) != open {
			t.Errorf("after %s: open = %t, %v", now.Sub(before), found != nil, err)
		}
	}
}
