// Package autorun knows the files of a project that other tools act on by themselves, before
// anyone has chosen to run the project's code. No such list is complete.
package autorun

import (
	"path"
	"slices"
	"strings"
)

// The kinds of file that callers tell apart.
const (
	AgentSettings = "agent settings"
	Repository    = "part of a git repository"
	GitSettings   = "git hooks or settings"
	Trusted       = "a file that egress-pep trusts"
	OnPath        = "a program on your PATH"
)

// kinds has names in lower case, at any depth. One that is a folder's covers all that is in it.
var kinds = []struct{ kind, names string }{
	{AgentSettings, `.claude .codex .gemini .opencode .agents .cursor .windsurf .continue .kiro .roo .amazonq .mcp.json
		opencode.json opencode.jsonc .aider.conf.yml .github/hooks`},
	{"editor settings", `.vscode .idea .zed .fleet .helix .devcontainer .devcontainer.json *.code-workspace .exrc .vimrc .nvimrc .nvim.lua
		.lazy.lua .dir-locals.el`},
	{"shell settings", `.envrc .mise.toml mise.toml mise.local.toml .mise .profile .bashrc .bash_profile .zshrc .zshenv .zprofile
		sitecustomize.py usercustomize.py .gdbinit .lldbinit`},
	{GitSettings, `.husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml .gitmodules .lfsconfig
		.gitconfig`},
	{"a package manager's settings", `.npmrc .yarnrc .yarnrc.yml .yarn/plugins .yarn/releases .pnpmfile.cjs .cargo .mvn`},
	{"a CI workflow", `.github/workflows .github/actions .gitea .forgejo .circleci .buildkite .gitlab-ci.yml .travis.yml azure-pipelines.yml
		bitbucket-pipelines.yml jenkinsfile`},
	{Trusted, `templates/capabilities`},
}

var kindOfName = func() map[string]string {
	all := map[string]string{}
	for _, group := range kinds {
		for name := range strings.FieldsSeq(group.names) {
			all[name] = group.kind
		}
	}
	return all
}()

// Kind says what a path within a project is, or returns "" for an ordinary file. exists reports another such path.
func Kind(name string, exists func(string) bool) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		// Any folder with a HEAD, objects and refs is a repository to git, which then obeys its config and hooks.
		isControl := slices.Contains([]string{"config", "config.worktree", "commondir", "hooks"}, part)
		if (part == "HEAD" && i == len(parts)-1) || (isControl && exists(path.Join(path.Join(parts[:i]...), "HEAD"))) {
			return Repository
		}
		for _, key := range []string{part, path.Join(parts[max(0, i-1) : i+1]...), "*" + path.Ext(part)} {
			if kind := kindOfName[strings.ToLower(key)]; kind != "" {
				return kind
			}
		}
	}
	return ""
}

// InGit reports a path that is a repository's .git, or lies within one.
func InGit(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.EqualFold(part, ".git") })
}
