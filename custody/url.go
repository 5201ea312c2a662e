package custody

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// pathMark keeps a secret's place in a path that is judged, held or shown.
const pathMark = "SECRET"

// StripURL empties the places where the named credentials go in a URL, whatever the grant's rules
// say of them. A path without such a place is refused, since the agent's own key could be anywhere
// in it. The error is a *mission.Refusal.
func (v *Vault) StripURL(credentials []string, target mission.URL) (mission.URL, error) {
	for _, name := range credentials {
		switch e := v.entries[name]; {
		case e == nil:
		case e.Query != "":
			target.Query = withoutPairs(target.Query, func(pair string) bool { return params.ReadsAs(params.PairName(pair), e.Query) })
		case len(e.Paths) > 0:
			path, fits := e.fillPath(target.Path(), pathMark)
			marked, err := target.Resolve(path + "?" + target.Query)
			if !fits || err != nil {
				return target, mission.Refuse(mission.CredentialInvalid, "the credential %s goes in the path, which must start with %s",
					safetext.Quote(name), strings.Join(e.Paths, " or ")).At("credential")
			}
			target = marked
		}
	}
	return target, nil
}

// fillPath puts the value in place of what the escaped path has from the secret's position to the
// end of that segment.
func (e *entry) fillPath(path, value string) (filled string, fits bool) {
	for _, template := range e.Paths {
		before := strings.TrimSuffix(template, SecretMark)
		if rest, found := strings.CutPrefix(path, before); found {
			theirs, _, _ := strings.Cut(rest, "/")
			return before + url.PathEscape(value) + rest[len(theirs):], true
		}
	}
	return "", false
}

// inURL sends a token in the credential's query parameter or path.
func (e *entry) inURL(token string) *Injection {
	value := strings.ReplaceAll(cmp.Or(e.Format, SecretMark), SecretMark, token)
	return &Injection{apply: func(r *http.Request, _ [sha256.Size]byte) (err error) {
		// The caller's URL may be shared, or be quoted in an error.
		r.URL = new(*r.URL)
		if e.Query != "" {
			// It comes first, so that nothing of the agent's can make it part of another value.
			// A space is %20, since scrubbing would not know it in an echo as "+".
			pair := e.Query + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
			if r.URL.RawQuery != "" {
				pair += "&"
			}
			r.URL.RawQuery = pair + r.URL.RawQuery
			return nil
		}
		path, fits := e.fillPath(r.URL.EscapedPath(), value)
		if r.URL.Path, err = url.PathUnescape(path); !fits || err != nil {
			return errors.New("the path has no place for the credential")
		}
		r.URL.RawPath = path
		return nil
	}}
}
