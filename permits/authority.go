// Package permits is how a program manages Missions: an Authority admits them, changes their
// state, and takes people's answers to held requests. Package pep enforces them.
//
// Every "no" is a *mission.Refusal. Any other error is a fault, and refuses too.
package permits

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/state"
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
	// Ceiling, if set, is what no Mission may exceed.
	Ceiling *mission.Spec
	Logger  *zap.Logger
}

// Database is the PostgreSQL database that a fleet shares. The zero value stands for
// SQLite in the state directory.
type Database struct {
	// URL is postgres://USER@HOST/DATABASE, and may hold a password.
	URL string
	// Password, if set, gives the password for each new connection.
	Password func() (string, error)
}

// Authority is one process's handle on the Missions of a state directory. It is safe for
// concurrent use.
type Authority struct {
	// Each part has one job, and the methods for it.
	node
	catalog
	admission
	declarations
	lifecycle
	additions
	approvals
	adminTokens
	handle
}

// handle is embedded under a name that is not exported.
type handle = state.Handle

// ErrNotFound means that no Mission or approval has the given id.
var ErrNotFound = store.ErrNotFound

// ErrUnrecorded means that a change is in force, though the audit log lacks its record.
var ErrUnrecorded = state.ErrUnrecorded

// Open opens the state directory, creating what is missing.
func Open(ctx context.Context, options Options) (*Authority, error) {
	if options.StateDir == "" || options.KeysDir == "" {
		return nil, errors.New("permits: StateDir and KeysDir are required")
	}
	db, err := state.Open(ctx, state.Options{
		StateDir: options.StateDir, KeysDir: options.KeysDir, DatabaseURL: options.Database.URL, Password: options.Database.Password,
		Existing: options.Existing, Logger: options.Logger,
	})
	if err != nil {
		return nil, err
	}
	a := &Authority{
		node: node{db, options.StateDir}, catalog: catalog{db}, admission: admission{db: db, compiling: make(chan struct{}, 1)},
		adminTokens: adminTokens{db}, handle: db.Handle(),
	}
	a.declarations, a.lifecycle = declarations{db, &a.admission}, lifecycle{db, &a.admission}
	a.additions, a.approvals = additions{db, &a.admission}, approvals{db, &a.admission}
	a.Reconfigure(options)
	return a, nil
}
