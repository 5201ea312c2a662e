package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/state/budget"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// maxLookups bounds the distinct ids that one request may have checked, since it is evaluated
// again after each.
const maxLookups = 32

// decider calls package decide for one request, and gets the facts that it asks for.
type decider struct {
	pipeline *Pipeline
	session  *lease.Session
	// missions stay the same for one decision, whatever is added meanwhile.
	missions *decide.Missions
	facts    decide.Facts
	coverage *decide.Coverage
	memory   parseMemory
}

func newDecider(p *Pipeline, session *lease.Session, settings decide.Settings) *decider {
	return &decider{pipeline: p, session: session, missions: session.Missions(), facts: decide.Facts{Settings: settings}, memory: parseMemory{session: session}}
}

// current returns the facts as of now.
func (d *decider) current() *decide.Facts {
	d.facts.Now, d.facts.Family = time.Now(), *d.session.Family()
	return &d.facts
}

func (d *decider) match(method string, target mission.URL) (_ *decide.Coverage, err error) {
	for {
		d.coverage, err = decide.Match(d.missions, d.current(), method, target)
		missing, incomplete := errors.AsType[*decide.Missing](err)
		if !incomplete {
			return d.coverage, err
		}
		if err := d.read(missing); err != nil {
			return nil, err
		}
	}
}

// under has later evaluations go by other revisions of the Missions.
func (d *decider) under(missions *decide.Missions) {
	d.missions, d.coverage, d.facts.Vouched, d.facts.Captured = missions, nil, nil, nil
}

func (d *decider) evaluate(ctx context.Context, request decide.Request, lookUp LookUpFunc) (*decide.Plan, error) {
	// A redirect may have run out while the body came in, and other grants then apply.
	if d.coverage == nil || d.missions.FollowTo(request.URL.Origin) {
		if _, err := d.match(request.Method, request.URL); err != nil {
			return nil, err
		}
	}
	for d.facts.FamilyFresh, d.facts.IDs = false, nil; ; {
		// Memory is reserved for all grants at once. Otherwise a want of it would pass for one
		// grant's refusal, and the request would fall through to the next.
		facts := d.current()
		if err := d.memory.reserveToParse(ctx, &request.Message, d.coverage.Reads(facts.Family.TaintedBy != ""), facts.ParsedBodyBytes); err != nil {
			return nil, err
		}
		plan, err := decide.Evaluate(d.missions, facts, request)
		missing, incomplete := errors.AsType[*decide.Missing](err)
		switch {
		case !incomplete:
			return plan, err
		case missing.ID != nil:
			err = d.identify(ctx, missing.ID, request.URL.Origin, lookUp)
		default:
			err = d.read(missing)
		}
		if err != nil {
			return nil, err
		}
	}
}

// read gets a fact from the store.
func (d *decider) read(missing *decide.Missing) error {
	shared, family := d.pipeline.db.Store, d.facts.Family.ID
	if missing.Family {
		d.facts.FamilyFresh = true
		return d.session.RefreshFamily()
	}
	if missing.Location != "" {
		row, err := shared.Redirect(family, missing.Location)
		if errors.Is(err, store.ErrNotFound) {
			set(&d.facts.Locations, missing.Location, nil)
			return nil
		}
		set(&d.facts.Locations, missing.Location, (*inspect.Location)(&row))
		return err
	}
	if missing.Captured != nil {
		rows, err := shared.Captured(family, missing.Captured)
		for _, digest := range missing.Captured {
			set(&d.facts.Captured, digest, nil)
		}
		for _, row := range rows {
			d.facts.Captured[row.Digest] = append(d.facts.Captured[row.Digest], decide.Sighting{Source: row.Source, EvaluationID: row.Evaluation, Planted: row.Planted})
		}
		return err
	}
	for _, digest := range missing.Vouched {
		vouched, err := shared.Vouched(family, digest)
		if set(&d.facts.Vouched, digest, vouched); !vouched || err != nil {
			return err
		}
	}
	return nil
}

// identify gets a fact from the request's host, or from what that has answered before.
func (d *decider) identify(ctx context.Context, lookup *decide.IDLookup, host mission.Origin, lookUp LookUpFunc) error {
	if len(d.facts.IDs) == maxLookups {
		return mission.Refuse(mission.PolicyDenied, "the request has more than %d ids to check; send it in parts", maxLookups)
	}
	var ask func([]byte) ([]byte, error)
	if lookUp != nil {
		ask = func(question []byte) ([]byte, error) {
			if err := budget.CheckAny(d.pipeline.db.Store.Reader, lookup.Charges); err != nil {
				return nil, err
			}
			askedID := wire.AskedID(question)
			if askedID != "" {
				if err := d.pipeline.charges.Charge(d.session, lookup.IDCharges); err != nil {
					return nil, err
				}
			}
			if err := d.pipeline.records.Lookup(d.session.Subject, host, askedID); err != nil {
				return nil, err
			}
			return lookUp(lookup.Grant, question)
		}
	}
	identity, err := d.session.IDs.Identify(ctx, host.String()+" "+lookup.Key.Credential, lookup.Lookups, lookup.Key.ID, ask)
	set(&d.facts.IDs, lookup.Key, identity)
	return err
}

// set makes the map on first use, since most requests need none.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
