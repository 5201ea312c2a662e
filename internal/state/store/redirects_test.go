package store

import (
	"errors"
	"testing"
	"time"
)

func TestRedirectsAreBoundedAndForgotten(t *testing.T) {
	onBoth(t, func(t *testing.T, p place) {
		s := p.open(t)
		save := func(family, digest string, second int) {
			now := epoch.Add(time.Duration(second) * time.Second)
			row := Redirect{Family: family, Digest: digest, Method: "GET", Source: "https://a.test/x", Grant: "g", Hops: 1, ExpiresAt: now.Add(time.Minute), Sealed: "s"}
			if family == "one" && digest[0] == 'l' {
				row.Hops, row.ExpiresAt = 0, now.Add(time.Hour)
			}
			must(t, s.Write(t.Context(), func(tx Tx) error { return tx.SaveRedirect(row, now, 2) }))
			got, err := s.Redirect(family, digest)
			got.ExpiresAt = got.ExpiresAt.UTC()
			gives(t, row)(got, err)
		}
		holds := func(family, digest string) (bool, error) {
			if _, err := s.Redirect(family, digest); !errors.Is(err, ErrNotFound) {
				return true, err
			}
			return false, nil
		}
		save("other", "a", 0)
		for second, digest := range []string{"lfs1", "lfs2", "a", "b", "a", "lfs3", "c"} {
			save("one", digest, second)
		}
		gives(t, true)(holds("one", "a"))
		gives(t, false)(holds("one", "b"))
		gives(t, false)(holds("one", "lfs1"))
		gives(t, true)(holds("one", "lfs2"))
		gives(t, true)(holds("other", "a"))
		save("one", "d", 60)
		gives(t, false)(holds("other", "a"))
	})
}
