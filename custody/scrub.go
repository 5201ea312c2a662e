package custody

import (
	"context"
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
	entries []*entry
	dropped []string
	sent    *scrub.Matcher
}

// Scrubber covers the credentials that may go to a host, whichever grant the request
// has: a secret that the host was sent under one could be read back under another.
// credentialed says that this grant has one, and so that cookies are dropped. decoded
// asks for a plain response even where there is no secret to look for.
func (v *Vault) Scrubber(host mission.Host, sent *Injection, credentialed, decoded bool) *Scrubber {
	s := &Scrubber{sent: sent.secrets}
	for _, e := range v.entries {
		if slices.ContainsFunc(e.Hosts, func(a Audience) bool { return a.Host.Matches(host) }) {
			s.entries = append(s.entries, e)
			// An earlier process may have sent it. A command is not run just for this.
			if _, isStatic := e.provider.(static); isStatic && e.known.matcher.Load() == nil && e.Source.Command == nil {
				_, _ = e.provider.prepare(context.Background(), Use{}) // a missing secret cannot leak
			}
		}
	}
	if credentialed {
		s.dropped = []string{"Set-Cookie", "Set-Cookie2"}
	} else if s.entries == nil && !decoded {
		return nil
	}
	return s
}

// Restrict narrows a request's headers to codings that Scrub can read.
func (s *Scrubber) Restrict(r *http.Request) {
	if s != nil {
		scrub.Restrict(r.Header)
	}
}

// Scrub rewrites a response in place. Its error is a *mission.Refusal.
func (s *Scrubber) Scrub(r *http.Response) error {
	if s == nil {
		return nil
	}
	var matchers []*scrub.Matcher
	secrets := scrub.Secrets(func() []*scrub.Matcher {
		if matchers = matchers[:0]; s.sent != nil {
			matchers = append(matchers, s.sent)
		}
		for _, e := range s.entries {
			if matcher := e.known.matcher.Load(); matcher != nil && matcher != s.sent {
				matchers = append(matchers, matcher)
			}
		}
		return matchers
	})
	if err := secrets.Response(r, s.dropped...); err != nil {
		return mission.Refuse(mission.ChannelFailure, "%s", err).At("scrubbing")
	}
	return nil
}
