package accept

import (
	"net"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// scripted returns each result in turn, where nil stands for a connection.
type scripted struct {
	net.Listener
	results []error
}

func (l *scripted) Addr() net.Addr { return &net.TCPAddr{} }

func (l *scripted) Accept() (net.Conn, error) {
	err := l.results[0]
	l.results = l.results[1:]
	return nil, err
}

func TestLoopOutlastsErrorsAndSlowConnections(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	served := make(chan struct{})
	listener := &scripted{results: []error{nil, syscall.EMFILE, syscall.ECONNABORTED, nil, &net.OpError{Err: net.ErrClosed}}}
	Loop(listener, zap.New(core), func(net.Conn) { served <- struct{}{} })
	if len(listener.results) != 0 || logs.Len() != 2 {
		t.Fatalf("%d results left, %d warnings", len(listener.results), logs.Len())
	}
	<-served
	<-served
}

func TestAddrPort(t *testing.T) {
	if got := AddrPort(&net.UDPAddr{IP: net.ParseIP("192.0.2.1"), Port: 53}).String(); got != "192.0.2.1:53" {
		t.Errorf("got %s", got)
	}
	if got := AddrPort(&net.UnixAddr{Name: "socket"}); got.IsValid() {
		t.Errorf("got %s", got)
	}
}
