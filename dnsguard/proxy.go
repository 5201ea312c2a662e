package dnsguard

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// tunnelWait covers the proxy's own lookup and connection, for all addresses together.
	tunnelWait        = 30 * time.Second
	maxProxyHeadBytes = 64 << 10
)

// Resolves says which names a Proxy is given. The gateway cannot check the address
// that such a name leads to. It resolves and checks every other name itself, and gives
// the Proxy the address.
type Resolves string

// The zero value is ResolvesNone.
const (
	ResolvesNone  Resolves = "none"
	ResolvesExact Resolves = "exact"
	ResolvesAll   Resolves = "all"
)

// Proxy is an HTTP proxy between the gateway and the hosts. It is asked for tunnels
// only, so that nothing which it says is taken for a host's answer.
type Proxy struct {
	Origin mission.Origin
	// Roots is PEM, trusted beside the system's for a proxy that is spoken to over TLS.
	Roots []byte
	// With a Username, either Password or PasswordFrom is set.
	Username, Password string
	PasswordFrom       custody.Source
	// DirectHosts and DirectRanges are reached without the proxy. A range applies to a
	// host that is an address or has a pin.
	DirectHosts  []mission.HostPattern
	DirectRanges []netip.Prefix
	Resolves     Resolves
}

// knownAddr returns the address that a host has without a lookup.
func (d *Dialer) knownAddr(host mission.Host) (netip.Addr, bool) {
	if pin, pinned := d.upstream.Pins[host]; pinned {
		return pin.Addr().Unmap(), true
	}
	return host.Addr()
}

func (d *Dialer) isLoopback(host mission.Host) bool {
	if addr, known := d.knownAddr(host); known {
		return addr.IsLoopback()
	}
	return strings.HasSuffix("."+string(host), ".localhost")
}

func (d *Dialer) isProxied(host mission.Host) bool {
	p := d.upstream.Proxy
	if p == nil {
		return false
	}
	// A proxy on another machine would take a loopback host for its own.
	if d.isLoopback(host) && !d.isLoopback(p.Origin.Host) {
		return false
	}
	addr, _ := d.knownAddr(host)
	return !within(p.DirectRanges, addr) && !slices.ContainsFunc(p.DirectHosts, func(direct mission.HostPattern) bool { return direct.Matches(host) })
}

// proxyResolves reports whether the proxy is given the name instead of an address. It is
// never given a loopback name, nor a single label that the agent chose, which it would
// complete with its own search domains.
func (d *Dialer) proxyResolves(host mission.Host, exact bool) bool {
	if _, known := d.knownAddr(host); known || d.isLoopback(host) {
		return false
	}
	mode := d.upstream.Proxy.Resolves
	if exact {
		return mode == ResolvesExact || mode == ResolvesAll
	}
	return mode == ResolvesAll && strings.Contains(string(host), ".")
}

func (d *Dialer) dialThroughProxy(ctx context.Context, host mission.Host, port uint16, exact bool) (conn net.Conn, err error) {
	authorities := []string{fmt.Sprintf("%s:%d", host, port)}
	if !d.proxyResolves(host, exact) {
		targets, err := d.checkedTargets(ctx, host, port, exact, "; if only upstream.proxy can, see upstream.proxy.resolves")
		if err != nil {
			return nil, err
		}
		authorities = nil
		for _, to := range targets {
			authorities = append(authorities, to.String())
		}
	}
	login, err := d.proxyLogin(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, tunnelWait)
	defer cancel()
	var status int
	for _, authority := range authorities {
		// Only a fault of the proxy's own connection could differ for the next address.
		if conn, status, err = d.openTunnel(ctx, authority, login); err != nil || conn != nil {
			return conn, err
		} else if status < http.StatusInternalServerError {
			break
		}
	}
	return nil, proxyRefusal(status, host, port)
}

// proxyLogin returns the header line that carries the credentials, if there are any.
func (d *Dialer) proxyLogin(ctx context.Context) (line string, err error) {
	p := d.upstream.Proxy
	if p.Username == "" {
		return "", nil
	}
	password := p.Password
	if p.PasswordFrom.IsSet() {
		if password, err = p.PasswordFrom.Read(ctx); err != nil {
			d.warn("cannot read upstream.proxy.password", err)
			return "", mission.Refuse(mission.CredentialInvalid, "the gateway cannot read upstream.proxy.password").WithStatus(http.StatusServiceUnavailable)
		}
	}
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(p.Username+":"+password)) + "\r\n", nil
}

