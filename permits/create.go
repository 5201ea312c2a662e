package permits

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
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

// Create admits a Mission. Its token works on every gateway once this returns.
func (a *Authority) Create(ctx context.Context, p Proposal) (Created, error) {
	tokenOf, err := a.tokenSource(p)
	if err != nil {
		return Created{}, err
	}
	created, err := a.enterOnce(ctx, p, "", func(c *change, d *draft) (err error) {
		d.row.Family, d.row.TokenDigest = d.row.ID, evidence.DigestBytes([]byte(tokenOf(d.row.ID)))
		if p.Parent != "" {
			if err := c.adopt(d, p.Parent); err != nil {
				return err
			}
		}
		return cmp.Or(c.bindToken(d), c.bindSource(d))
	})
	if err == nil {
		created.Token = tokenOf(created.ID)
	}
	return created, err
}

// Replace admits a successor that takes over a Mission's token, source address,
// sandbox and taint. The old Mission is superseded, which ends its children.
func (a *Authority) Replace(ctx context.Context, id string, p Proposal) (Created, error) {
	if p.Parent != "" || p.Source.IsValid() || p.Token != "" {
		return Created{}, errors.New("permits: a successor keeps the parent, source and token of the Mission that it replaces")
	}
	replaced, _ := findMission(a.store.Reader, id) // the transaction reports an error
	p.oldParent = replaced.Parent
	return a.enterOnce(ctx, p, id, func(c *change, d *draft) error {
		old, err := findMission(c.Reader, id)
		if err != nil {
			return err
		}
		if old.State.Ended() {
			return inactive(&old, old.State)
		}
		if err := c.checkLockfiles(d, old.ID); err != nil {
			return err
		}
		d.row.Family, d.row.TokenDigest, d.row.Source, d.row.State = old.Family, old.TokenDigest, old.Source, old.State
		d.row.Subject = cmp.Or(d.spec.Subject, old.Subject)
		old.Successor, c.settle = d.row.ID, true
		if err := c.move(&old, mission.Superseded, cause{text: "replaced by " + p.Approver}); err != nil || old.Parent == "" {
			return err
		}
		return c.adopt(d, old.Parent)
	})
}

// admissionBytes is more than the rows and records of a Mission's life take, beside its file.
const admissionBytes = 8 << 10

// enter is what Create and Replace share. place fixes the draft's relatives.
func (a *Authority) enter(ctx context.Context, p Proposal, occasion string, place func(*change, *draft) error) (Created, error) {
	spec, compiled, err := a.compile(ctx, p)
	if err != nil {
		return Created{}, err
	}
	if p.Meter != nil {
		p.Meter.Logged(admissionBytes + len(p.File) + len(compiled))
	}
	authorityHash, err := evidence.DigestTyped(evidence.AuthoritySet, a.issuer, spec.Grants)
	if err != nil {
		return Created{}, err
	}
	if _, err := a.openLog(); err != nil {
		return Created{}, err
	}
	var d *draft
	err = a.applyGated(ctx, func(c *change) (err error) {
		created := c.now.Truncate(time.Millisecond)
		d = &draft{Proposal: p, spec: spec, row: store.Mission{
			ID: evidence.NewID("msn_"), State: mission.Active, Version: 1, Cause: "approved by " + p.Approver,
			Goal: spec.Goal, Subject: cmp.Or(spec.Subject, p.Approver), Approver: p.Approver,
			AuthorityHash: authorityHash, CreatedAt: created, ExpiresAt: created.Add(spec.Lifetime()),
		}}
		if err := errors.Join(c.expireOverdue(), place(c, d)); err != nil {
			return err
		}
		if d.warning, err = a.admit(c, &d.row, spec, occasion, p.Approver); err != nil {
			return err
		}
		c.recordState(&d.row, evidence.Lifecycle{FileDigest: evidence.DigestBytes(p.File)})
		if err := c.InsertMission(d.row, p.File, compiled); err != nil || p.Once == "" {
			return err
		}
		d.once.Mission = d.row.ID
		return c.InsertOnce(d.once)
	})
	if errors.Is(err, errUnrecorded) {
		// No Mission runs without its admission on record.
		_, _ = a.Revoke(context.WithoutCancel(ctx), d.row.ID, "the gateway, for want of an audit record")
	}
	if err != nil {
		return Created{}, err
	}
	record, err := a.describe(d.row)
	return Created{Record: record, Warning: d.warning}, err
}

// compile takes children one at a time, so that agents cannot multiply its memory.
func (a *Authority) compile(ctx context.Context, p Proposal) (*mission.Spec, []byte, error) {
	if p.Parent != "" {
		select {
		case a.compiling <- struct{}{}:
			defer func() { <-a.compiling }()
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	gate := a.gate.Load()
	parent := cmp.Or(p.Parent, p.oldParent)
	if parent == "" {
		return gate.profiles.Compile(p.FileName, p.File, p.Dir, gate.matrix)
	}
	file, fileErr := a.store.MissionFile(parent)
	compiled, err := a.store.CompiledGrants(parent)
	if err := cmp.Or(fileErr, err); err != nil && !errors.Is(err, ErrNotFound) { // adopt reports a missing parent
		return nil, nil, err
	}
	return gate.profiles.CompileChild(p.FileName, p.File, p.Dir, gate.matrix, file, compiled)
}

// adopt makes the draft a child, if it fits inside its parent.
func (c *change) adopt(d *draft, parentID string) error {
	parent, err := findMission(c.Reader, parentID)
	if err != nil {
		return err
	}
	if state := parent.StateAt(c.now); state != mission.Active {
		return mission.Refuse(mission.ParentNotActive, "the parent Mission is %s; only an active one can have children", state)
	}
	parentSpec, err := loadSpec(c.Reader, parent.ID)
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
	d.row.Parent, d.row.Family, d.row.Subject = parent.ID, parent.Family, parent.Subject
	if d.row.ExpiresAt.After(parent.ExpiresAt) {
		d.row.ExpiresAt = parent.ExpiresAt
	}
	return nil
}

func (c *change) bindSource(d *draft) error {
	if !d.Source.IsValid() {
		return nil
	}
	if source := d.Source.Unmap().WithZone(""); source.IsUnspecified() || source.IsMulticast() {
		return mission.Refuse(mission.PolicyDenied, "no connection can come from %s; give the sandbox's own address as its source", source).At("source").WithStatus(400)
	}
	// Gateways remember which addresses have no Mission.
	d.row.Source, c.settle = sourceKey(d.Source), true
	holder, err := c.MissionBySource(d.row.Source)
	if errors.Is(err, ErrNotFound) || (err == nil && holder.State.Ended()) {
		return nil
	}
	if err != nil {
		return err
	}
	return mission.Refuse(mission.MissionReferenceConflict, "the address %s belongs to the Mission %s; end that one first", d.row.Source, holder.ID)
}

func sourceKey(addr netip.Addr) string { return addr.Unmap().WithZone("").String() }
