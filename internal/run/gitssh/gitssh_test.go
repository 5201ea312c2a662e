package gitssh

import "testing"

var remotes = map[string]string{
	"git@github.com:acme/widgets.git":       "tcp://github.com:22",
	"GitHub.com:acme/widgets":               "tcp://github.com:22",
	"ssh://git@git.test:2222/acme/widgets":  "tcp://git.test:2222",
	"git+ssh://me:secret@[::1]/acme/a":      "tcp://[::1]:22",
	"https://git@github.com:443/acme/a.git": "",
	"../a:b":                                "",
	"/srv/git/a.git":                        "",
	"ssh://":                                "",
}

func TestServer(t *testing.T) {
	for remote, want := range remotes {
		if server, isSSH := Server(remote); isSSH != (want != "") || isSSH && server.String() != want {
			t.Errorf("%s: got %s, %v; want %q", remote, server, isSSH, want)
		}
	}
}

func FuzzServer(f *testing.F) {
	for remote := range remotes {
		f.Add(remote)
	}
	f.Fuzz(func(t *testing.T, remote string) {
		if server, isSSH := Server(remote); isSSH && (server.Host == "" || server.Port == 0) {
			t.Errorf("%q has the server %s", remote, server)
		}
	})
}
