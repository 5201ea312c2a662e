package console

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
)

// checkOrigin refuses what a page of another site could make a browser send. Such a page
// has no token, so this is the second line of defence.
func (o *Options) checkOrigin(r *http.Request) *admin.Problem {
	if name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")); !o.answersTo(name) {
		return admin.NewProblem(http.StatusMisdirectedRequest, "foreign_host",
			"this listener does not go by the name %s; use its address, or add the name to admin.hosts", safetext.Quote(name))
	}
	if isCrossSite(r) && !opensConsole(r) {
		return admin.NewProblem(http.StatusForbidden, "cross_site", "a page of another origin made this request; call the API from a program, or from the console")
	}
	return nil
}

// answersTo takes any address: only a name can be rebound to this machine by its owner.
func (o *Options) answersTo(name string) bool {
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || name == "localhost" || (o.IsOwnName != nil && o.IsOwnName(name))
}

// isCrossSite counts another port of the same host too, since an agent may serve that.
// Unlike http.CrossOriginProtection, it covers reads.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "https://"+r.Host && origin != "http://"+r.Host
}

// opensConsole reports a link that a person follows, such as one in a chat message. The
// page that it leads to holds no data, and acts on nothing by itself.
func opensConsole(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" &&
		(r.URL.Path == "/" || r.URL.Path == Path || r.URL.Path+"/" == Path)
}
