package frontend

import (
	"cmp"
	"crypto/tls"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

// newTLSConfig returns the terms for an agent's side. It adds the AES suites that crypto/tls
// leaves out by default, which it chooses only for a client that has nothing better. That hop is
// between a sandbox and its gateway, and upstreams keep the defaults.
func newTLSConfig() *tls.Config {
	config := &tls.Config{GetCertificate: certificate, NextProtos: []string{"h2", "http/1.1", "http/1.0"}, MinVersion: tls.VersionTLS12}
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		if !suite.Insecure || strings.Contains(suite.Name, "_WITH_AES_") {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	return config
}

// serveTLS makes the handshake itself, since net/http would not say whose had failed.
func (h *httpServer) serveTLS(conn *clientConn) {
	secured := tls.Server(conn, h.tls)
	_ = conn.SetDeadline(time.Now().Add(headerWait)) // a failure shows in the handshake
	if err := secured.HandshakeContext(conn.server.Closing); err != nil {
		reportHandshake(conn, err)
		_ = conn.Close()
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		h.queue.push(secured)
	} else {
		h.queue.push(securedHTTP1Conn{&http1Conn{Conn: secured, client: conn}})
	}
}

// reportHandshake tells the operator what an alert has no room to tell the client. crypto/tls has
// no types for these errors.
func reportHandshake(conn *clientConn, err error) {
	switch text, s := safetext.Short(err.Error()), conn.server; {
	case strings.HasPrefix(text, "remote error") && strings.Contains(text, "certificate"):
		s.Logger.Warn("a client does not trust the gateway's CA; give it the certificate from `egress-pep ca`")
	case strings.HasPrefix(text, "tls: "):
		recordConnection(conn, httpreq.BadRequest("the TLS handshake failed, and needs TLS 1.2 or 1.3 with a common cipher suite and protocol (%s)", text))
	case text == "local error: tls: error decoding message":
		recordConnection(conn, httpreq.BadRequest("the TLS hello is malformed; if the host's name ends in a dot, leave that out"))
	default:
		s.Logger.Debug("a TLS handshake failed: " + text)
	}
}

// certificate answers for any well-formed name, granted or not, so that a refusal
// reaches the client as a response that it can read.
func certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	conn := hello.Conn.(*clientConn)
	host := cmp.Or(conn.Tunnel.Host, conn.socksAddress, mission.Host(accept.AddrPort(conn.LocalAddr()).Addr().String()))
	if hello.ServerName != "" {
		var err error
		if host, err = mission.ParseHost(hello.ServerName); err != nil {
			return nil, err
		}
	}
	ca := conn.server.Settings().CA
	issue := func(kept bool, leaf func(mission.Host) (*tls.Certificate, error)) (*tls.Certificate, error) {
		if !kept {
			if err := conn.server.shareAt(conn).Certificate(hello.Context()); err != nil {
				conn.server.drop(conn.Conn, conn.claim, err)
				return nil, err
			}
		}
		return leaf(host)
	}
	leaf, err := issue(ca.HasLeaf(host), ca.Leaf)
	if err == nil && hello.SupportsCertificate(leaf) != nil {
		return issue(ca.HasRSALeaf(host), ca.RSALeaf)
	}
	return leaf, err
}
