package test

import "testing"

func TestAnSSHOriginGoesOverHTTPS(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	github := w.mockGitHub()
	w.env = append(w.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.signingKey", "GIT_CONFIG_VALUE_0=mine")
	w.shell(`git config --global url.git@github.com:.insteadOf https://github.com/; git config --global url.git@github.com:.pushInsteadOf https://github.com/
git clone -q github/acme/widgets.git; cd widgets
git remote set-url origin git@github.com:acme/widgets.git; git remote set-url --push origin ssh://git@github.com:22/acme/widgets.git`)
	keepsFiles(t, w.dir+"/.gitconfig")
	w.expect(0, w.confine(githubTainted+githubGrant, "sh", "-ec", `cd widgets; git config user.signingKey; git fetch -q
git switch -qc agent/fix-42; git submodule -q add ssh://git@github.com/acme/widgets.git inner; git commit -qm one
git push -qu origin HEAD; git push -q https://github.com/acme/widgets.git HEAD; git ls-remote https://github.com/acme/widgets.git
gh pr create --title Fix --body ''`), "mine\n", "acme/widgets/pull/", " 0 refused")
	contains(t, github.done(), "push acme/widgets refs/heads/agent/fix-42", "createPullRequest")
	equal(t, "HTTPS in the repository's files", w.shell("grep -l https widgets/.git/config widgets/.gitmodules || true"), "")

	const bySSH = githubTainted + githubGrant + "  - url: tcp://github.com:22"
	for _, file := range []string{bySSH, docsMission} {
		w.expect(0, w.confine(file, words("git -C widgets remote get-url origin")...), "git@github.com:acme/widgets.git")
	}

	w.shell("git init -q; git remote add origin git@github.com:acme/widgets.git")
	under := func(file string) []string { return words("--mission", w.write("mission.yaml", file)) }
	doctorFinds(w, "origin", "skipped", nil, "uses ssh to github.com")
	doctorFinds(w, "origin", "ok", under(githubTainted+githubGrant), "git uses HTTPS instead")
	doctorFinds(w, "origin", "warning", under(bySSH), "needs a key")
	doctorFinds(w, "origin", "warning", under(docsMission), "will fail", "tcp://github.com:22")
	w.shell("git remote set-url origin https://github.com/acme/widgets")
	doctorFinds(w, "origin", "", nil)
}
