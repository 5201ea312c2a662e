package permits

import (
	"context"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

var errRepeated = errors.New("the creation has been made")

// createOnce is create, unless the proposal's name has been used. replaced is the id of
// the Mission that it succeeds, if any.
func (a *admission) createOnce(ctx context.Context, p Proposal, replaced string, place func(*state.Change, *draft) error) (Created, error) {
	occasion := "create"
	if replaced != "" {
		occasion = "replace"
	}
	if p.Once == "" {
		return a.create(ctx, p, occasion, place)
	}
	asked := store.Once{
		Name:    digest.Of([]byte(p.Once)),
		Request: digest.Of(fmt.Appendf(nil, "%q %q %q %q %q", p.File, p.Parent, p.Source, p.Token, replaced)),
	}
	if p.Labels != "" || p.Heartbeat != 0 {
		asked.Request = digest.Of(fmt.Appendf(nil, "%s %q %d", asked.Request, p.Labels, p.Heartbeat))
	}
	// Asked first as well, since a file that was admitted then may not compile now.
	if created, err := a.repeat(ctx, asked); !errors.Is(err, ErrNotFound) {
		return created, err
	}
	created, err := a.create(ctx, p, occasion, func(c *state.Change, d *draft) error {
		if _, err := c.Once(asked.Name); err == nil {
			return errRepeated
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
		d.once = asked
		return place(c, d)
	})
	if errors.Is(err, errRepeated) {
		return a.repeat(ctx, asked)
	}
	return created, err
}

func (a *admission) repeat(ctx context.Context, asked store.Once) (Created, error) {
	made, err := a.db.Store.Once(asked.Name)
	if errors.Is(err, store.ErrPruned) {
		return Created{}, mission.Refuse(mission.IdempotencyConflict, "the key made a Mission that has ended and been pruned; use a new key")
	}
	if err != nil {
		return Created{}, err
	}
	if made.Request != asked.Request {
		return Created{}, mission.Refuse(mission.IdempotencyConflict, "the key made the Mission %s from another request; use a new key", made.Mission)
	}
	// The first call may have ended before the gateways had acknowledged it.
	revision, err := a.db.Store.Revision()
	if err == nil {
		err = state.AwaitAcks(ctx, a.db.Store, revision)
	}
	if err != nil {
		return Created{}, err
	}
	row, err := a.db.Store.Mission(made.Mission)
	if err != nil {
		return Created{}, err
	}
	record, err := a.db.Describe(row)
	return Created{Record: record, Repeated: true}, err
}
