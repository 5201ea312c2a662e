package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

type scopeStatement struct {
	AllowFrom *[]string `json:"allow_from"`
	Proxy     *struct {
		URL, Resolves string
		Login         bool
		Direct        []string
	} `json:"upstream_proxy"`
	Point     *struct{ URL string } `json:"decision_point"`
	Store     struct{ Kind, Location string }
	Platforms []struct{ Name, Guide string }
}

func TestScopeOfTheDefaults(t *testing.T) {
	w := newWorld(t)
	contains(t, w.cli("scope"), "SOCKS5", "may connect from any address", "No upstream proxy", "No outside decision point", "E2B", "not tried live", "internet access is turned on")
	s := decode[scopeStatement](t, w.cli("scope", "--json"))
	equal(t, "what is not set is null", s.AllowFrom == nil && s.Proxy == nil && s.Point == nil, true)
	equal(t, "the store", fmt.Sprint(s.Store), "{sqlite "+w.stateDir+"}")
	equal(t, "platforms", len(s.Platforms), 4)
	for _, platform := range s.Platforms {
		_, err := os.Stat("../" + platform.Guide)
		must(t, err)
	}
}

func TestScopeReportsTheNetworkWithoutItsPasswords(t *testing.T) {
	w := newWorld(t)
	w.configure("listen", "{allow_from: [192.0.2.0/24], admin: ''}")
	w.configure("upstream", "{proxy: {url: 'http://svc:hunter2@proxy.test:3128', direct: ['*.corp.test', 10.1.0.0/16], resolves: all}}")
	w.configure("decision_point", "{url: 'https://api.test', credential: chat}")
	text, asJSON := w.cli("scope"), w.cli("scope", "--json")
	contains(t, text, "only from 192.0.2.0/24", "any private address that the proxy allows", "https://api.test/access/v1/evaluation", "The admin listener is off")
	s := decode[scopeStatement](t, asJSON)
	equal(t, "statement", fmt.Sprint(*s.AllowFrom, *s.Proxy), "[192.0.2.0/24] {http://proxy.test:3128 all true [*.corp.test 10.1.0.0/16]}")
	equal(t, "the password shows", strings.Contains(text+asJSON, "hunter2"), false)

	w.configure("listen", "{allow_from: []}")
	contains(t, w.cli("scope"), "from no address")
	equal(t, "an empty list", len(*decode[scopeStatement](t, w.cli("scope", "--json")).AllowFrom), 0)
}
