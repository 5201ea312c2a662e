// Package relay joins a sandbox that has no network to a gateway, through one byte stream. Serve is the side
// in the sandbox: it holds no secret and decides nothing. Link is the gateway's side, which takes the other for hostile.
//
// After a greeting, the stream is multiplexed. Each stream that the gateway opens starts with a request and
// its reply. Each that the relay opens starts with the number of the listener that accepted it.
package relay

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/netip"

	"github.com/xtaci/smux"
)

const (
	// greeting has the protocol's version.
	greeting   = "egress-pep relay 1\n"
	frameBytes = 1<<16 - 1
	// maxRequestBytes has room for any environment, and maxReplyBytes for any error.
	maxRequestBytes, maxReplyBytes = 4 << 20, 16 << 10
)

// A sandbox without privileges can add no address, but has all of 127.0.0.0/8.
var (
	// ProxyAddr is what the proxy variables name.
	ProxyAddr = netip.MustParseAddrPort("127.0.0.1:3128")
	// DNSAddr is where a resolver looks if resolv.conf names no server.
	DNSAddr = netip.MustParseAddrPort("127.0.0.1:53")
	// NamesAddr is what names resolve to.
	NamesAddr = netip.MustParseAddr("127.18.0.1")
	// HostRange has the addresses for the hosts of tcp:// grants.
	HostRange = netip.MustParsePrefix("127.18.64.0/18")
)

type requestKind string

const (
	// A listener lasts as long as the stream of its request. One for DNS also takes datagrams.
	listenRequest    requestKind = "listen"
	listenDNSRequest requestKind = "listen_dns"
	// These streams go on as a connection, or as the command's standard streams.
	dialRequest   requestKind = "dial"
	stdioRequest  requestKind = "stdio"
	stderrRequest requestKind = "stderr"
	// This one goes on with events for the command, and ends with a reply that has its status.
	startRequest requestKind = "start"
)

type request struct {
	Kind     requestKind    `json:"kind"`
	Addr     netip.AddrPort `json:"addr,omitzero"`
	Listener uint32         `json:"listener,omitempty"`
	Setup    Setup          `json:"setup,omitzero"`
}

// Setup is what a command gets from the gateway. It holds no secret.
type Setup struct {
	CACert []byte            `json:"ca_cert"`
	Env    map[string]string `json:"env"`
	// Size is set for a command that is to have a terminal.
	Size *Size `json:"size,omitempty"`
}

// Size is a terminal's.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

type reply struct {
	Error string `json:"error,omitempty"`
	// InUse says that the error is a port's being taken.
	InUse bool `json:"in_use,omitempty"`
	// HasCommand answers a start. Code and Signal are how the command ended.
	HasCommand bool  `json:"has_command,omitempty"`
	Code       uint8 `json:"code,omitempty"`
	Signal     uint8 `json:"signal,omitempty"`
}

type event struct {
	// Signal is a name, since the two sides may be of different systems.
	Signal string `json:"signal,omitempty"`
	Size   *Size  `json:"size,omitempty"`
}

// multiplexing takes the most that may be unread in one stream, and in all.
func multiplexing(streamBytes, totalBytes int) *smux.Config {
	config := smux.DefaultConfig()
	// The stream's carrier says when it has broken. A laptop's sleep must not end the command.
	config.Version, config.KeepAliveDisabled, config.MaxFrameSize = 2, true, frameBytes
	config.MaxStreamBuffer, config.MaxReceiveBuffer = streamBytes, totalBytes
	return config
}

type message interface{ request | reply | event }

func send[T message](to io.Writer, m T) error {
	encoded, err := json.Marshal(m)
	if err == nil {
		_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(encoded))), encoded...))
	}
	return err
}

func receive[T message](from io.Reader, maxBytes uint32) (m T, err error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return m, err
	} else if length > maxBytes {
		return m, errors.New("a message is too long")
	}
	encoded := make([]byte, length)
	if _, err := io.ReadFull(from, encoded); err != nil {
		return m, err
	}
	return m, json.Unmarshal(encoded, &m)
}

// duplex is a stream from two pipes.
type duplex struct {
	io.Reader
	io.WriteCloser
}
