package sandbox

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/egress-pep/egress-pep/internal/sandbox/mounts"
)

var hostsDatabase = regexp.MustCompile(`(?m)^[ \t]*hosts[ \t]*:.*\n?`)

// systemFiles returns the files that make name lookups go to the gateway, and
// that make clients which ignore CA variables trust it.
func systemFiles(bundle []byte) []mounts.File {
	hosts := "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
	if name, err := os.Hostname(); err == nil && name != "localhost" {
		hosts += "127.0.0.1 " + name + "\n"
	}
	files := []mounts.File{
		{Path: "/etc/resolv.conf", Content: []byte("nameserver " + GatewayAddr.String() + "\n")},
		{Path: "/etc/hosts", Content: []byte(hosts)},
	}
	// Without this file, every C library already asks files and DNS.
	if databases, err := os.ReadFile("/etc/nsswitch.conf"); err == nil {
		content := append([]byte("hosts: files dns\n"), hostsDatabase.ReplaceAll(databases, nil)...)
		files = append(files, mounts.File{Path: "/etc/nsswitch.conf", Content: content})
	}
	for _, path := range systemBundles {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			files = append(files, mounts.File{Path: target, Content: bundle})
		}
	}
	return files
}
