package scaffold

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// forge is what differs between the profiles for a repository's server.
type forge struct {
	name, publicHost, pathInput, proposal, allow, tokenHint string
}

var forges = map[string]forge{
	"github": {
		name: "GitHub", publicHost: "github.com", pathInput: "repo", proposal: "pull request", tokenHint: "`gh auth token` prints yours",
		allow: "[clone, read_issues, read_prs, read_ci, push, {create_pr: {max_calls: 1}}, {edit_pr: {max_calls: 20}}, " +
			"{comment: {max_calls: 10}}, {reply_to_review: {max_calls: 50}}]",
	},
	"gitlab": {
		name: "GitLab", publicHost: "gitlab.com", pathInput: "project", proposal: "merge request", tokenHint: "an access token with the scope api will do",
		allow: "[clone, read_issues, read_mrs, read_ci, push, {create_mr: {max_calls: 1}}, {edit_mr: {max_calls: 20}}, " +
			"{comment: {max_calls: 10}}, {reply_to_review: {max_calls: 50}}]",
	},
}

// forgeEntries returns the one entry, or why there is none. It takes what project.Origin returned.
func forgeEntries(options Options, origin project.Remote, err error) ([]entry, error) {
	f := forges[origin.Profile]
	out := entry{profile: origin.Profile, allow: f.allow}
	hasToken := options.CheckToken != nil
	if err == nil && hasToken {
		err = options.CheckToken(origin)
	}
	switch {
	case err != nil && (hasToken || errors.Is(err, project.ErrOtherForge)):
		return nil, err
	case err != nil:
		origin.Path = "OWNER/NAME"
		out.lacks("fill in " + f.pathInput + ", since " + err.Error())
	}
	out.with = []input{{f.pathInput, yamlfile.Inline(origin.Path)}, {"branch", yamlfile.Inline(options.BranchName())}}
	if options.Issue != 0 {
		out.with = append(out.with, input{"issue", fmt.Sprint(options.Issue)})
	}
	if err == nil && origin.Host != f.publicHost {
		out.with = append(out.with, input{"host", yamlfile.Inline(origin.Host)})
		if out.withoutCredential = !hasToken; out.withoutCredential {
			out.comments = append(out.comments, "The host is the repository's origin. If it is your "+f.name+" server, define a credential for it in the config, and name it below.")
		}
		if origin.Profile == "gitlab" {
			out.env, out.comments = []string{"GITLAB_HOST=" + origin.Host}, append(out.comments, "glab needs this host in GITLAB_HOST, since the sandbox hides its settings.")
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
