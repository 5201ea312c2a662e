package project

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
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
// ssh, whose port is not the web server's. The fourth is the repository's path.
var remoteURL = lazy.Regexp(`^(?:https://(?:[^/@\s]*@)?([A-Za-z0-9.-]+(?::\d+)?)/` +
	`|ssh://(?:[^/@\s]*@)?([A-Za-z0-9.-]+)(?::\d+)?/` +
	`|(?:[\w.-]+@)?([A-Za-z0-9.-]+):)` +
	`((?:\w[\w.-]{0,99}/)+\.?[\w-][\w.-]{0,99}?)(?:\.git)?/?$`)

var (
	// forgeName finds what a remote's host says of its kind.
	forgeName  = lazy.Regexp(`(?i)^(?:\w+://)?(?:[^/@\s]*@)?[a-z0-9.-]*?(github|gitlab|bitbucket|codeberg|gitea|forgejo|gerrit|googlesource|visualstudio|dev\.azure|sr\.ht|git-codecommit)`)
	githubRepo = lazy.Regexp(`^[A-Za-z0-9][\w-]*/[^/]+$`)
	// otherNames has those under which the public servers take ssh on port 443, or redirect.
	otherNames = map[string]string{"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com", "www.gitlab.com": "gitlab.com"}
)

// ErrOtherForge is for an origin that no profile covers.
var ErrOtherForge = errors.New("the origin is on neither GitHub nor GitLab, and no profile covers other servers; grant its URLs by hand")

// Remote is a repository on a server.
type Remote struct {
	// Profile is "github" or "gitlab". It is set beside an error too.
	Profile    string
	Host, Path string
}

func (r Remote) String() string { return r.Profile + " " + r.Host + "/" + r.Path }

// Origin returns the origin remote of the repository that dir is in. A server whose name
// says nothing is taken for GitHub, unless the repository has GitLab's CI file.
func Origin(ctx context.Context, dir string) (Remote, error) {
	origin := Remote{Profile: "github"}
	p, err := newPrograms(Root(dir))
	if err != nil {
		return origin, err
	}
	defer os.RemoveAll(p.dir)
	remote, err := p.ask(ctx, "git", "--git-dir", filepath.Join(p.repository, ".git"), "config", "--local", "--get", "remote.origin.url")
	if err != nil {
		return origin, errors.New("git shows no origin remote")
	}
	if name := forgeName().FindStringSubmatch(remote); name != nil {
		origin.Profile = strings.ToLower(name[1])
	} else if exists.Entry(filepath.Join(p.repository, ".gitlab-ci.yml")) {
		origin.Profile = "gitlab"
	}
	parts := append(remoteURL().FindStringSubmatch(remote), "", "", "", "", "")
	host := strings.ToLower(cmp.Or(parts[1], parts[2], parts[3]))
	switch {
	case origin.Profile != "github" && origin.Profile != "gitlab":
		return Remote{}, ErrOtherForge
	case !hostName().MatchString(before(host, ":")) || (origin.Profile == "github" && !githubRepo().MatchString(parts[4])):
		return origin, errors.New("the origin remote is not HOST/OWNER/NAME over HTTPS or ssh; if it has an ssh alias, give it the real host with `git remote set-url`")
	}
	origin.Host, origin.Path = cmp.Or(otherNames[host], host), parts[4]
	return origin, nil
}
