// Package proxytest gives tests a session of a real store.
package proxytest

import (
	"errors"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/permits"
)

// Session returns that of an active Mission with no grants. It has a Share as its Meter.
func Session(t *testing.T) *lease.Session {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	authority, err := permits.Open(t.Context(), permits.Options{StateDir: t.TempDir(), KeysDir: t.TempDir()})
	check(err)
	created, err := authority.Create(t.Context(), permits.Proposal{File: []byte("tools: []")})
	check(err)
	shares := limit.NewTable(func() *limit.Limits { return &limit.Limits{UpstreamConnections: 10} })
	l, err := lease.Take(t.Context(), state.Of(authority), time.Minute, func(family string) lease.Meter { return shares.Of(family) })
	check(err)
	t.Cleanup(func() { check(errors.Join(l.Close(), authority.Close())) })
	session, err := l.Sessions.Identify(lease.Claim{Sandbox: created.ID})
	check(err)
	return session
}
