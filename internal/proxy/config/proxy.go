package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// No error about the proxy repeats its URL, which may hold a password.

// readProxy takes a URL alone, or a mapping that has one.
func (c reader) readProxy(n yamlfile.Node) (err error) {
	p := &dnsguard.Proxy{Resolves: dnsguard.ResolvesExact}
	var address, username string
	if n.IsMapping() {
		err = n.Decode(yamlfile.Fields{
			"url":      yamlfile.Into(&address, yamlfile.Node.Text),
			"username": yamlfile.Into(&username, yamlfile.Node.Text),
			"password": yamlfile.Into(&p.PasswordFrom, c.readPassword),
			"direct": func(list yamlfile.Node) error {
				return list.Each(func(item yamlfile.Node) error { return readDirect(item, p) })
			},
			"resolves": yamlfile.Into(&p.Resolves, yamlfile.OneOf(dnsguard.ResolvesNone, dnsguard.ResolvesExact, dnsguard.ResolvesAll)),
		})
	} else if address, err = n.Text(); address == "" {
		return err
	}
	if err != nil {
		return err
	}
	if err := parseProxyURL(address, p); err != nil {
		return n.Wrap(err)
	}
	c.Upstream.Proxy = p
	if p.PasswordFrom.IsSet() {
		c.secrets = append(c.secrets, p.PasswordFrom)
	}
	// The config file is then a secret itself, unless it is a pipe.
	if info, err := os.Stat(c.Path); p.Password != "" && err == nil && info.Mode().IsRegular() {
		c.secrets = append(c.secrets, custody.Source{File: c.Path})
	}
	return n.Wrap(completeProxyLogin(p, username))
}

func parseProxyURL(text string, p *dnsguard.Proxy) error {
	parsed, err := url.Parse(text)
	if err == nil {
		p.Origin, err = mission.ParseOrigin(parsed.Scheme, parsed.Host)
	}
	if err != nil || (parsed.Path != "" && parsed.Path != "/") || strings.ContainsAny(text, "?#") {
		return errors.New("the proxy needs an http or https URL without a path; write it as http://proxy.example.com:3128, and percent-encode a password in it")
	}
	p.Username = parsed.User.Username()
	p.Password, _ = parsed.User.Password()
	return nil
}

func completeProxyLogin(p *dnsguard.Proxy, username string) error {
	if (username != "" && p.Username != "") || (p.Password != "" && p.PasswordFrom.IsSet()) {
		return errors.New("the user name or the password is given twice; take it out of the URL")
	}
	p.Username += username
	switch hasPassword := p.Password != "" || p.PasswordFrom.IsSet(); {
	case hasPassword != (p.Username != ""):
		return errors.New("a login needs both parts; set username, and password: {env: NAME} or {file: PATH}")
	case strings.Contains(p.Username, ":") || strings.ContainsFunc(p.Username+p.Password, unicode.IsControl):
		return errors.New("a Basic login can hold no control character, and its user name no colon; correct it")
	}
	return nil
}

// CheckProxyPassword fails if the password's file is missing, because an agent could then create it.
func (c *Config) CheckProxyPassword() error {
	if p := c.Upstream.Proxy; p != nil && p.PasswordFrom.File != "" {
		if _, err := os.Stat(p.PasswordFrom.File); err != nil {
			return fmt.Errorf("cannot find upstream.proxy.password: %w; create it before the agent starts", err)
		}
	}
	return nil
}

func readDirect(n yamlfile.Node, p *dnsguard.Proxy) error {
	text, err := n.Text()
	if err != nil {
		return err
	}
	if within, err := parseRange(text); err == nil {
		p.DirectRanges = append(p.DirectRanges, within)
		return nil
	}
	pattern, err := mission.ParseHostPattern(text)
	if err != nil || pattern.Any() {
		return n.Fail("not a host, a suffix or an address range", `write erp.example.com, "*.example.com" or 10.1.0.0/16, one to an entry`)
	}
	p.DirectHosts = append(p.DirectHosts, pattern)
	return nil
}
