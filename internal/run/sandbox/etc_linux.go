package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

var hostsDatabase = lazy.Regexp(`(?m)^[ \t]*hosts[ \t]*:.*\n?`)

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
		content := append([]byte("hosts: files dns\n"), hostsDatabase().ReplaceAll(databases, nil)...)
		files = append(files, mounts.File{Path: "/etc/nsswitch.conf", Content: content})
	}
	for _, path := range clientenv.SystemBundles() {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			files = append(files, mounts.File{Path: target, Content: bundle})
		}
	}
	return append(files, sshIncludes("/etc/ssh/ssh_config.d/*.conf", "/etc/crypto-policies/back-ends/openssh.config")...)
}

// sshIncludes returns copies of root's files, which then belong to the user. Inside,
// root appears as nobody, and ssh exits if a file that its config includes is nobody's.
func sshIncludes(patterns ...string) (files []mounts.File) {
	const maxBytes, writableByOthers = 1 << 20, 0o022
	if os.Getuid() == 0 {
		return nil
	}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range paths {
			var stat unix.Stat_t
			target, err := filepath.EvalSymlinks(path)
			// What ssh would refuse outside stays refused.
			if err != nil || unix.Stat(target, &stat) != nil || stat.Uid != 0 || stat.Mode&(unix.S_IFMT|writableByOthers) != unix.S_IFREG || stat.Size > maxBytes {
				continue
			}
			if content, err := os.ReadFile(target); err == nil {
				files = append(files, mounts.File{Path: target, Content: content})
			}
		}
	}
	return files
}
