package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	checkDatabase  = "store"
	checkFleetKeys = "fleet keys"

	// maxSkew is well inside a presented permit's 30 s.
	maxSkew = 5 * time.Second
)

// Fleet checks a PostgreSQL store, and that this node fits in with the others. For
// SQLite it finds nothing, unless the state directory is a node's.
func Fleet(ctx context.Context, loaded *config.Config, stateDir string) []Finding {
	_, noLocalStore := os.Stat(filepath.Join(stateDir, store.FileName))
	if !loaded.Store.IsFleet() {
		if name, _ := audit.Name(filepath.Join(stateDir, "audit")); name != "" && noLocalStore != nil {
			return []Finding{{checkDatabase, Failed, stateDir + " belongs to a node of a fleet, and no store is configured", "name the fleet's config with --config"}}
		}
		return nil
	}
	if noLocalStore == nil {
		return []Finding{{checkDatabase, Failed, stateDir + " has a SQLite store, and the config names PostgreSQL", "choose another --state-dir for the fleet"}}
	}
	address := loaded.Store.Address
	opened, err := store.OpenPostgres(ctx, store.Postgres{Address: address, Password: loaded.Store.Database().Password, Existing: true})
	if errors.Is(err, store.ErrNoStore) {
		return []Finding{Passed(checkDatabase, "%s answers, and its tables will be created on first use", address)}
	}
	if err != nil {
		return []Finding{Failure(checkDatabase, err, "correct store in the config")}
	}
	defer opened.Close()
	server, err := opened.Server(ctx)
	if err != nil {
		return []Finding{Failure(checkDatabase, err, "check the server's log")}
	}
	return append(judgeServer(address, server), fleetKeys(ctx, loaded, stateDir))
}

func judgeServer(address store.Address, server store.Server) (findings []Finding) {
	if !server.Durable {
		findings = append(findings, Finding{checkDatabase, Warning, "the server runs with fsync off, so a power cut can undo a revocation", "turn fsync on"})
	}
	if server.Pooled {
		findings = append(findings, Finding{checkDatabase, Warning, "the connection goes through a pooler such as PgBouncer, and in transaction mode revocations would fail",
			"connect to PostgreSQL itself, or make sure of pool_mode = session"})
	}
	if server.Exposed {
		findings = append(findings, Finding{checkDatabase, Warning, "the server's identity is not checked, and whoever poses as it can grant any Mission", "add sslmode=verify-full to the URL"})
	}
	if skew := server.ClockAhead.Abs(); skew > maxSkew {
		findings = append(findings, Finding{checkDatabase, Warning,
			fmt.Sprintf("this machine's clock and the server's are %s apart, and each node judges expiry by its own", skew.Round(time.Second)), "run NTP on both"})
	}
	if findings == nil {
		return []Finding{Passed(checkDatabase, "%s is PostgreSQL %s, and takes writes", address, server.Version)}
	}
	return findings
}

func fleetKeys(ctx context.Context, loaded *config.Config, stateDir string) Finding {
	// Opening names the state directory's log, and nothing is to be created there.
	scratch, err := os.MkdirTemp("", "egress-pep-doctor-")
	if err != nil {
		return Failure(checkFleetKeys, err, "set TMPDIR to a directory that this user can write to")
	}
	defer os.RemoveAll(scratch)
	keysDir := loaded.KeysDir(stateDir)
	authority, err := permits.Open(ctx, permits.Options{StateDir: scratch, KeysDir: keysDir, Database: loaded.Store.Database(), Existing: true})
	if err == nil {
		err = errors.Join(authority.CheckKeys(ctx), authority.Close())
	}
	if err != nil {
		return Failure(checkFleetKeys, err, "set keys_dir to the directory that the other nodes use")
	}
	return Passed(checkFleetKeys, "the fleet has no other keys than those in %s", keysDir)
}
