package permits

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// Proposal is a Mission file that someone approves.
type Proposal struct {
	// FileName appears in error messages only.
	FileName string
	File     []byte
	// Dir is where the file's lockfiles are looked for. Leave it empty for a file that
	// an agent wrote, which then cannot name one.
	Dir      string
	Approver string
	// Parent makes the Mission a child.
	Parent string
	// Source binds the connections from one address to the Mission.
	Source netip.Addr
	// AcceptLockfiles lets a successor allow packages that were not locked before.
	AcceptLockfiles bool
	// Once names the creation. A repeat under the same name makes nothing, and returns
	// the first one's Mission as it now stands, with the same token.
	Once string
	// Token is a proxy password of the approver's own, in place of a new one.
	Token string
	// Project is the folder of a run. Its Mission can be given grants that are remembered for later runs there.
	Project string
	// Labels and Heartbeat pass to a successor that has none. A child has its parent's labels too, unless it has its own.
	Labels mission.Labels
	// Heartbeat, if set, has the Mission revoked when that long has passed without a call of Heartbeat.
	Heartbeat time.Duration
	// Owner names the admin token that starts the Mission.
	Owner string
	// Secrets has those of the config's supplied credentials, by name. They last as long as the Mission and its successors.
	Secrets map[string]string
	// Meter, if set, is charged for what the attempt writes to the store and the log.
	Meter Meter

	// oldParent is the parent of the Mission that this one replaces.
	oldParent string
}

// Created is a new Mission.
type Created struct {
	mission.Record
	// Token is the proxy password. Only its digest is stored. It is empty after
	// Replace, which keeps the old one.
	Token string `json:"token,omitempty"`
	// Warning is the admission check that failed under the mode "warn".
	Warning string `json:"warning,omitempty"`
	// Repeated is set when Proposal.Once had been used before.
	Repeated bool `json:"-"`
}

// ProxyURL returns the proxy at address, with the Mission's token as its password.
func (c Created) ProxyURL(address string) string { return "http://agent:" + c.Token + "@" + address }

// draft is a Mission on its way into the store.
type draft struct {
	Proposal
	spec    *mission.Spec
	row     store.Mission
	once    store.Once
	warning string
}

// Vet compiles a proposal as Create would, for a check of the caller's own. One whose
// Once has been used passes unchecked, since its repeat makes nothing.
func (a *admission) Vet(ctx context.Context, p Proposal, check func(*mission.Spec) error) error {
	if p.Once != "" {
		if _, err := a.db.Store.Once(digest.Of([]byte(p.Once))); err == nil {
			return nil
		}
	}
	spec, _, err := a.compile(ctx, p)
	if err != nil {
		return err
	}
	return check(spec)
}

// Create admits a Mission. Its token works on every gateway once this returns.
func (a *admission) Create(ctx context.Context, p Proposal) (Created, error) {
	tokenOf, err := a.tokenSource(p)
	if err != nil {
		return Created{}, err
	}
	created, err := a.createOnce(ctx, p, "", func(c *state.Change, d *draft) (err error) {
		d.row.Family, d.row.TokenDigest = d.row.ID, digest.Of([]byte(tokenOf(d.row.ID)))
		if p.Parent != "" {
			if err := adopt(c, d, p.Parent); err != nil {
				return err
			}
		}
		return cmp.Or(bindToken(c, d), bindSource(c, d))
	})
	if err == nil {
		created.Token = tokenOf(created.ID)
	}
	return created, err
}

