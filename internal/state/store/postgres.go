package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// answerWait bounds each exchange with the server, since a connection whose
	// packets are dropped never fails by itself.
	answerWait  = 5 * time.Second
	connectWait = 3 * time.Second
	// stallLimit is how long the server lets a silent client keep the write lock.
	stallLimit = 3 * time.Second
	// lockTry is how long one try for that lock lasts.
	lockTry        = time.Second
	reconnectPause = 100 * time.Millisecond
	postgresPoll   = 250 * time.Millisecond
	maxConnections = 5
)

// Postgres says how to reach a fleet's store.
type Postgres struct {
	Address Address
	// Password, if set, is asked at each connection, so that it can be rotated.
	Password func() (string, error)
	// Existing refuses a database that holds no store, with ErrNoStore.
	Existing bool
}

// postgres is the engine of a fleet.
type postgres struct {
	Postgres
	pool *pgxpool.Pool

	// writer and serial name this process's latest transaction. turn guards serial.
	writeQueue writeQueue
	writer     string
	serial     int64
}

// OpenPostgres opens a fleet's store, creating and migrating its tables as needed.
func OpenPostgres(ctx context.Context, options Postgres) (*Store, error) {
	p := &postgres{Postgres: options, writeQueue: newWriteQueue(), writer: rand.Text()}
	config, err := p.poolConfig()
	if err == nil {
		p.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	}
	if err == nil {
		if err = p.migrate(ctx); err != nil {
			p.pool.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w", p.Address, explain(err))
	}
	return newStore(p), nil
}

func (p *postgres) poolConfig() (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(strings.TrimSuffix(p.Address.place+"?"+p.Address.parameters, "?"))
	if unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unparsed.ConnString = "" // the caller names the store
		return nil, fmt.Errorf("%s; correct the URL, or the environment's PG variables", strings.TrimPrefix(unparsed.Error(), "cannot parse ``: "))
	} else if err != nil {
		return nil, err
	}
	config.MaxConns, config.BeforeConnect = maxConnections, p.addPassword
	// A ping would add a round trip after every idle spell. withConn retries instead.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	conn := config.ConnConfig
	conn.ValidateConnect = setUpSession
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectWait
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "egress-pep"
	}
	return config, nil
}

func (p *postgres) addPassword(_ context.Context, config *pgx.ConnConfig) (err error) {
	if p.Password != nil {
		config.Password, err = p.Password()
	} else if p.Address.HasPassword() {
		config.Password = p.Address.password
	}
	return err
}

// sessionSettings override the server's defaults wherever correctness depends on them. Under
// a stricter isolation, a transaction's snapshot would be older than its lock.
var sessionSettings = fmt.Sprintf(`
	SET default_transaction_isolation = 'read committed'; SET client_encoding = 'UTF8';
	SET statement_timeout = %d; SET lock_timeout = %d; SET idle_in_transaction_session_timeout = %d;
	SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
	SELECT current_setting('transaction_read_only'), current_setting('server_encoding')`,
	answerWait.Milliseconds(), lockTry.Milliseconds(), stallLimit.Milliseconds())

var (
	errReadOnly = errors.New("the server is a standby or read-only, so it may not know of a revocation")
	errEncoding = errors.New("the database cannot hold all text")
)

// setUpSession runs for each of the URL's hosts in turn, until one passes.
func setUpSession(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, sessionSettings).ReadAll()
	if err != nil {
		return err
	}
	if len(results) == 0 || len(results[len(results)-1].Rows) != 1 {
		return errors.New("the server does not answer as PostgreSQL does")
	}
	switch row := results[len(results)-1].Rows[0]; {
	case string(row[0]) != "off":
		return errReadOnly
	case string(row[1]) != "UTF8" && string(row[1]) != "SQL_ASCII":
		return errEncoding
	}
	return nil
}

func (p *postgres) close() error {
	p.dropReceipts()
	p.pool.Close()
	return nil
}

func (*postgres) pollInterval() time.Duration { return postgresPoll }

// release returns a connection to the pool. If it was lost, the whole pool is reset,
// because the others are probably lost too and each would take a timeout to show it.
func (p *postgres) release(conn *pgxpool.Conn, err error) (lost bool) {
	if !conn.Conn().IsClosed() && sqlState(err) != stateReadOnly {
		conn.Release()
		return false
	}
	// Closed within the pool, it would occupy a slot until the server answered.
	closeConn(conn.Hijack())
	p.pool.Reset()
	return true
}

func closeConn(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), reconnectPause)
	defer cancel()
	_ = conn.Close(ctx) // the socket closes whatever happens
}

// withConn runs use outside any transaction, and once more if the server has closed
// the connection since its last use.
func (p *postgres) withConn(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	for last := false; ; last = true {
		conn, err := p.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		err = use(ctx, conn.Conn())
		if lost := p.release(conn, err); !lost || last || ctx.Err() != nil {
			return err
		}
	}
}

func (p *postgres) query(query string, args []any, next func() []any) error {
	var partWay error
	return p.storeError(p.withConn(context.Background(), func(ctx context.Context, conn *pgx.Conn) error {
		if partWay != nil {
			return partWay // a second try would repeat rows
		}
		rows, err := conn.Query(ctx, query, validText(args)...)
		if err != nil {
			return err
		}
		count, err := readRows(rows, next)
		if count > 0 {
			partWay = err
		}
		return err
	}))
}

// writeUnordered does not wait for the write lock, so a stalled writer costs nobody a lease.
// It is durable, since gateways outlive a crash of the server.
func (p *postgres) writeUnordered(ctx context.Context, query string, args ...any) error {
	return p.storeError(p.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, query, validText(args)...)
		return err
	}))
}

func readRows(rows pgx.Rows, next func() []any) (count int, err error) {
	defer rows.Close()
	for rows.Next() {
		count++
		if err := rows.Scan(next()...); err != nil {
			return count, err
		}
	}
	return count, rows.Err()
}

// validText replaces what SQLite takes as text and PostgreSQL does not: NUL, and bytes
// that are not UTF-8. Those can be in prose, and in an id that then matches nothing.
func validText(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(string); ok && (!utf8.ValidString(text) || strings.Contains(text, "\x00")) {
			args[i] = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
		}
	}
	return args
}
