package doctor

import (
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/gitssh"
	"github.com/egress-pep/egress-pep/mission"
)

// Origin says how git inside run would reach each of the origin's URLs that use ssh.
// spec is nil if no Mission was named.
func Origin(urls []string, spec *mission.Spec) (findings []Finding) {
	for _, url := range urls {
		server, isSSH := gitssh.Server(url)
		if !isSSH {
			continue
		}
		// The URL itself may hold a password.
		f := Finding{Check: "origin", Status: Warning, Detail: "the origin uses ssh to " + safetext.Short(server.Host.String())}
		switch {
		case spec == nil:
			f.Status, f.Remedy = Skipped, "name the Mission with --mission"
			f.Detail += ", which works under run only with a github entry or a tcp:// grant for that host"
		case gitssh.Rewrites(spec, url):
			f.Status = OK
			f.Detail += "; under run, git uses HTTPS instead, and the repository is not changed"
		case gitssh.GrantsTCP(spec, server.Host, server.Port):
			f.Detail += ", and the Mission grants that port, so the gateway will not see what is pushed, and ssh needs a key inside"
			f.Remedy = `pass --show "$SSH_AUTH_SOCK" and --show ~/.ssh/known_hosts to run, or use a github entry in place of the tcp:// grant`
		default:
			f.Detail += ", which this Mission does not lead to, so git fetch and git push will fail under run"
			f.Remedy = fmt.Sprintf("add a github entry with clone and write the origin as git@HOST:OWNER/NAME or with https://, or grant tcp://%s:%d",
				server.Host, server.Port)
		}
		if len(findings) == 0 || findings[len(findings)-1] != f {
			findings = append(findings, f)
		}
	}
	return findings
}
