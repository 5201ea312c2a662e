// Package gitssh sends git's ssh remotes over HTTPS, where the gateway can judge them and
// add a credential. It does so by settings alone, and changes no repository.
package gitssh

import (
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
)

const sshPort = 22

// Settings covers each host on which a profile grants a repository's git endpoints.
// A host whose ssh port has a tcp grant is left to ssh.
func Settings(spec *mission.Spec) (settings []sandbox.GitSetting) {
	add := func(base, key, prefix string) {
		if setting := (sandbox.GitSetting{Key: "url." + base + "." + key, Value: prefix}); !slices.Contains(settings, setting) {
			settings = append(settings, setting)
		}
	}
	for _, grant := range spec.Grants {
		details := grant.Details()
		host, err := mission.ParseHost(grant.URL.Host.String())
		if err != nil || details.Repository == "" || details.BasicUser == "" || grant.URL.Scheme != "https" || GrantsTCP(spec, host, sshPort) {
			continue
		}
		base := mission.Origin{Scheme: "https", Host: host, Port: grant.URL.Port}.String() + "/"
		for _, login := range []string{"git@" + host.String(), host.String()} {
			for _, prefix := range []string{login + ":", login + ":/", "ssh://" + login + "/", "ssh://" + login + ":22/", "git+ssh://" + login + "/"} {
				add(base, "insteadOf", prefix)
			}
		}
		if host == "github.com" && !GrantsTCP(spec, "ssh.github.com", 443) {
			add(base, "insteadOf", "ssh://git@ssh.github.com:443/")
		}
		// Many users have git turn HTTPS into ssh. The longest prefix wins, so these outrank that.
		repository := base + details.Repository
		add(repository, "insteadOf", repository)
		add(repository, "pushInsteadOf", repository)
	}
	return settings
}

// Rewrites reports whether the settings for the Mission send an ssh remote over HTTPS.
func Rewrites(spec *mission.Spec, remote string) bool {
	return slices.ContainsFunc(Settings(spec), func(s sandbox.GitSetting) bool { return strings.HasPrefix(remote, s.Value) })
}

// Server returns the host and port of a remote, if git would reach it by ssh.
func Server(remote string) (server mission.Origin, isSSH bool) {
	scheme, rest, isURL := strings.Cut(remote, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if !isURL {
		// A colon before any slash makes it HOST:PATH, and not a local path.
		if authority, _, isSSH = strings.Cut(remote, ":"); !isSSH || strings.Contains(authority, "/") {
			return server, false
		}
	} else if scheme != "ssh" && scheme != "git+ssh" && scheme != "ssh+git" {
		return server, false
	}
	authority = authority[strings.LastIndex(authority, "@")+1:]
	server, err := mission.ParseOrigin("https", authority)
	if !strings.Contains(authority[strings.LastIndex(authority, "]")+1:], ":") {
		server.Port = sshPort
	}
	server.Scheme = mission.SchemeTCP
	return server, err == nil
}

// GrantsTCP reports whether the Mission lets ssh itself through.
func GrantsTCP(spec *mission.Spec, host mission.Host, port uint16) bool {
	ports, _ := spec.Ports(host)
	return slices.Contains(ports, port)
}
