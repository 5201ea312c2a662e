package permits

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// node is the part of an Authority that concerns this process's store, log and keys.
type node struct {
	db       *state.DB
	stateDir string
}

// Close writes out the audit log and closes the store. Close any Point first.
func (a *node) Close() error { return a.db.Close() }

// StateDir returns the directory that was opened.
func (a *node) StateDir() string { return a.stateDir }

// AuditOptions locates this state directory's log, for audit.Read and audit.Verify.
func (a *node) AuditOptions() audit.Options { return a.db.AuditOptions() }

// CheckKeys fails if a fleet has keys, and those in KeysDir are others. It makes none.
func (a *node) CheckKeys(context.Context) error { return a.db.Keys.Check() }

// Checkpoints returns the signed head of each audit log that the store knows, by name. It
// is "" for a log that has none yet.
func (a *node) Checkpoints(context.Context) (map[string]string, error) {
	return a.db.Store.Checkpoints()
}

// RotateAuditKeys is audit.RotateKeys. From then on, a fleet refuses a node that starts
// with an older copy of the keys.
func (a *node) RotateAuditKeys(ctx context.Context) (signingKeyID string, err error) {
	if _, err := a.db.Log(); err != nil {
		return "", err
	}
	if signingKeyID, err = audit.RotateKeys(ctx, a.AuditOptions()); err != nil {
		return "", err
	}
	return signingKeyID, a.db.Keys.Share(ctx)
}

// Advertise notes where a gateway's proxy listens, for Advertised.
func (a *node) Advertise(ctx context.Context, address string) error {
	return a.db.Store.Set(ctx, store.ProxyAddress, address)
}

// Advertised returns the address that was last given to Advertise, or "".
func (a *node) Advertised(context.Context) (string, error) {
	return a.db.Store.Setting(store.ProxyAddress)
}

// Leases returns the lease of each gateway that a revocation would wait for.
func (a *node) Leases(context.Context) (leases []time.Duration, err error) {
	gateways, err := a.db.Store.GatewaysBehind(math.MaxInt64)
	for _, gateway := range gateways {
		leases = append(leases, gateway.Lease)
	}
	return leases, err
}

// Census counts what a store holds.
type Census struct {
	// Missions has every state, with 0 where no Mission is in it.
	Missions         map[mission.State]int64 `json:"missions"`
	PendingApprovals int64                   `json:"pending_approvals"`
	// Gateways counts those that a revocation would wait for.
	Gateways int `json:"gateways"`
}

// Census counts Missions, waiting approvals and gateways. It writes nothing.
func (a *node) Census(ctx context.Context) (Census, error) {
	states, statesErr := a.db.Store.CountMissions(time.Now())
	pending, pendingErr := a.db.Store.CountPendingApprovals(time.Now())
	leases, leasesErr := a.Leases(ctx)
	census := Census{PendingApprovals: pending, Gateways: len(leases), Missions: map[mission.State]int64{
		mission.Active: 0, mission.Suspended: 0, mission.Revoked: 0, mission.Expired: 0, mission.Completed: 0, mission.Superseded: 0, mission.Cascaded: 0,
	}}
	for _, tally := range states {
		census.Missions[mission.State(tally.Key)] = tally.Count
	}
	return census, errors.Join(statesErr, pendingErr, leasesErr)
}
