package mission

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// The scheme of a grant for an opaque connection, and the method that stands for
// opening one. Its URL has an Origin and nothing else.
const (
	SchemeTCP = "tcp"
	MethodTCP = "TCP"
)

func parseTCPPattern(authority, target string) (p Pattern, err error) {
	if target != "" {
		return p, errors.New("a tcp:// URL has no path or query, since the gateway cannot see into the connection; end it after the port")
	}
	p.Scheme = SchemeTCP
	var name string
	if name, p.Port, err = splitHostPort(authority, 0); err != nil {
		return Pattern{}, err
	}
	if p.Port == 0 {
		return Pattern{}, errors.New("a tcp:// URL needs a port; write it as tcp://db.example.com:5432")
	}
	if strings.Contains(name, "*") {
		return Pattern{}, errors.New("a tcp:// URL names one exact host; remove the *, and grant each host on its own")
	}
	p.Host, err = parseGrantedHost(name)
	return p, err
}

var keysNotForTCP = map[string]string{
	"methods":    "it opens a connection, whatever is then said on it",
	"params":     "the gateway cannot see into the connection",
	"headers":    "the gateway cannot see into the connection",
	"capture":    "the gateway cannot see into the connection",
	"follow":     "a connection has no redirects",
	"credential": "the gateway cannot add to the connection, and the client must log in by itself",
}

// completeTCP checks the keys of a tcp grant, and makes it a write
// whose URL alone names its destination. n is the grant in its file.
func (g *Grant) completeTCP(n yamlfile.Node) error {
	if g.URL.Scheme != SchemeTCP {
		return nil
	}
	if g.Operation != nil {
		// An operation could call the connection a read.
		return n.Fail("a profile cannot make a tcp:// grant", "grant that URL in the Mission itself")
	}
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if why := keysNotForTCP[entry.Name]; why != "" {
			return entry.Value.Fail("does not apply to a tcp:// grant, since "+why, "remove the key")
		}
	}
	g.Methods, g.Params = []string{MethodTCP}, &Params{free: freeContent}
	return nil
}

// checkTCPOverlap refuses a port that is granted both ways: the opaque connection
// would carry what the other grant's rules refuse.
func (s *Spec) checkTCPOverlap() error {
	web := map[Origin]*Grant{}
	for _, grant := range s.Grants {
		if grant.URL.Scheme != SchemeTCP && grant.URL.Host.Exact() {
			web[Origin{Host: grant.URL.Host.host, Port: grant.URL.Port}] = grant
		}
	}
	for _, grant := range s.Grants {
		if other := web[Origin{Host: grant.URL.Host.host, Port: grant.URL.Port}]; other != nil && grant.URL.Scheme == SchemeTCP {
			return fmt.Errorf("%s (line %d) has the host and port of the grant %s (line %d), and would get round its rules; remove one of them",
				grant.URL, grant.Line, safetext.Quote(other.Name), other.Line)
		}
	}
	return nil
}

// Ports returns the ports on which grants cover the host: those of tcp grants,
// and those of http and https ones.
func (s *Spec) Ports(host Host) (tcp, web []uint16) {
	for found := range s.matchingHosts(host) {
		tcp, web = append(tcp, found.tcpPorts...), append(web, found.webPorts...)
	}
	slices.Sort(tcp)
	slices.Sort(web)
	return slices.Compact(tcp), slices.Compact(web)
}

func (g *Grant) describeTCP() []string {
	return []string{
		fmt.Sprintf("%s: connections to %s", g.Name, g.URL),
		"opening one is a write, and counts as one call",
		"the gateway does not see what is sent, or where that server passes it on",
	}
}
