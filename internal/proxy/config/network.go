package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

func parseListen(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not an address to listen on; write it as 127.0.0.1:3128, or \"\" for none", safetext.Quote(text))
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

func parseAdvertise(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	text = strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	origin, err := mission.ParseOrigin("http", text)
	if _, _, noPort := net.SplitHostPort(text); err != nil || noPort != nil {
		return "", errors.New("not a host and port; write the proxy as sandboxes see it, such as gateway:3128")
	}
	return fmt.Sprintf("%s:%d", origin.Host, origin.Port), nil
}

func parseAddr(text string) (netip.Addr, error) {
	if text == "" {
		return netip.Addr{}, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, fmt.Errorf("%s is not an IP address; write one such as 172.30.0.2", safetext.Quote(text))
	}
	return addr.Unmap(), nil
}

func addrWithPort(defaultPort uint16) func(string) (netip.AddrPort, error) {
	return func(text string) (netip.AddrPort, error) {
		if both, err := netip.ParseAddrPort(text); err == nil {
			return both, nil
		}
		addr, err := parseAddr(text)
		if !addr.IsValid() {
			return netip.AddrPort{}, err
		}
		return netip.AddrPortFrom(addr, defaultPort), nil
	}
}

func parseRange(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%s is not an address range; write one such as 10.1.0.0/16", safetext.Quote(text))
	}
	// Addresses are compared with IPv4 in its own form.
	if mapped := 128 - 32; prefix.Addr().Is4In6() && prefix.Bits() >= mapped {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mapped)
	}
	return prefix.Masked(), nil
}

func (c reader) readUpstream(n yamlfile.Node) error {
	const dnsPort = 53
	err := n.Decode(yamlfile.Fields{
		"ca_files":      func(list yamlfile.Node) error { return list.Each(c.readRoots) },
		"resolver":      yamlfile.Into(&c.Upstream.Resolver, yamlfile.Parsed(addrWithPort(dnsPort))),
		"resolve":       c.readPins,
		"allow_private": yamlfile.ListInto(&c.Upstream.AllowPrivate, yamlfile.Parsed(parseRange)),
		"proxy":         c.readProxy,
	})
	if c.Upstream.Proxy != nil {
		c.Upstream.Proxy.Roots = c.UpstreamRoots
	}
	return err
}

func (c reader) readRoots(n yamlfile.Node) error {
	path, err := yamlfile.Parsed(c.parsePath)(n)
	if err != nil {
		return err
	}
	roots, err := os.ReadFile(path)
	if err != nil {
		return n.Fail(err.Error(), "name a readable PEM file")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(roots) {
		return n.Fail(path+" holds no certificate", "name a PEM file")
	}
	c.UpstreamRoots = append(append(c.UpstreamRoots, roots...), '\n')
	c.rootFiles = append(c.rootFiles, path)
	return nil
}

func (c reader) readPins(n yamlfile.Node) error {
	entries, err := n.Entries()
	c.Upstream.Pins = map[mission.Host]netip.AddrPort{}
	for _, entry := range entries {
		host, err := mission.ParseHost(entry.Name)
		if err != nil {
			return entry.Value.Wrap(err)
		}
		pin, err := yamlfile.Parsed(addrWithPort(0))(entry.Value)
		if err != nil {
			return err
		}
		if _, repeated := c.Upstream.Pins[host]; repeated || !pin.IsValid() {
			return entry.Value.Fail("the host needs exactly one address", "write it once, as name: 10.1.2.3")
		}
		c.Upstream.Pins[host] = pin
	}
	return err
}
