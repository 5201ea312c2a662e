package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// Reachable turns an address that is listened on into one that can be dialled.
func Reachable(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

// binder opens the config's listeners, and keeps the first error.
type binder struct {
	listen    func(address string) (net.Listener, error)
	opened    []io.Closer
	addresses []zap.Field
	err       error
}

func (b *binder) bindAll(c *config.Config) pep.Listeners {
	l := pep.Listeners{Advertise: c.Advertise, DNSAnswer: c.DNSAnswer}
	l.Proxy, l.Admin = b.tcp("proxy", c.Listen.Proxy), b.tcp("admin", c.Listen.Admin)
	for _, listener := range []net.Listener{b.tcp("http", c.Listen.HTTP), b.tcp("https", c.Listen.HTTPS)} {
		if listener != nil {
			l.Transparent = append(l.Transparent, listener)
		}
	}
	l.DNSOverTCP, l.DNSOverUDP = b.dns(c.Listen.DNS)
	return l
}

// maxPortTries bounds the search for a port that is free for both TCP and UDP.
const maxPortTries = 32

// dns opens one port for both protocols. With port 0 the kernel picks a port that is free for
// TCP alone, so another is tried if UDP has that one in use.
func (b *binder) dns(address string) (net.Listener, *net.UDPConn) {
	if address == "" || b.err != nil {
		return nil, nil
	}
	host, asked, _ := net.SplitHostPort(address)
	for try := 1; ; try++ {
		listener, err := b.listen(address)
		if !b.keep("dns", listener, err) {
			return nil, nil
		}
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		socket, err := net.ListenPacket("udp", net.JoinHostPort(host, port))
		if asked == "0" && errors.Is(err, syscall.EADDRINUSE) && try < maxPortTries {
			_ = listener.Close()
			continue
		}
		if !b.keep("dns", socket, err) {
			return nil, nil
		}
		b.addresses = append(b.addresses, zap.Stringer("dns", listener.Addr()))
		return listener, socket.(*net.UDPConn)
	}
}

func (b *binder) tcp(key, address string) net.Listener {
	if address == "" || b.err != nil {
		return nil
	}
	listener, err := b.listen(address)
	if !b.keep(key, listener, err) {
		return nil
	}
	b.addresses = append(b.addresses, zap.Stringer(key, listener.Addr()))
	return listener
}

func (b *binder) keep(key string, socket io.Closer, err error) bool {
	switch {
	case errors.Is(err, syscall.EACCES):
		b.err = fmt.Errorf("listen.%s: %w; use a port above 1023, or grant CAP_NET_BIND_SERVICE", key, err)
	case err != nil:
		b.err = fmt.Errorf("listen.%s: %w; stop what uses the address, or set another in the config", key, err)
	default:
		b.opened = append(b.opened, socket)
	}
	return err == nil
}

// ProxyAddress is where sandboxes find the proxy: the address in the config, or else that of
// the last gateway that served this store.
func ProxyAddress(ctx context.Context, loaded *config.Config, authority *permits.Authority) (string, error) {
	listen := loaded.Listen.Proxy
	if loaded.Advertise != "" || (loaded.Path != "" && listen != "" && !strings.HasSuffix(listen, ":0")) {
		return cmp.Or(loaded.Advertise, Reachable(listen)), nil
	}
	advertised, err := authority.Advertised(ctx)
	return cmp.Or(advertised, Reachable(listen), "127.0.0.1:3128"), err
}
