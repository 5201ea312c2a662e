package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// SQLSTATE codes, from appendix A of PostgreSQL's manual.
const (
	stateReadOnly    = "25006"
	stateLockTimeout = "55P03"
)

// poolerRemedy is for prepared statements and LISTEN, which need a connection of their own.
const poolerRemedy = "a pooler such as PgBouncer is in transaction mode; connect to PostgreSQL itself, or use pool_mode = session"

var remedies = map[string]string{
	"28000": "check the user, sslmode and the server's pg_hba.conf",
	"28P01": "check the user and the password",
	"3D000": "create the database, or correct its name",
	"3F000": "create the schema that search_path names",
	"42501": "make the user the owner of the database",
	"42P05": poolerRemedy,
	"26000": poolerRemedy,
	"42P07": "give the store a database or schema of its own",
	"53300": "raise the server's max_connections",
}

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// explained is an error in one line, with its remedy.
type explained struct {
	error
	text string
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.error }

func explain(err error) error {
	const unreachable = "check that the server is up, and can be reached from here"
	_, isExplained := errors.AsType[explained](err)
	_, ofNetwork := errors.AsType[net.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	connecting, ofConnecting := errors.AsType[*pgconn.ConnectError](err)
	problem, remedy := err.Error(), remedies[sqlState(err)]
	if ofConnecting {
		// It has a line for each try, with and without TLS.
		problem = strings.Join(slices.Compact(strings.Split(connecting.Unwrap().Error(), "\n")), ", then ")
	}
	switch {
	case isExplained:
		return err
	case errors.Is(err, errReadOnly), sqlState(err) == stateReadOnly:
		problem, remedy = errReadOnly.Error(), "name the primary, or list every server in the URL"
	case errors.Is(err, errEncoding):
		problem, remedy = errEncoding.Error(), "create one with ENCODING 'UTF8'"
	case untrusted:
		remedy = "name the server's CA with sslrootcert, and the host as its certificate does"
	case strings.HasSuffix(problem, "server refused TLS connection"): // pgx has no type for this
		remedy = "turn ssl on in the server, with a certificate for this host"
	case remedy != "":
	case errors.Is(err, context.DeadlineExceeded), pgconn.Timeout(err):
		problem, remedy = "the server did not answer in time", unreachable
	case ofNetwork, ofConnecting:
		remedy = unreachable
	default:
		return err
	}
	return explained{err, problem + "; " + remedy}
}

// storeError says which store failed, and what to do.
func (p *postgres) storeError(err error) error {
	if err == nil {
		return nil
	}
	err = explain(err)
	return explained{err, fmt.Sprintf("the store %s: %v", p.Address, err)}
}
