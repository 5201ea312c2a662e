package custody

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/inspect/scrub"
	"github.com/egress-pep/egress-pep/mission"
)

// keptValues is how many of a secret's values are looked for. An earlier one may
// still be valid, and may come back in a response that was slow.
const keptValues = 4

// knownSecrets is what this process has seen of one credential.
type knownSecrets struct {
	mu sync.Mutex
	// values holds each kind of secret's values, newest last.
	values  map[string][]string
	matcher atomic.Pointer[scrub.Matcher]
}

// learn must be called before a value is first sent anywhere.
func (k *knownSecrets) learn(kind, value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if value == "" || slices.Contains(k.values[kind], value) {
		return
	}
	if k.values == nil {
		k.values = map[string][]string{}
	}
	kept := slices.Concat(k.values[kind], []string{value})
	k.values[kind] = kept[max(0, len(kept)-keptValues):]
	var forms []string
	for _, values := range k.values {
		for _, value := range values {
			forms = append(forms, scrub.Forms(value)...)
		}
	}
	k.matcher.Store(scrub.NewMatcher(forms))
}

// Scrubber keeps secrets out of one exchange's response. A nil Scrubber does nothing.
type Scrubber struct {
	entries  []*entry
	sent     *scrub.Matcher
	supplied []*scrub.Matcher
	matchers []*scrub.Matcher
	exchange scrub.Exchange
}

// Scrubber covers the credentials that may go to a host, whichever grant the request
// has: a secret that the host was sent under one could be read back under another.
// credentialed says that this grant has one, and so that cookies are dropped. decoded
// asks for a plain response even where there is no secret to look for.
func (v *Vault) Scrubber(host mission.Host, sent *Injection, credentialed, decoded bool) *Scrubber {
	s := &Scrubber{sent: sent.secrets}
	for _, e := range v.entries {
		if e.isFor(host) {
			s.entries = append(s.entries, e)
			// An earlier process may have sent it. A command is not run just for this.
			if _, isStatic := e.provider.(static); isStatic && e.known.matcher.Load() == nil && e.Source.Command == nil {
				_, _ = e.provider.prepare(context.Background(), Use{}) // a missing secret cannot leak
			}
		}
	}
	if s.entries == nil && !credentialed && !decoded {
		return nil
	}
	s.exchange = scrub.Exchange{Secrets: s.current, Credentialed: credentialed, Decoded: decoded}
	return s
}

// CoverSupplied adds the secrets for the host that came with the request's Mission, which the vault
// does not keep. secretOf returns "" for one that the Mission does not have.
func (s *Scrubber) CoverSupplied(secretOf func(name string) (string, error)) error {
	for i := 0; s != nil && i < len(s.entries); i++ {
		if !s.entries[i].Supplied {
			continue
		}
		secret, err := secretOf(s.entries[i].name)
		if err != nil {
			return err
		}
		// One that cannot be sent has not reached the host.
		if injection, err := (supplied{s.entries[i]}).inject(secret, Use{}); secret != "" && err == nil {
			s.supplied = append(s.supplied, injection.secrets)
		}
	}
	return nil
}

func (s *Scrubber) current() []*scrub.Matcher {
	if s.matchers = append(s.matchers[:0], s.supplied...); s.sent != nil {
		s.matchers = append(s.matchers, s.sent)
	}
	for _, e := range s.entries {
		if matcher := e.known.matcher.Load(); matcher != nil && matcher != s.sent {
			s.matchers = append(s.matchers, matcher)
		}
	}
	return s.matchers
}

// Restrict narrows a request's headers to codings that Scrub can read, and widens its range.
func (s *Scrubber) Restrict(r *http.Request) {
	if s != nil {
		s.exchange.Restrict(r)
	}
}

// Retry reports, at most once, that a read's range must be asked for in another way. The
// request must then be made anew, and go through Restrict again.
func (s *Scrubber) Retry(r *http.Response) bool { return s != nil && s.exchange.Retry(r) }

// Scrub rewrites a response in place. Its error is a *mission.Refusal.
func (s *Scrubber) Scrub(r *http.Response) error { return s.ScrubWithin(r, scrub.Unlimited{}) }

// ScrubWithin is Scrub with limits on decoding.
func (s *Scrubber) ScrubWithin(r *http.Response, limits scrub.Limits) error {
	if s == nil {
		return nil
	}
	err := s.exchange.Response(r, limits)
	if _, isRefusal := errors.AsType[*mission.Refusal](err); err == nil || isRefusal {
		return err
	}
	return mission.Refuse(mission.ChannelFailure, "%s", err).At("scrubbing")
}

// Scrubs reports whether the host is one of a credential's, whose responses are scrubbed under any grant.
func (v *Vault) Scrubs(host mission.Host) bool {
	for _, e := range v.entries {
		if e.isFor(host) {
			return true
		}
	}
	return false
}

// CredentialsFor names the credentials whose host this is.
func (v *Vault) CredentialsFor(host mission.Host) (names []string) {
	for name, e := range v.entries {
		if e.isFor(host) {
			names = append(names, name)
		}
	}
	return names
}

func (e *entry) isFor(host mission.Host) bool {
	return slices.ContainsFunc(e.Hosts, func(a Audience) bool { return a.Host.Matches(host) })
}
