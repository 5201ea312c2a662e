package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// remoteURL has the host, as the first group for HTTPS and the second or third for
// ssh, whose port is not the web server's. The fourth is OWNER/NAME.
var remoteURL = lazy.Regexp(`^(?:https://(?:[^/@\s]*@)?([A-Za-z0-9.-]+(?::\d+)?)/` +
	`|ssh://(?:[^/@\s]*@)?([A-Za-z0-9.-]+)(?::\d+)?/` +
	`|(?:[\w.-]+@)?([A-Za-z0-9.-]+):)` +
	`([A-Za-z0-9][\w-]{0,99}/\.?[\w-][\w.-]{0,99}?)(?:\.git)?/?$`)

// otherForge matches a remote whose host's name says that it is not GitHub.
var otherForge = lazy.Regexp(`(?i)^(?:\w+://)?(?:[^/@\s]*@)?[a-z0-9.-]*(gitlab|bitbucket|codeberg|gitea|forgejo|gerrit|googlesource|visualstudio|dev\.azure|sr\.ht|git-codecommit)`)

var errOtherForge = errors.New("the origin is not on GitHub, and no profile covers other servers yet; grant its URLs by hand")

// Origin returns the origin remote of the repository that dir is in, as HOST/OWNER/NAME.
func Origin(ctx context.Context, dir string) (string, error) {
	p, err := newPrograms(ProjectRoot(dir))
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(p.dir) }()
	host, repo, err := readOrigin(ctx, p)
	return host + "/" + repo, err
}

func readOrigin(ctx context.Context, p *programs) (host, repo string, err error) {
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
		return "", "", errOtherForge
	case !hostName().MatchString(before(host, ":")):
		return "", "", errors.New("the origin remote is not HOST/OWNER/NAME over HTTPS or ssh; if it has an ssh alias, give it the real host with `git remote set-url`")
	}
	return host, parts[4], nil
}

// githubEntries returns the one entry, or why there is none. It takes what readOrigin gave.
func githubEntries(options Options, host, repo string, err error) ([]entry, error) {
	out := entry{
		profile: "github",
		allow: "[clone, read_issues, read_prs, read_ci, push, {create_pr: {max_calls: 1}}, {edit_pr: {max_calls: 20}}, " +
			"{comment: {max_calls: 10}}, {reply_to_review: {max_calls: 50}}]",
	}
	hasToken := options.CheckGitHubToken != nil
	if err == nil && hasToken {
		err = options.CheckGitHubToken(host)
	}
	switch {
	case err != nil && (hasToken || errors.Is(err, errOtherForge)):
		return nil, err
	case err != nil:
		repo = "OWNER/NAME"
		out.lacks("fill in repo, since " + err.Error())
	}
	out.with = []input{{"repo", scalar(repo)}, {"branch", scalar(options.BranchName())}}
	if options.Issue != 0 {
		out.with = append(out.with, input{"issue", fmt.Sprint(options.Issue)})
	}
	if err == nil && host != "github.com" {
		out.with = append(out.with, input{"host", scalar(host)})
		if out.withoutCredential = !hasToken; out.withoutCredential {
			out.comments = append(out.comments, "The host is the repository's origin. If it is your GitHub server, define a credential for it in the config, and name it below.")
		}
	}
	return []entry{out}, nil
}

// BranchName returns the branch that the agent may push.
func (o Options) BranchName() string {
	if o.Issue != 0 {
		return cmp.Or(o.Branch, fmt.Sprintf("agent/fix-%d", o.Issue))
	}
	return cmp.Or(o.Branch, "agent/work")
}
