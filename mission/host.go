package mission

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Host is a host name or address in its one canonical spelling: lower case,
// punycode, no final dot and no brackets.
type Host string

// InternalHost is where an agent reaches the gateway itself.
const InternalHost Host = "mission.internal"

const (
	maxHostBytes  = 253
	maxLabelBytes = 63
)

var (
	// Underscores and inner hyphens occur in real names that strict IDNA refuses.
	toASCII = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	// Some resolvers read a name that ends in a number as an IPv4 address.
	numericLabel = lazy.Regexp(`^([0-9]+|0x[0-9a-f]*)$`)
)

// ParseHost accepts a name, a dotted IPv4 address or a bracketed IPv6 address.
func ParseHost(text string) (Host, error) {
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		inner, closed := strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		if !closed || err != nil || !addr.Is6() || addr.Zone() != "" {
			return "", badHost(text)
		}
		return Host(addr.Unmap().String()), nil
	}
	// IDNA would turn an invalid byte into a name.
	if len(text) > 4*maxHostBytes || !utf8.ValidString(text) {
		return "", badHost(text)
	}
	name, err := toASCII.ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > maxHostBytes {
		return "", badHost(text)
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > maxLabelBytes || strings.ContainsFunc(last, notInLabel) {
			return "", badHost(text)
		}
	}
	if last[0] <= '9' && numericLabel().MatchString(last) {
		if _, err := netip.ParseAddr(name); err != nil {
			return "", badHost(text)
		}
	}
	return Host(name), nil
}

func notInLabel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

func badHost(text string) error {
	return fmt.Errorf("%s is not a host; write a name such as api.example.com, or a plain IP address", safetext.Quote(text))
}

// Addr returns the host as an address, if it is one.
func (h Host) Addr() (netip.Addr, bool) {
	if h == "" || (h[len(h)-1] > '9' && !strings.Contains(string(h), ":")) {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(string(h))
	return addr, err == nil
}

// String returns the host as a URL writes it.
func (h Host) String() string {
	if strings.Contains(string(h), ":") {
		return "[" + string(h) + "]"
	}
	return string(h)
}

// below reports whether h is one or more whole labels under parent.
func (h Host) below(parent Host) bool {
	labels, ok := strings.CutSuffix(string(h), string(parent))
	return ok && strings.HasSuffix(labels, ".")
}

// HostPattern is one host, the hosts under a suffix, or every host. The zero
// value matches none.
type HostPattern struct {
	host     Host
	wildcard bool
}

// ParseHostPattern accepts "name", "*.suffix" and "*".
func ParseHostPattern(text string) (HostPattern, error) {
	if text == "*" {
		return HostPattern{wildcard: true}, nil
	}
	name, wildcard := strings.CutPrefix(text, "*.")
	if strings.Contains(name, "*") {
		return HostPattern{}, errors.New("* stands for whole labels at the start of a host; write *.example.com, or * alone")
	}
	host, err := ParseHost(name)
	if err != nil {
		return HostPattern{}, err
	}
	if _, isAddr := host.Addr(); isAddr && wildcard {
		return HostPattern{}, errors.New("an address has no subdomains; remove the *")
	}
	return HostPattern{host, wildcard}, nil
}

// Exact reports a pattern that names a single host.
func (p HostPattern) Exact() bool { return !p.wildcard }

// Any reports the pattern "*".
func (p HostPattern) Any() bool { return p.wildcard && p.host == "" }

// Matches reports whether host is among the pattern's.
func (p HostPattern) Matches(host Host) bool {
	if p.wildcard {
		return p.Any() || host.below(p.host)
	}
	return host == p.host && host != ""
}

// Within reports whether every host of p is one of outer's.
func (p HostPattern) Within(outer HostPattern) bool {
	if p == outer || outer.Any() {
		return true
	}
	return (p.Exact() || outer.wildcard) && outer.Matches(p.host)
}

func (p HostPattern) String() string {
	switch {
	case p.Any():
		return "*"
	case p.wildcard:
		return "*." + p.host.String()
	}
	return p.host.String()
}

// Origin is a scheme, a host and a port.
type Origin struct {
	Scheme string
	Host   Host
	Port   uint16
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// ParseOrigin reads "host" or "host:port" under the scheme http or https.
func ParseOrigin(scheme, authority string) (Origin, error) {
	name, port, err := splitAuthority(scheme, authority)
	if err != nil {
		return Origin{}, err
	}
	host, err := ParseHost(name)
	return Origin{scheme, host, port}, err
}

func splitAuthority(scheme, authority string) (host string, port uint16, err error) {
	port, known := defaultPorts[scheme]
	if !known {
		return "", 0, fmt.Errorf("the scheme %s is not supported; use https or http", safetext.Quote(scheme))
	}
	return splitHostPort(authority, port)
}

func splitHostPort(authority string, defaultPort uint16) (host string, port uint16, err error) {
	if strings.Contains(authority, "@") {
		return "", 0, errors.New("the URL holds a user name or password; remove it, and keep credentials in the gateway's config")
	}
	colon := strings.LastIndexByte(authority, ':')
	if colon <= strings.LastIndexByte(authority, ']') {
		return authority, defaultPort, nil
	}
	number, err := strconv.ParseUint(authority[colon+1:], 10, 16)
	if err != nil || number == 0 {
		return "", 0, fmt.Errorf("%s is not a port; write a number from 1 to 65535", safetext.Quote(authority[colon+1:]))
	}
	return authority[:colon], uint16(number), nil
}

// Authority returns the host, with the port unless it is the scheme's own.
func (o Origin) Authority() string { return o.Host.String() + portSuffix(o.Scheme, o.Port) }

func (o Origin) String() string { return o.Scheme + "://" + o.Authority() }

func portSuffix(scheme string, port uint16) string {
	if port == defaultPorts[scheme] {
		return ""
	}
	return ":" + strconv.Itoa(int(port))
}
