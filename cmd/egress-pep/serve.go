package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/pep"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway for sandboxes that you attach yourself",
		Long: `Run the gateway until SIGINT or SIGTERM. Requests under way get limits.shutdown to
finish; a second signal cuts them. GET /readyz on the admin listener says when it is up.
SIGHUP reloads the config; one with a mistake leaves the old in force.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
			signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
			signal.Notify(hangups, syscall.SIGHUP)
			loaded, err := a.local.Config()
			if err != nil {
				return err
			}
			var current atomic.Pointer[config.Config]
			current.Store(loaded)
			ctx, admin := command.Context(), a.newAdminSide(current.Load)
			return a.local.WithGateway(ctx, pep.Options{OnVerdict: admin.hear}, func(gateway *pep.Gateway) error {
				if err := a.listen(ctx, gateway, admin); err != nil {
					return err
				}
				for {
					select {
					case <-hangups:
						admin.reloaded(a.reload(ctx, gateway, admin, &current))
					case <-stops:
						return a.shutDown(ctx, gateway, current.Load().Limits.Shutdown, stops)
					}
				}
			})
		},
	}
}

func (a *app) listen(ctx context.Context, gateway *pep.Gateway, admin *adminSide) error {
	b := binder{listen: a.local.Listen}
	listeners := b.bindAll(a.local.Loaded())
	if b.err == nil && listeners.Proxy != nil {
		b.err = gateway.Authority().Advertise(ctx, cmp.Or(a.local.Loaded().Advertise, reachable(listeners.Proxy.Addr().String())))
	}
	if b.err == nil {
		b.err = admin.attach(gateway, &listeners)
	}
	var declared []declaredMission
	if b.err == nil {
		declared, b.err = readDeclared(a.local.Loaded())
	}
	if b.err == nil {
		b.err = a.declare(ctx, gateway, a.local.Loaded(), declared)
	}
	if b.err != nil {
		for _, socket := range b.opened {
			_ = socket.Close()
		}
		return b.err
	}
	gateway.Serve(listeners)
	a.local.Logger.Info("listening", b.addresses...)
	return nil
}

func (a *app) shutDown(ctx context.Context, gateway *pep.Gateway, wait time.Duration, stops <-chan os.Signal) error {
	a.local.Logger.Info("shutting down")
	grace, cut := context.WithTimeout(ctx, wait)
	defer cut()
	go func() {
		<-stops
		cut()
	}()
	return gateway.Shutdown(grace)
}

// reachable turns an address that is listened on into one that can be dialled.
func reachable(address string) string {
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
