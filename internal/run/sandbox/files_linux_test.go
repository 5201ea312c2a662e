package sandbox_test

import (
	"os"
	"testing"
)

func TestCredentialsAreHidden(t *testing.T) {
	eachUser(t, func(h *host) {
		for _, name := range []string{
			".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".git-credentials", ".docker/config.json",
			".kube/config", ".npmrc", ".cargo/credentials.toml", "dotfiles/netrc", "moved/gh/hosts.yml", "state/key", "notes",
		} {
			h.write(name, "secret")
		}
		must(h.T, os.Symlink("dotfiles/netrc", h.path(".netrc")))
		must(h.T, os.Symlink("/dev/null", h.path(".pypirc")))
		h.write("work", "visible")
		h.env = []string{"XDG_CONFIG_HOME=" + h.path("moved")}
		h.opts.Private, h.opts.Hide = []string{"state", "absent/key"}, []string{"notes"}

		h.expect("grep -rl -e secret -e visible . /proc/self/cwd/ /proc/self/root$HOME/.ssh", "./work\n/proc/self/cwd/work")
		h.expect("cat .docker/config.json; echo gone >/dev/null", "{}")
		h.expect("echo new >.ssh/id; cat .ssh/id; touch state/new 2>/dev/null || echo refused", "new\nrefused")
		h.expect(`mkdir copy; unshare -Um --keep-caps sh -c 'umount .ssh; umount -l state; umount -l /proc; mount --bind . copy
			grep -rl secret .; ls -d /proc/stage*; probe pivot' 2>/dev/null`, "EPERM")
		if got := h.read(".ssh/id"); got != "secret" {
			h.Errorf("the host's file became %q", got)
		}
	})
}

func TestShow(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{".aws/config", ".aws/credentials", ".ssh/id", ".ssh/known_hosts", "state/key", ".kube/config"} {
		h.write(name, "content")
	}
	h.opts.Private = []string{"state", ".aws/credentials"}
	h.opts.Show = []string{".aws", ".ssh/known_hosts", "state", "state/key", ".aws/credentials"}
	h.expect("grep -rl content . | sort", "./.aws/config\n./.ssh/known_hosts")

	h.opts.Show = []string{"typo"}
	h.expectRefusal(h.gateway("true"), "--show typo")
}

func TestProtectedPathsStayInPlace(t *testing.T) {
	eachUser(t, func(h *host) {
		files := []string{"project/conf/mission.yaml", "project/caps/tool.yaml", "var/state/key", "real/config.yaml"}
		for _, name := range files {
			h.write(name, "original")
		}
		must(h.T, os.Symlink("real", h.path("link")))
		h.opts.ReadOnly = []string{"project/conf/mission.yaml", "project/caps", "link/config.yaml", "absent"}
		h.opts.Private = []string{"var/state"}
		h.write("attempts", `
			for file in project/conf/mission.yaml project/caps/tool.yaml project/caps/new link/config.yaml; do
				mount -o remount,rw,bind $file; umount $file
				(echo changed >$file) && echo wrote $file
				touch other; mv other $file && echo replaced $file
			done
			for entry in project/conf/mission.yaml project/conf project/caps project var/state var link real $HOME; do
				mv $entry $entry.old && echo moved $entry
			done
			rm link && echo removed link
			test -w "$(command -v gateway)" && echo binary is writable
			cat project/conf/mission.yaml`)
		h.expect("sh attempts 2>/dev/null", "original")
		h.expect("unshare -Um --keep-caps sh attempts 2>/dev/null", "original")
		for _, name := range files {
			if got := h.read(name); got != "original" {
				h.Errorf("%s became %q", name, got)
			}
		}
		// Everything around them is still one writable file system.
		h.expect("echo made >project/conf/a; probe rename project/conf/a b; ln b var/c", "ok")
		if got := h.read("var/c"); got != "made\n" {
			h.Errorf("the host sees %q", got)
		}
	})
}

func TestUnsafeStartsAreRefused(t *testing.T) {
	h := newHost(t)
	h.write(".ssh/sub/id", "secret")
	h.write("state/key", "secret")
	h.opts.Private = []string{h.path("state")}
	h.expectRefusal(h.command("sh", "-c", "cd .ssh/sub && exec gateway cat id"), "working directory is in "+h.path(".ssh"))
	h.expectRefusal(h.command("sh", "-c", "cd state && exec gateway cat key"), "working directory is in "+h.path("state"))
	h.expectRefusal(h.command("sh", "-c", "exec gateway true <."), "is a directory")

	h.write(".config/gh/hosts.yml", "secret")
	h.expectRefusal(h.command("sh", "-c", "chmod 0 .config; gateway true; status=$?; chmod 755 .config; exit $status"), "chmod u+x")
}

func TestTrustBundleIsInPlace(t *testing.T) {
	h := newHost(t)
	h.opts.CACert = []byte("our certificate\n")
	h.expect("tail -n1 $SSL_CERT_FILE", "our certificate")
	if _, err := os.Stat("/etc/ssl/certs/ca-certificates.crt"); err == nil {
		h.expect("cmp $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt && grep -m1 BEGIN $SSL_CERT_FILE", "-----BEGIN CERTIFICATE-----")
	}
}

func TestStockToolsAreUndisturbed(t *testing.T) {
	for program, script := range map[string]string{
		"git":     "git init -q -b main r && printf 'url=https://host.test\\n' | git credential-store get",
		"curl":    "curl -sS --netrc file:///dev/null",
		"node":    `node -e 'net.createServer(c => c.end()).listen("s", () => net.connect("s").on("close", () => process.exit()))'`,
		"npm":     "npm config get registry",
		"python3": `python3 -c 'import multiprocessing, netrc; netrc.netrc(); multiprocessing.Manager().list()'`,
	} {
		t.Run(program, func(t *testing.T) {
			need(t, program)
			h := newHostFor(t, os.Geteuid()) // the tool may be installed in our home
			for _, name := range []string{".netrc", ".npmrc", ".git-credentials", ".config/git/credentials"} {
				h.write(name, "secret")
			}
			h.expect(script+" >/dev/null && echo done", "done")
		})
	}
}