// Replace admits a successor that takes over a Mission's token, source address,
// sandbox and taint. The old Mission is superseded, which ends its children.
func (a *admission) Replace(ctx context.Context, id string, p Proposal) (Created, error) {
	if p.Parent != "" || p.Source.IsValid() || p.Token != "" {
		return Created{}, errors.New("permits: a successor keeps the parent, source and token of the Mission that it replaces")
	}
	replaced, _ := state.FindMission(a.db.Store.Reader, id) // the transaction reports an error
	p.oldParent = replaced.Parent
	return a.createOnce(ctx, p, id, func(c *state.Change, d *draft) error {
		old, err := state.FindMission(c.Reader, id)
		if err != nil {
			return err
		}
		if old.State.Ended() {
			return state.Inactive(&old, old.State)
		}
		if err := checkLockfiles(c, d, old.ID); err != nil {
			return err
		}
		d.row.Family, d.row.TokenDigest, d.row.Source, d.row.State = old.Family, old.TokenDigest, old.Source, old.State
		d.row.Subject, d.row.Project = cmp.Or(d.spec.Subject, old.Subject), old.Project
		d.row.Owner, d.row.Labels, d.row.HeartbeatMillis = old.Owner, cmp.Or(d.row.Labels, old.Labels), cmp.Or(d.row.HeartbeatMillis, old.HeartbeatMillis)
		old.Successor, c.AwaitAcks = d.row.ID, true
		if err := c.Move(&old, mission.Superseded, state.Cause{Text: "replaced by " + p.Approver}); err != nil || old.Parent == "" {
			return err
		}
		return adopt(c, d, old.Parent)
	})
}

// admissionBytes is more than the rows and records of a Mission's life take, beside its file.
const admissionBytes = 8 << 10

// create is what Create and Replace share. place sets the draft's family, parent and token.
func (a *admission) create(ctx context.Context, p Proposal, occasion string, place func(*state.Change, *draft) error) (Created, error) {
	switch {
	case p.Heartbeat != 0 && (p.Heartbeat < time.Second || p.Heartbeat > 24*time.Hour):
		return Created{}, invalid(errors.New("a heartbeat is from 1 second to 24 hours; choose a time in that range"))
	case len(p.Secrets) > 0 && cmp.Or(p.Parent, p.oldParent) != "":
		return Created{}, invalid(errors.New("a child uses its root's secrets; supply them with that"))
	}
	spec, compiled, err := a.compile(ctx, p)
	if err != nil {
		return Created{}, err
	}
	if p.Meter != nil {
		p.Meter.Logged(admissionBytes + len(p.File) + len(compiled))
	}
	authorityHash, err := evidence.DigestTyped(evidence.AuthoritySet, a.db.Issuer, spec.Grants)
	if err != nil {
		return Created{}, err
	}
	if _, err := a.db.Log(); err != nil {
		return Created{}, err
	}
	var d *draft
	err = a.db.Apply(ctx, func(c *state.Change) (err error) {
		created := c.Now.Truncate(time.Millisecond)
		d = &draft{Proposal: p, spec: spec, row: store.Mission{
			ID: evidence.NewID("msn_"), State: mission.Active, Version: 1, Cause: "approved by " + p.Approver,
			Goal: spec.Goal, Subject: cmp.Or(spec.Subject, p.Approver), Approver: p.Approver,
			AuthorityHash: authorityHash, Project: p.Project, CreatedAt: created, ExpiresAt: created.Add(spec.Lifetime()),
			Labels: p.Labels, Owner: p.Owner, HeartbeatMillis: p.Heartbeat.Milliseconds(),
		}}
		if err := errors.Join(c.ExpireOverdue(), place(c, d)); err != nil {
			return err
		}
		if err := a.checkFiles(c, d); err != nil {
			return err
		}
		if d.warning, err = c.Admit(a.policy.Load(), &d.row, spec, occasion, p.Approver); err != nil {
			return err
		}
		if err := cmp.Or(a.db.Runs.Add(&d.row), a.db.Supply(c.Tx, d.row.Family, p.Secrets)); err != nil {
			return err
		}
		c.RecordState(&d.row, evidence.Lifecycle{FileDigest: digest.Of(p.File)})
		if err := c.InsertMission(d.row, p.File, compiled); err != nil || p.Once == "" {
			return err
		}
		d.once.Mission = d.row.ID
		return c.InsertOnce(d.once)
	})
	if errors.Is(err, ErrUnrecorded) {
		// No Mission runs without its admission on record.
		_, _ = (&lifecycle{a.db, a}).Revoke(context.WithoutCancel(ctx), d.row.ID, "the gateway, for want of an audit record")
	}
	if err != nil {
		return Created{}, a.db.RecordIfRefused(err)
	}
	record, err := a.db.Describe(d.row)
	return Created{Record: record, Warning: d.warning}, err
}

