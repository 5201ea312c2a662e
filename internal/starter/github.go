package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/lazy"
)

// remoteURL has the host, as the first group for HTTPS and the second or third for
// ssh, whose port is not the web server's. The fourth is OWNER/NAME.
var remoteURL = lazy.Regexp(`^(?:https://(?:[^/@\s]*@)?([A-Za-z0-9.-]+(?::\d+)?)/` +
	`|ssh://(?:[^/@\s]*@)?([A-Za-z0-9.-]+)(?::\d+)?/` +
	`|(?:[\w.-]+@)?([A-Za-z0-9.-]+):)` +
	`([A-Za-z0-9][\w-]{0,99}/\.?[\w-][\w.-]{0,99}?)(?:\.git)?/?$`)

func readOrigin(ctx context.Context, p *programs) (host, repo string, err error) {
	remote, err := p.ask(ctx, "git", "--git-dir", filepath.Join(p.repository, ".git"), "config", "--local", "--get", "remote.origin.url")
	if err != nil {
		return "", "", errors.New("git shows no origin remote")
	}
	parts := remoteURL().FindStringSubmatch(remote)
	if parts != nil {
		host = strings.ToLower(cmp.Or(parts[1], parts[2], parts[3]))
	}
	if !hostName().MatchString(before(host, ":")) {
		return "", "", errors.New("the origin remote is not HOST/OWNER/NAME over HTTPS or ssh")
	}
	return host, parts[4], nil
}

func githubEntry(ctx context.Context, p *programs, options Options) entry {
	out := entry{
		profile: "github",
		allow:   "[clone, read_issues, read_prs, push, {create_pr: {max_calls: 1}}, {comment: {max_calls: 3}}]",
	}
	host, repo, err := readOrigin(ctx, p)
	if err != nil {
		repo = "OWNER/NAME"
		out.lacks("fill in repo, since " + err.Error())
	}
	branch := "agent/work"
	if options.Issue != 0 {
		branch = fmt.Sprintf("agent/fix-%d", options.Issue)
	}
	out.with = []input{{"repo", scalar(repo)}, {"branch", scalar(cmp.Or(options.Branch, branch))}}
	if options.Issue != 0 {
		out.with = append(out.with, input{"issue", fmt.Sprint(options.Issue)})
	}
	if err == nil && host != "github.com" {
		out.with = append(out.with, input{"host", scalar(host)})
		out.withoutCredential = true
		out.comments = append(out.comments, "The host is the repository's origin. If it is your GitHub server, define a credential for it in the config, and name it below.")
	}
	return out
}