// openTunnel returns a tunnel, or the status with which the proxy declined, or an error.
func (d *Dialer) openTunnel(ctx context.Context, authority, login string) (tunnel net.Conn, status int, err error) {
	raw, err := d.connectToProxy(ctx)
	if err != nil {
		return nil, 0, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	if tunnel, err = d.secure(ctx, raw); err == nil {
		status, err = askForTunnel(ctx, tunnel, authority, login)
	}
	if !stop() {
		err = mission.Refuse(mission.ChannelFailure, "upstream.proxy opened no tunnel within %s", safetext.Duration(tunnelWait))
	}
	if err != nil || status >= http.StatusMultipleChoices {
		_ = raw.Close()
		return nil, status, err
	}
	return tunnel, status, nil
}

// connectToProxy needs no allow_private, since the operator named the proxy.
func (d *Dialer) connectToProxy(ctx context.Context) (net.Conn, error) {
	at := d.upstream.Proxy.Origin
	targets, err := d.resolve(ctx, at.Host, at.Port, true)
	if err != nil || len(targets) == 0 {
		return nil, mission.Refuse(mission.ChannelFailure, "the gateway cannot resolve the host of upstream.proxy")
	}
	if targets = slices.DeleteFunc(targets, func(to netip.AddrPort) bool { return to.Addr().IsUnspecified() || d.isOwn(to) }); len(targets) == 0 {
		return nil, mission.Refuse(mission.ChannelFailure, "upstream.proxy leads to the gateway itself; name the other proxy, or move listen.proxy off its port")
	}
	conn := d.connectToAny(ctx, shortList(targets))
	if conn == nil {
		return nil, mission.Refuse(mission.ChannelFailure, "the gateway cannot connect to upstream.proxy")
	}
	return conn, nil
}

func proxyTLS(p *Proxy) *tls.Config {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(p.Roots)
	return &tls.Config{ServerName: string(p.Origin.Host), RootCAs: roots, MinVersion: tls.VersionTLS12}
}

func (d *Dialer) secure(ctx context.Context, raw net.Conn) (net.Conn, error) {
	if d.upstream.Proxy.Origin.Scheme != "https" {
		return raw, nil
	}
	secured := tls.Client(raw, d.proxyTLS())
	if err := secured.HandshakeContext(ctx); err != nil {
		d.warn("the TLS handshake with upstream.proxy failed", err)
		return nil, mission.Refuse(mission.ChannelFailure, "upstream.proxy speaks no TLS, or its certificate cannot be verified; if it has a private CA, add that to upstream.ca_files")
	}
	return secured, nil
}

// askForTunnel returns the final status and nothing else of the answer, since a proxy's
// error page can quote the request, with its credentials.
func askForTunnel(ctx context.Context, conn net.Conn, authority, login string) (status int, err error) {
	// A revocation ends ctx at once, and closes conn only a moment later.
	if err = ctx.Err(); err == nil {
		_, err = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", authority, login)
	}
	heads := io.LimitReader(conn, maxProxyHeadBytes)
	for err == nil && status < http.StatusOK {
		status, err = readStatus(heads)
	}
	if err != nil {
		return 0, mission.Refuse(mission.ChannelFailure, "upstream.proxy broke off, or did not answer as an HTTP proxy")
	}
	return status, nil
}

// readStatus reads one head, a byte at a time: a server that speaks first may have its
// greeting right behind it.
func readStatus(from io.Reader) (int, error) {
	var head []byte
	for next := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")); {
		if _, err := io.ReadFull(from, next); err != nil {
			return 0, err
		}
		if head = append(head, next[0]); head[0] != 'H' {
			return 0, errors.New("not HTTP")
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), &http.Request{Method: http.MethodConnect})
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close() // it ends with the head
	return response.StatusCode, nil
}

func proxyRefusal(status int, host mission.Host, port uint16) *mission.Refusal {
	var remedy string
	switch {
	// tinyproxy answers a wrong password with 401.
	case status == http.StatusProxyAuthRequired, status == http.StatusUnauthorized:
		remedy = "; it wants other credentials, and the gateway has only Basic, from upstream.proxy's username and password"
	case status >= http.StatusInternalServerError:
	case port != 443:
		remedy = "; many proxies allow CONNECT to port 443 only, so have it allow this port, use https, or list the host under upstream.proxy.direct"
	default:
		remedy = "; have it allow the host, and if it accepts names only, see upstream.proxy.resolves"
	}
	return mission.Refuse(mission.ChannelFailure, "upstream.proxy answered %d to the CONNECT for %s:%d%s", status, host, port, remedy)
}

func (d *Dialer) warn(message string, cause error) {
	cmp.Or(d.Logger, zap.NewNop()).Warn(message, zap.String("cause", safetext.Message(cause.Error())))
}
