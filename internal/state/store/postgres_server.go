package store

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
)

// Server is what a fleet's database says of itself.
type Server struct {
	Version string
	// Durable is false if the server runs with fsync off.
	Durable bool
	// Exposed is set when the connection leaves this machine, and the server's
	// certificate is not checked or there is none.
	Exposed bool
	// Pooled is set when the connection is to a pooler, which gives its own number for the server's process.
	Pooled bool
	// ClockAhead is the server's clock less this machine's.
	ClockAhead time.Duration
}

// Server describes the PostgreSQL server. It returns ErrNotFound for SQLite.
func (s *Store) Server(ctx context.Context) (server Server, err error) {
	p, isFleet := s.engine.(*postgres)
	if !isFleet {
		return server, ErrNotFound
	}
	err = p.withConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		var clock time.Time
		var process uint32
		err := conn.QueryRow(ctx, "SELECT current_setting('server_version'), current_setting('fsync') = 'on', clock_timestamp(), pg_backend_pid()").
			Scan(&server.Version, &server.Durable, &clock, &process)
		server.ClockAhead, server.Exposed, server.Pooled = time.Until(clock), exposed(conn), process != conn.PgConn().PID()
		return err
	})
	return server, p.storeError(err)
}

func exposed(conn *pgx.Conn) bool {
	socket := conn.PgConn().Conn()
	if remote, isTCP := socket.RemoteAddr().(*net.TCPAddr); !isTCP || remote.IP.IsLoopback() {
		return false
	}
	_, encrypted := socket.(*tls.Conn)
	config := conn.Config().TLSConfig
	// Under verify-ca, pgx checks the chain in a callback of its own.
	return !encrypted || config == nil || (config.InsecureSkipVerify && config.VerifyPeerCertificate == nil)
}
