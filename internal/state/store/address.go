package store

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Address is a checked PostgreSQL URL. Its password is kept apart, so that no
// library which is given the URL can quote it.
type Address struct {
	// place is the URL up to its parameters.
	place, parameters string
	password          string
}

var (
	pathParameters = []string{"passfile", "sslcert", "sslkey", "sslrootcert"}
	parameters     = slices.Concat(pathParameters, []string{
		"application_name", "channel_binding", "connect_timeout", "host", "options", "port", "require_auth",
		"search_path", "sslmode", "sslnegotiation", "sslsni", "target_session_attrs", "user",
	})

	errNotAddress = errors.New("not a PostgreSQL URL; write postgres://USER@HOST:5432/DATABASE")
	errUnescaped  = errors.New("the URL can be read in two ways; percent-encode any of @ / ? # % and spaces in its password and parameters")
)

// ParseAddress checks a URL. Its errors quote nothing of it.
func ParseAddress(text string) (a Address, err error) {
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return Address{}, errNotAddress
	}
	if _, err := url.PathUnescape(rest); err != nil || strings.ContainsFunc(rest, func(r rune) bool { return r <= ' ' || r == '#' }) {
		return Address{}, errUnescaped
	}
	a.place = scheme + "://"
	if account, server, found := strings.Cut(rest, "@"); found {
		// Read otherwise, a part of the password would be a host or a database, which errors name.
		if strings.ContainsAny(account, "/?") || strings.Contains(server, "@") {
			return Address{}, errUnescaped
		}
		user, password, _ := strings.Cut(account, ":")
		a.password, _ = url.PathUnescape(password) // ParseAddress has checked the escapes
		a.place, rest = a.place+user+"@", server
	}
	rest, a.parameters, _ = strings.Cut(rest, "?")
	a.place += rest
	// With these left to PGHOST and PGDATABASE, one config could mean two stores.
	hosts, database, _ := strings.Cut(rest, "/")
	if database == "" || (hosts == "" && a.Parameter("host") == "") {
		return Address{}, errNotAddress
	}
	// A password whose @ was left out reads as a port.
	if hosts != "" && !regexp.MustCompile(`^((\[[^\]]+\]|[^:,]+)(:\d+)?(,|$))+$`).MatchString(hosts) {
		return Address{}, errNotAddress
	}
	if err := a.checkParameters(); err != nil {
		return Address{}, err
	}
	return a, nil
}

func (a Address) checkParameters() error {
	for pair := range strings.SplitSeq(a.parameters, "&") {
		name, _, _ := strings.Cut(pair, "=")
		switch value := a.Parameter(name); {
		case pair == "":
		case name == "password":
			return errors.New("the password is among the URL's parameters; write it as USER:PASSWORD@, or use store.password")
		case !slices.Contains(parameters, name):
			return fmt.Errorf("the URL has an unknown parameter; use only %s", strings.Join(parameters, ", "))
		case slices.Contains(pathParameters, name) && !filepath.IsAbs(value) && pair != "sslrootcert=system":
			return fmt.Errorf("%s would depend on the working directory; write the whole path", name)
		case name == "target_session_attrs" && value != "read-write":
			return errors.New("the store is always the server that takes writes; remove target_session_attrs")
		}
	}
	return nil
}

// Parameter returns the value of one of the URL's parameters, or "".
func (a Address) Parameter(name string) (value string) {
	for pair := range strings.SplitSeq(a.parameters, "&") {
		if escaped, found := strings.CutPrefix(pair, name+"="); found {
			value, _ = url.PathUnescape(escaped) // ParseAddress has checked the escapes
		}
	}
	return value
}

// HasPassword reports a URL that had a password in it.
func (a Address) HasPassword() bool { return a.password != "" }

// String names the database, and holds no secret.
func (a Address) String() string { return a.place }
