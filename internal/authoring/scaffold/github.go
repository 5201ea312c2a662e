package scaffold

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/run/project"
)

// githubEntries returns the one entry, or why there is none. It takes what project.Origin returned.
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
	case err != nil && (hasToken || errors.Is(err, project.ErrOtherForge)):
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
