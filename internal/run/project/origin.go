package project

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// OriginURLs returns what the repository around dir fetches from and pushes to as its
// origin. A URL may hold a password. Outside a repository, or without git, there are none.
func OriginURLs(ctx context.Context, dir string) (urls []string) {
	p, err := newPrograms(Root(dir))
	if err != nil {
		return nil
	}
	defer os.RemoveAll(p.dir)
	lines, _ := p.ask(ctx, "git", "--git-dir", filepath.Join(p.repository, ".git"), "config", "--local", "--get-regexp", `^remote\.origin\.(push)?url$`)
	for line := range strings.Lines(lines) {
		_, url, _ := strings.Cut(strings.TrimSpace(line), " ")
		urls = append(urls, url)
	}
	return urls
}

// remoteURL has the host, as the first group for HTTPS and the second or third for
// ssh, whose port is not the web server's. The fourth is OWNER/NAME.
var remoteURL = lazy.Regexp(`^(?:https://(?:[^/@\s]*@)?([A-Za-z0-9.-]+(?::\d+)?)/` +
	`|ssh://(?:[^/@\s]*@)?([A-Za-z0-9.-]+)(?::\d+)?/` +
	`|(?:[\w.-]+@)?([A-Za-z0-9.-]+):)` +
	`([A-Za-z0-9][\w-]{0,99}/\.?[\w-][\w.-]{0,99}?)(?:\.git)?/?$`)

// otherForge matches a remote whose host's name says that it is not GitHub.
var otherForge = lazy.Regexp(`(?i)^(?:\w+://)?(?:[^/@\s]*@)?[a-z0-9.-]*(gitlab|bitbucket|codeberg|gitea|forgejo|gerrit|googlesource|visualstudio|dev\.azure|sr\.ht|git-codecommit)`)

// ErrOtherForge is for an origin that no profile covers.
var ErrOtherForge = errors.New("the origin is not on GitHub, and no profile covers other servers yet; grant its URLs by hand")

// Origin returns the origin remote of the repository that dir is in. repo is OWNER/NAME.
func Origin(ctx context.Context, dir string) (host, repo string, err error) {
	p, err := newPrograms(Root(dir))
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(p.dir)
	remote, err := p.ask(ctx, "git", "--git-dir", filepath.Join(p.repository, ".git"), "config", "--local", "--get", "remote.origin.url")
	if err != nil {
		return "", "", errors.New("git shows no origin remote")
	}
	parts := remoteURL().FindStringSubmatch(remote)
	if parts != nil {
		host = strings.ToLower(cmp.Or(parts[1], parts[2], parts[3]))
	}
	if host == "ssh.github.com" || host == "www.github.com" {
		host = "github.com"
	}
	_, noGitLabFile := os.Lstat(filepath.Join(p.repository, ".gitlab-ci.yml"))
	switch {
	case !strings.Contains(strings.ToLower(cmp.Or(host, remote)), "github") && (otherForge().MatchString(remote) || noGitLabFile == nil):
		return "", "", ErrOtherForge
	case !hostName().MatchString(before(host, ":")):
		return "", "", errors.New("the origin remote is not HOST/OWNER/NAME over HTTPS or ssh; if it has an ssh alias, give it the real host with `git remote set-url`")
	}
	return host, parts[4], nil
}
