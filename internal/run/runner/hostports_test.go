package runner

import (
	"net"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
)

func TestWhichPortsMayLeadToTheHost(t *testing.T) {
	stateDir := t.TempDir()
	console, err := ownport.Listen(stateDir, "127.0.0.1:0")
	must(t, err)
	defer console.Close()
	origin := func(scheme string, port int) mission.Origin {
		return mission.Origin{Scheme: scheme, Host: "localhost", Port: uint16(port)}
	}
	// The kernel picks no port below 1024, so none of these is the console's.
	granted := []mission.Origin{origin("tcp", 900), origin("http", 900), origin("http", 901), origin("https", 901), origin("tcp", 902)}
	for asked, want := range map[mission.Origin]string{
		origin("http", 901):                               "",
		origin("tcp", 902):                                "",
		origin("http", 900):                               "get round the rules",
		origin("tcp", 900):                                "get round the rules",
		origin("tcp", 903):                                "--publish needs",
		origin("tcp", sandbox.ProxyPort):                  "proxy and DNS",
		origin("tcp", dnsPort):                            "proxy and DNS",
		origin("tcp", console.Addr().(*net.TCPAddr).Port): "a console",
	} {
		err := checkHostPort(asked, granted, publications{{hostPort: 902, port: 903}}, stateDir)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", asked, err, want)
		}
	}
}
