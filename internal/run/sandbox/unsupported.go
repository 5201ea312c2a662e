//go:build !linux

package sandbox

import (
	"errors"
	"net"
	"net/netip"
	"time"
)

var errUnsupported = errors.New("this sandbox needs Linux; add --image IMAGE to run the command in a Docker or Podman container")

// Sandbox cannot be made on this system.
type Sandbox struct{}

// Init does nothing on this system.
func Init() {}

// Prepare fails on this system.
func Prepare(Options) (*Sandbox, error) { return nil, errUnsupported }

// CredentialPaths is empty on this system.
func CredentialPaths([]string) []string { return nil }

// Listen fails on this system.
func (*Sandbox) Listen(uint16) (net.Listener, error) { return nil, errUnsupported }

// ListenAt fails on this system.
func (*Sandbox) ListenAt(netip.AddrPort) (net.Listener, error) { return nil, errUnsupported }

// DialLoopback fails on this system.
func (*Sandbox) DialLoopback(uint16) (net.Conn, error) { return nil, errUnsupported }

// DialOwn fails on this system.
func (*Sandbox) DialOwn(string, uint16) (net.Conn, error) { return nil, errUnsupported }

// Overlay does nothing on this system.
func Overlay(string) bool { return false }

// Terminate does nothing on this system.
func (*Sandbox) Terminate(time.Duration) {}

// ListenPacket fails on this system.
func (*Sandbox) ListenPacket(uint16) (net.PacketConn, error) { return nil, errUnsupported }

// RemovedEnv is empty on this system.
func (*Sandbox) RemovedEnv() []string { return nil }

// Run fails on this system.
func (*Sandbox) Run() (Exit, error) { return Exit{}, errUnsupported }

// Kill does nothing on this system.
func (*Sandbox) Kill() {}

// Close does nothing on this system.
func (*Sandbox) Close() error { return nil }
