package wire

import (
	"cmp"
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// maxMissing bounds the fields that are kept for a refusal to choose from.
const maxMissing = 100

const noGrantAllows = "no grant allows the field %s of this GraphQL call"

type missingField struct {
	place int
	path  string
}

// unlistedError refuses a GraphQL call for its fields, and says how it fitted one grant's views.
type unlistedError struct {
	listed  map[int]bool
	fitted  int
	missing []missingField
}

func (w *walk) unlisted() error {
	u := &unlistedError{listed: w.listed, missing: w.missing}
	for _, listed := range w.listed {
		if listed {
			u.fitted++
		}
	}
	return u
}

func (u *unlistedError) Error() string { return u.Unwrap().Error() }

func (u *unlistedError) Unwrap() error { return u.missing[0].refuse(noGrantAllows) }

func (m missingField) refuse(format string) error {
	return mission.Refuse(mission.OutOfAuthority, format, safetext.Quote(m.path)).At("fields." + safetext.Short(m.path))
}

// Nearest takes the refusals of the grants that share an endpoint. If each refused a
// GraphQL call for its fields, it returns the place of the grant that came nearest,
// and a refusal that names a field which none of them allows. Otherwise it returns nil.
func Nearest(refusals []error) (nearest int, refusal error) {
	var all []*unlistedError
	for _, err := range refusals {
		u, ok := errors.AsType[*unlistedError](err)
		if !ok {
			return 0, nil
		}
		all = append(all, u)
	}
	if len(all) == 0 {
		return 0, nil
	}
	ranked := slices.Clone(all)
	slices.SortStableFunc(ranked, func(a, b *unlistedError) int { return cmp.Compare(b.fitted, a.fitted) })
	for _, u := range ranked {
		for _, field := range u.missing {
			if !slices.ContainsFunc(all, func(other *unlistedError) bool { return other.listed[field.place] }) {
				return slices.Index(all, u), field.refuse(noGrantAllows)
			}
		}
	}
	return slices.Index(all, ranked[0]),
		ranked[0].missing[0].refuse("no one grant allows the field %s together with the rest of this GraphQL call, so ask for it in a call of its own")
}