// compile takes children one at a time, so that agents cannot multiply its memory.
func (a *admission) compile(ctx context.Context, p Proposal) (*mission.Spec, []byte, error) {
	if p.Parent != "" {
		select {
		case a.compiling <- struct{}{}:
			defer func() { <-a.compiling }()
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	policy := a.policy.Load()
	parent := cmp.Or(p.Parent, p.oldParent)
	if parent == "" {
		return policy.Profiles.Compile(p.FileName, p.File, p.Dir, policy.Matrix)
	}
	file, fileErr := a.db.Store.MissionFile(parent)
	compiled, err := a.db.Store.CompiledGrants(parent)
	if err := cmp.Or(fileErr, err); err != nil && !errors.Is(err, ErrNotFound) { // adopt reports a missing parent
		return nil, nil, err
	}
	return policy.Profiles.CompileChild(p.FileName, p.File, p.Dir, policy.Matrix, file, compiled)
}

// adopt makes the draft a child, if it fits inside its parent.
func adopt(c *state.Change, d *draft, parentID string) error {
	parent, err := state.FindMission(c.Reader, parentID)
	if err != nil {
		return err
	}
	if current := parent.StateAt(c.Now); current != mission.Active {
		return mission.Refuse(mission.ParentNotActive, "the parent Mission is %s; only an active one can have children", current)
	}
	parentSpec, err := state.LoadSpec(c.Reader, parent.ID)
	if err != nil {
		return err
	}
	if err := d.spec.Within(parentSpec); err != nil {
		return err
	}
	if d.spec.Subject != "" && d.spec.Subject != parent.Subject {
		return mission.Refuse(mission.NotStrictSubset, "a child acts for its parent's subject; leave subject out").At("subject")
	}
	siblings, err := c.LiveChildren(parent.ID)
	if err != nil {
		return err
	}
	if int64(len(siblings)) >= parentSpec.Delegation.MaxChildren {
		return mission.Refuse(mission.FanoutExceeded, "the parent Mission has its %d live children, so one must end first", len(siblings)).ForNow()
	}
	d.row.Parent, d.row.Family, d.row.Subject, d.row.Project = parent.ID, parent.Family, parent.Subject, parent.Project
	d.row.Owner, d.row.Labels = parent.Owner, cmp.Or(d.row.Labels, parent.Labels)
	if d.row.ExpiresAt.After(parent.ExpiresAt) {
		d.row.ExpiresAt = parent.ExpiresAt
	}
	return nil
}

func bindSource(c *state.Change, d *draft) error {
	if !d.Source.IsValid() {
		return nil
	}
	if source := d.Source.Unmap().WithZone(""); source.IsUnspecified() || source.IsMulticast() {
		return mission.Refuse(mission.PolicyDenied, "no connection can come from %s; give the sandbox's own address as its source", source).At("source").WithStatus(400)
	}
	// Gateways remember which addresses have no Mission.
	d.row.Source, c.AwaitAcks = state.SourceKey(d.Source), true
	holder, err := c.MissionBySource(d.row.Source)
	if errors.Is(err, ErrNotFound) || (err == nil && holder.State.Ended()) {
		return nil
	}
	if err != nil {
		return err
	}
	return mission.Refuse(mission.MissionReferenceConflict, "the address %s belongs to the Mission %s; end that one first", d.row.Source, holder.ID)
}
