// Package permits is the decision point. An Authority admits Missions and
// changes their state; a Point, which a gateway holds under a lease, decides
// requests, holds them for approval, and issues and spends their permits.
//
// Every "no" is a *mission.Refusal. Any other error is a fault, and refuses too.
package permits

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/evidence"
	"github.com/egress-pep/egress-pep/internal/store"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Options configures an Authority. StateDir and KeysDir are required.
type Options struct {
	StateDir string
	KeysDir  string
	// Matrix gives tools their legs. Without one, every tool has all three.
	Matrix      *registry.Matrix
	Enforcement registry.Mode
	// Profiles are the services that Missions can name. It may be nil.
	Profiles *registry.Profiles
	Logger   *zap.Logger
}

// Authority is one process's handle on the Missions of a state directory. It is
// safe for concurrent use.
type Authority struct {
	options Options
	gate    atomic.Pointer[gate]
	store   *store.Store
	issuer  string
	logger  *zap.Logger
	// compiling is held while a child's file is compiled.
	compiling chan struct{}

	// The log opens on first use, so that a broken log cannot block a revocation.
	logMu sync.Mutex
	log   *audit.Log
}

// Open opens the state directory, creating what is missing.
func Open(ctx context.Context, options Options) (*Authority, error) {
	if options.StateDir == "" || options.KeysDir == "" {
		return nil, errors.New("permits: StateDir and KeysDir are required")
	}
	shared, err := store.Open(ctx, options.StateDir)
	if err != nil {
		return nil, err
	}
	issuer, err := shared.SetOnce(ctx, store.Issuer, evidence.NewID("urn:egress-pep:"))
	if err != nil {
		return nil, errors.Join(err, shared.Close())
	}
	a := &Authority{options: options, store: shared, issuer: issuer, logger: cmp.Or(options.Logger, zap.NewNop()), compiling: make(chan struct{}, 1)}
	a.Reconfigure(options)
	return a, nil
}

// Close writes out the audit log and closes the store. Close any Point first.
func (a *Authority) Close() (err error) {
	a.logMu.Lock()
	defer a.logMu.Unlock()
	if a.log != nil {
		err = a.log.Close()
	}
	return errors.Join(err, a.store.Close())
}

// AuditOptions locates this state directory's log, for audit.Read and audit.Verify.
func (a *Authority) AuditOptions() audit.Options {
	return audit.Options{
		Dir:     filepath.Join(a.options.StateDir, "audit"),
		KeysDir: a.options.KeysDir,
		Name:    "local",
		Anchor:  a.store,
		Logger:  a.logger,
	}
}

func (a *Authority) openLog() (_ *audit.Log, err error) {
	a.logMu.Lock()
	defer a.logMu.Unlock()
	if a.log == nil {
		a.log, err = audit.Open(a.AuditOptions())
	}
	return a.log, err
}

func event[T any](kind, missionID string, record T) audit.Event {
	members, err := json.Marshal(record)
	if err != nil {
		// Records are plain data. Should one fail, this makes the log refuse it.
		members = []byte("unencodable")
	}
	return audit.Event{Type: kind, MissionID: missionID, Members: members}
}

// ErrNotFound means that no Mission or approval has the given id.
var ErrNotFound = store.ErrNotFound

func findMission(r store.Reader, id string) (store.Mission, error) {
	row, err := r.Mission(id)
	if errors.Is(err, ErrNotFound) {
		return row, fmt.Errorf("the Mission %s was %w; check the id and the state directory with `egress-pep mission list`", visible.Quote(id), err)
	}
	return row, err
}

// findCurrent follows replacements, so that an id from before one still
// reaches the agent that it stood for.
func findCurrent(r store.Reader, id string) (store.Mission, error) {
	row, err := findMission(r, id)
	for err == nil && row.Successor != "" {
		row, err = r.Mission(row.Successor)
	}
	return row, err
}

func loadSpec(r store.Reader, id string) (*mission.Spec, error) {
	file, err := r.MissionFile(id)
	if err != nil {
		return nil, err
	}
	compiled, err := r.CompiledGrants(id)
	if err != nil {
		return nil, err
	}
	return mission.ParseCompiled(id, file, compiled)
}

// Mission returns a Mission as it stands.
func (a *Authority) Mission(_ context.Context, id string) (mission.Record, error) {
	row, err := findMission(a.store.Reader, id)
	if err != nil {
		return mission.Record{}, err
	}
	return a.describe(row)
}

// Spec returns what a Mission's file says.
func (a *Authority) Spec(_ context.Context, id string) (*mission.Spec, error) {
	if _, err := findMission(a.store.Reader, id); err != nil {
		return nil, err
	}
	return loadSpec(a.store.Reader, id)
}

// Missions returns every Mission, oldest first.
func (a *Authority) Missions(context.Context) ([]mission.Record, error) {
	rows, err := a.store.Missions()
	if err != nil {
		return nil, err
	}
	return a.describeAll(rows)
}

func (a *Authority) describeAll(rows []store.Mission) (records []mission.Record, err error) {
	records = make([]mission.Record, len(rows))
	for i, row := range rows {
		if records[i], err = a.describe(row); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (a *Authority) describe(row store.Mission) (mission.Record, error) {
	family, err := a.store.Family(row.Family)
	if err != nil {
		return mission.Record{}, err
	}
	record := mission.Record{
		ID: row.ID, State: row.StateAt(time.Now()), Version: row.Version, Cause: row.Cause,
		Goal: row.Goal, Subject: row.Subject, Approver: row.Approver,
		Issuer: a.issuer, AuthorityHash: row.AuthorityHash,
		CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt,
		Parent: row.Parent, Successor: row.Successor,
		Legs: family.Legs, Tainted: family.TaintedBy != "", TaintedBy: family.TaintedBy,
	}
	if record.State == mission.Expired {
		record.Cause = causeExpiry
	}
	return record, record.Source.UnmarshalText([]byte(row.Source))
}

// Advertise notes where a gateway's proxy listens, for Advertised.
func (a *Authority) Advertise(ctx context.Context, address string) error {
	return a.store.Set(ctx, store.ProxyAddress, address)
}

// Advertised returns the address that was last given to Advertise, or "".
func (a *Authority) Advertised(context.Context) (string, error) {
	return a.store.Setting(store.ProxyAddress)
}

// Leases returns the lease of each gateway that a revocation would wait for.
func (a *Authority) Leases(context.Context) (leases []time.Duration, err error) {
	gateways, err := a.store.GatewaysBehind(math.MaxInt64)
	for _, gateway := range gateways {
		leases = append(leases, gateway.Lease)
	}
	return leases, err
}
