package permits

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// lfsLifetime is longer than a redirect's, because a batch's transfers wait for each other.
const lfsLifetime = 15 * time.Minute

// lfsDigest covers the headers that sign a transfer or direct the storage. An upload's URL
// has no signature, so with another Authorization it would be somebody else's request.
func lfsDigest(family, grant, method string, target mission.URL, header map[string][]string) string {
	signed := maps.Clone(header)
	maps.DeleteFunc(signed, func(name string, _ []string) bool {
		return name != "Authorization" && !strings.HasPrefix(name, "X-Amz-")
	})
	return evidence.DigestBytes(fmt.Appendf(nil, "%s lfs %q %s %s %q", family, grant, method, target, signed))
}

// OpenLFSActions must succeed before the answer to a Git LFS batch request is passed on. It
// lets the family make the requests that the answer names, under the same operation.
func (p *Permit) OpenLFSActions(ctx context.Context, answer []byte) error {
	actions, err := wire.LFSActions(answer)
	if err != nil {
		return mission.Refuse(mission.ChannelFailure, "%v", err)
	}
	e, now := p.evaluation, time.Now()
	row := store.Redirect{Family: e.session.row.Family, Method: e.method, Source: e.audience() + e.url.Path(), Grant: p.Grant.Name, ExpiresAt: now.Add(lfsLifetime)}
	e.session.meter.Logged(len(actions) * (redirectRowBytes + len(row.Source)))
	return e.point.store.Write(ctx, func(tx store.Tx) error {
		for _, action := range actions {
			target, err := mission.ParseURL(action.URL)
			if err != nil {
				// No request can have this URL.
				continue
			}
			row.Digest = lfsDigest(row.Family, row.Grant, action.Method, target, action.Header)
			if err := tx.SaveRedirect(row, now, maxOpenRedirects); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkLFSAction refuses a request that no recent batch answer under the grant's operation named.
func checkLFSAction(s *Session, grant *mission.Grant, action Action, now time.Time) error {
	row, err := s.point.store.Redirect(s.row.Family, lfsDigest(s.row.Family, grant.Name, action.Method, action.URL, action.Header))
	if errors.Is(err, ErrNotFound) || (err == nil && !now.Before(row.ExpiresAt)) {
		return mission.Refuse(mission.OutOfAuthority, "%s only takes the exact requests that a Git LFS batch answer named in the last 15 minutes", action.URL.Origin).At("lfs")
	}
	return err
}
