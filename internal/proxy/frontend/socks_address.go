package frontend

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// helloWait is for a port that only tcp grants have. A client that is silent for this long
	// is waiting for the server to speak.
	helloWait     = 3 * time.Second
	maxHelloBytes = 64 << 10
)

// routeByServerName takes a SOCKS target that is an address, and that no tcp grant names.
// Only its port counts. The host is the one that SNI or Host will name, so the client
// must be told that it is connected before anything can be judged.
func routeByServerName(x *exchange, to mission.Origin) (next func(), err error) {
	// On the usual ports, a client is owed a refusal that it can read.
	web, opaque := to.Port == 80 || to.Port == 443, false
	for _, grant := range x.session.Missions().Own().Spec.Grants {
		if grant.URL.Port == to.Port {
			isTCP := grant.URL.Scheme == mission.SchemeTCP
			web, opaque = web || !isTCP, opaque || isTCP
		}
		web = web || slices.ContainsFunc(grant.Follow, func(p mission.Pattern) bool { return p.Port == to.Port })
	}
	conn, session := x.conn, x.session
	conn.Tunnel, conn.socksAddress = mission.Origin{Port: to.Port}, to.Host
	switch {
	case !web && !opaque && !session.Missions().Explains():
		return nil, mission.Refuse(mission.OutOfAuthority, "no grant of this Mission has the port %d", to.Port)
	case !opaque:
		return func() { conn.server.http.intercept(conn) }, nil
	}
	wait := helloWait
	if web {
		wait = headerWait
	}
	return func() {
		named := mission.Origin{Host: peekServerName(conn, wait), Port: to.Port}
		switch {
		case named.Host != "" && (!web || grantsTCP(session, named)):
			serveTCP(conn, named)
		case web && len(conn.unread) > 0:
			conn.server.http.intercept(conn)
		default:
			refuseUnnamed(conn, to)
		}
	}, nil
}

// refuseUnnamed does not guess, even if one grant alone has the port: that would hand the granted
// host what the client meant for another.
func refuseUnnamed(conn *clientConn, to mission.Origin) {
	to.Scheme = mission.SchemeTCP
	conn.server.recordRefusal(conn.claim, mission.MethodTCP, to, mission.Refuse(mission.OutOfAuthority,
		"no grant of this Mission covers %s, and the client named no host by SNI; send the proxy the host's name (socks5h), or grant the address", to))
	socket.Reset(conn.Conn)
	_ = conn.Close()
}

// peekServerName returns the host that a TLS hello names, or "". All that it reads is
// read again by whoever gets the connection.
func peekServerName(conn *clientConn, wait time.Duration) (host mission.Host) {
	defer conn.server.closeAtShutdown(conn)()
	_ = conn.SetReadDeadline(time.Now().Add(wait)) // a failure shows in the read
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	if first, err := conn.peek(); err != nil || first != tlsHandshakeRecord {
		return ""
	}
	var seen bytes.Buffer
	_ = tls.Server(readOnlyConn{conn, io.TeeReader(io.LimitReader(conn, maxHelloBytes), &seen)}, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			host, _ = mission.ParseHost(hello.ServerName) // "" if it is none
			return nil, errors.ErrUnsupported
		},
	}).Handshake() // it is made to fail
	conn.unread = append(seen.Bytes(), conn.unread...)
	return host
}

// readOnlyConn lets crypto/tls parse a hello without answering it.
type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (o readOnlyConn) Read(p []byte) (int, error) { return o.from.Read(p) }

func (readOnlyConn) Write([]byte) (int, error) { return 0, errors.ErrUnsupported }
