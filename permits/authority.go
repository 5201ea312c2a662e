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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Options configures an Authority. StateDir and KeysDir are required.
type Options struct {
	StateDir string
	KeysDir  string
	// Database makes this a node of a fleet. Each node has its own StateDir, and all
	// have the same keys.
	Database Database
	// Existing refuses to create a store, so that a mistyped place cannot pass for one
	// with nothing in it.
	Existing bool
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
	// logName is empty if nameErr says why.
	logName string
	nameErr error
}

// Open opens the state directory, creating what is missing.
func Open(ctx context.Context, options Options) (*Authority, error) {
	if options.StateDir == "" || options.KeysDir == "" {
		return nil, errors.New("permits: StateDir and KeysDir are required")
	}
	shared, err := options.openStore(ctx)
	if err != nil {
		return nil, err
	}
	issuer, err := shared.SetOnce(ctx, store.Issuer, evidence.NewID("urn:egress-pep:"))
	if err != nil {
		return nil, errors.Join(err, shared.Close())
	}
	a := &Authority{options: options, store: shared, issuer: issuer, logger: cmp.Or(options.Logger, zap.NewNop()), compiling: make(chan struct{}, 1)}
	a.logName, a.nameErr = options.nameLog()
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
		Dir:     a.options.auditDir(),
		KeysDir: a.options.KeysDir,
		Name:    a.logName,
		Anchor:  a.store,
		Logger:  a.logger,
	}
}

// openLog comes before all that a node may do only with its fleet's keys.
func (a *Authority) openLog() (*audit.Log, error) {
	a.logMu.Lock()
	defer a.logMu.Unlock()
	if a.log != nil || a.nameErr != nil {
		return a.log, a.nameErr
	}
	ctx := context.Background()
	if err := a.CheckKeys(ctx); err != nil {
		return nil, err
	}
	log, err := audit.Open(a.AuditOptions())
	if err != nil {
		return nil, err
	}
	if err := a.joinFleet(ctx); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	a.log = log
	return log, nil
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
		return row, fmt.Errorf("the Mission %s was %w; check the id and the state directory with `egress-pep mission list`", safetext.Quote(id), err)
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

// describeAll asks for many families at a time, since each query may be a round trip.
func (a *Authority) describeAll(rows []store.Mission) ([]mission.Record, error) {
	const perQuery = 500
	records := make([]mission.Record, 0, len(rows))
	for batch := range slices.Chunk(rows, perQuery) {
		ids := make([]string, len(batch))
		for i, row := range batch {
			ids[i] = row.Family
		}
		families, err := a.store.Families(ids)
		if err != nil {
			return nil, err
		}
		for _, row := range batch {
			at := slices.IndexFunc(families, func(f store.Family) bool { return f.ID == row.Family })
			if at < 0 {
				return nil, fmt.Errorf("the family of the Mission %s was %w; restore the store from a backup", row.ID, ErrNotFound)
			}
			record, err := a.describeIn(row, families[at])
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
	}
	return records, nil
}

func (a *Authority) describe(row store.Mission) (mission.Record, error) {
	family, err := a.store.Family(row.Family)
	if err != nil {
		return mission.Record{}, err
	}
	return a.describeIn(row, family)
}

func (a *Authority) describeIn(row store.Mission, family store.Family) (mission.Record, error) {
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
