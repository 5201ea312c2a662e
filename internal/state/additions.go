package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// maxRemembered is well below a Mission's bound on additions, so that a run still has room for its own.
const maxRemembered = 500

// Add makes a Mission's next revision, if its parent and the capability matrix allow that. record says who
// asked for it. It changes nothing if the Mission has the same addition already.
func (c *Change) Add(policy *Policy, row *store.Mission, a addition.Addition, record evidence.Revision) (warning string, err error) {
	if current := row.StateAt(c.Now); current.Ended() {
		return "", Inactive(row, current)
	}
	earlier, err := c.Additions(row.ID, 0)
	if err != nil || slices.ContainsFunc(earlier, func(other store.Addition) bool { return other.Target.Equal(a.Target) }) {
		return "", err
	}
	chain, err := LoadChain(c.Reader, row.ID)
	if err != nil {
		return "", err
	}
	spec, err := a.Apply(chain[0].Spec)
	if err != nil {
		return "", mission.Refuse(mission.PolicyDenied, "%s", err)
	}
	if len(chain) > 1 {
		if err := spec.Within(chain[1].Spec); err != nil {
			return "", fmt.Errorf("%w; allow it to the parent %s first", err, row.Parent)
		}
	}
	if warning, err = c.Admit(policy, row, spec, "allow", record.Actor); err != nil {
		return "", err
	}
	record.Revision, record.Summary = spec.Revision(), a.Summary
	if record.GrantsHash, err = evidence.DigestTyped(evidence.AuthoritySet, c.issuer, spec.Grants[len(chain[0].Spec.Grants):]); err != nil {
		return "", err
	}
	c.Record(evidence.Event(evidence.TypeRevision, row.ID, record))
	// Whoever is told that it is allowed may try at once.
	c.AwaitAcks = true
	return warning, c.InsertAddition(row, store.Addition{Addition: a, Actor: record.Actor, CreatedAt: c.Now})
}

// Remember keeps a target for a project's later runs, unless it is kept already.
func (c *Change) Remember(project string, a addition.Addition, actor string) (store.Remembered, error) {
	all, err := c.Remembered(project)
	if at := slices.IndexFunc(all, func(r store.Remembered) bool { return r.Target.Equal(a.Target) }); at >= 0 {
		return all[at], err
	} else if err != nil || len(all) >= maxRemembered {
		return store.Remembered{}, cmp.Or[error](err, mission.Refuse(mission.PolicyDenied, "a project has at most %d remembered grants; remove some with `egress-pep remembered remove`", maxRemembered))
	}
	row := store.Remembered{ID: evidence.NewID("rem_"), Project: project, Target: a.Target, Summary: a.Summary, Actor: actor, CreatedAt: c.Now}
	c.RecordRemembered(row, "remembered", actor)
	return row, c.InsertRemembered(row)
}

// RecordRemembered takes "remembered" or "forgotten".
func (c *Change) RecordRemembered(row store.Remembered, state, actor string) {
	c.Record(evidence.Event(evidence.TypeRemembered, "", evidence.Remembered{RememberedID: row.ID, State: state, Project: row.Project, Summary: row.Summary, Actor: actor}))
}

// Widen is Apply for a change that may add to the Mission with this id, which edit sets. No
// Mission goes on with a grant that the log lacks.
func (db *DB) Widen(ctx context.Context, missionID *string, edit func(*Change) error) error {
	if _, err := db.Log(); err != nil {
		return err
	}
	err := db.Apply(ctx, edit)
	if errors.Is(err, ErrUnrecorded) && *missionID != "" {
		_, _ = db.Transition(context.WithoutCancel(ctx), *missionID, func(c *Change, row *store.Mission) error { // it is unrecorded too
			return c.Stop(row, mission.Revoked, Cause{Text: "revoked by the gateway, for want of an audit record"})
		})
	}
	return db.RecordIfRefused(err)
}
