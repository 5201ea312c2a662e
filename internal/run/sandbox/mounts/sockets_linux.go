package mounts

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// hostSocketPaths returns the directories where the host's services listen, and
// every other socket file that can be found.
//
// Package guard refuses a connection to any host socket. These masks are for
// datagrams, which need no connection, and they let programs such as tmux start
// a server of their own inside.
func hostSocketPaths(env map[string]string) []string {
	runtimeDir := cmp.Or(env["XDG_RUNTIME_DIR"], fmt.Sprintf("/run/user/%d", os.Geteuid()))
	paths := []string{
		"/run/dbus", "/run/systemd", "/run/nscd", "/var/run/nscd", "/run/avahi-daemon",
		"/run/docker", "/run/containerd", "/run/podman", "/run/libvirt",
		"/tmp/.X11-unix", "/tmp/.ICE-unix", fmt.Sprintf("/tmp/tmux-%d", os.Geteuid()),
	}
	// Not the whole directory: version managers keep part of PATH there.
	for _, name := range []string{"systemd", "gnupg", "keyring", "podman", "pulse"} {
		paths = append(paths, filepath.Join(runtimeDir, name))
	}
	paths = slices.Concat(paths, socketsAt("/run"), socketsAt(runtimeDir), boundSockets())

	var targets []string
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// boundSockets returns the files of the sockets in this network namespace.
func boundSockets() []string {
	table, _ := os.ReadFile("/proc/net/unix") // without it, the known directories remain
	var paths []string
	for line := range strings.Lines(string(table)) {
		// The name is the last column, and may contain spaces.
		if start := strings.IndexAny(line, "/@"); start > 0 && line[start-1:start+1] == " /" {
			paths = append(paths, strings.TrimSuffix(line[start:], "\n"))
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return !isSocket(path) })
}

// socketsAt returns path if it is a socket, or else the sockets directly in it.
func socketsAt(path string) []string {
	if isSocket(path) {
		return []string{path}
	}
	entries, _ := os.ReadDir(path) // what cannot be listed has none to offer
	var sockets []string
	for _, entry := range entries {
		if entry.Type() == fs.ModeSocket {
			sockets = append(sockets, filepath.Join(path, entry.Name()))
		}
	}
	return sockets
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}
