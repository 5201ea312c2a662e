// Package socks reads and writes the server's side of a SOCKS5 handshake (RFC 1928
// and RFC 1929). It never reads past a message, so what a client sends early stays
// on the connection. No message is longer than 513 bytes.
package socks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
)

// The first byte of a connection tells these from HTTP.
const (
	Version4 = 4
	Version5 = 5

	loginVersion = 1
)

// Method is a way to authenticate.
type Method byte

// The methods that are spoken, and the answer that refuses all.
const (
	Anonymous Method = 0
	Password  Method = 2
	NoMethod  Method = 0xff
)

// Command is what a request asks for.
type Command byte

// The commands of RFC 1928.
const (
	Connect      Command = 1
	Bind         Command = 2
	UDPAssociate Command = 3
)

func (c Command) String() string {
	switch c {
	case Connect:
		return "CONNECT"
	case Bind:
		return "BIND"
	case UDPAssociate:
		return "UDP_ASSOCIATE"
	}
	return "SOCKS"
}

// Status is the answer to a request.
type Status byte

// The statuses of RFC 1928, section 6, that the gateway has a use for.
const (
	Succeeded          Status = 0
	GeneralFailure     Status = 1
	NotAllowed         Status = 2
	HostUnreachable    Status = 4
	UnsupportedCommand Status = 7
	UnsupportedAddress Status = 8
)

const (
	typeIPv4   = 1
	typeDomain = 3
	typeIPv6   = 4
)

// Any other error from this package is the connection's own.
var (
	ErrMalformed   = errors.New("the handshake is not SOCKS5 as in RFC 1928 and RFC 1929")
	ErrAddressType = errors.New("the SOCKS5 target is neither a name nor an IPv4 or IPv6 address")
)

// reader keeps the first error, and yields zeros after it.
type reader struct {
	from io.Reader
	err  error
}

func (r *reader) take(n int) []byte {
	field := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.from, field)
	}
	return field
}

func (r *reader) counted() []byte { return r.take(int(r.take(1)[0])) }

func (r *reader) expect(want byte) {
	if got := r.take(1)[0]; r.err == nil && got != want {
		r.err = ErrMalformed
	}
}

// ReadGreeting returns the method to use. A password comes first: a client that has
// one offers both, and its source address may stand for another Mission.
func ReadGreeting(from io.Reader) (Method, error) {
	r := reader{from: from}
	r.expect(Version5)
	offered := r.counted()
	for _, method := range []Method{Password, Anonymous} {
		if r.err == nil && slices.Contains(offered, byte(method)) {
			return method, nil
		}
	}
	return NoMethod, r.err
}

// ReadPassword drops the user name.
func ReadPassword(from io.Reader) (string, error) {
	r := reader{from: from}
	r.expect(loginVersion)
	r.counted()
	if password := r.counted(); r.err == nil {
		return string(password), nil
	}
	return "", r.err
}

// Request is a client's command.
type Request struct {
	Command Command
	// Host is spelled as in a URL, with an IPv6 address in brackets. It is not checked.
	Host string
	Port uint16
}

// ReadRequest reads what follows the authentication.
func ReadRequest(from io.Reader) (request Request, err error) {
	r := reader{from: from}
	r.expect(Version5)
	request.Command = Command(r.take(1)[0])
	r.expect(0)
	switch kind := r.take(1)[0]; {
	case r.err != nil:
	case kind == typeIPv4:
		request.Host = netip.AddrFrom4([4]byte(r.take(4))).String()
	case kind == typeIPv6:
		request.Host = netip.AddrFrom16([16]byte(r.take(16))).String()
	case kind == typeDomain:
		request.Host = string(r.counted())
	default:
		return request, ErrAddressType
	}
	// Some clients send an address as a name.
	if addr, err := netip.ParseAddr(request.Host); err == nil && addr.Is6() {
		request.Host = fmt.Sprintf("[%s]", request.Host)
	}
	request.Port = binary.BigEndian.Uint16(r.take(2))
	return request, r.err
}

// Choice is the answer to a greeting.
func Choice(method Method) []byte { return []byte{Version5, byte(method)} }

// LoginReply is the answer to a password.
func LoginReply(accepted bool) []byte {
	if accepted {
		return []byte{loginVersion, 0}
	}
	return []byte{loginVersion, 1}
}

// Reply is the answer to a request. Its bound address is 0.0.0.0:0, which tells an
// agent nothing of the network outside.
func Reply(status Status) []byte {
	return []byte{Version5, byte(status), 0, typeIPv4, 0, 0, 0, 0, 0, 0}
}

// Version4Refusal is "request rejected" in the words of SOCKS4.
func Version4Refusal() []byte { return []byte{0, 91, 0, 0, 0, 0, 0, 0} }
