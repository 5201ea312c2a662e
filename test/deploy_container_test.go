//go:build deploy

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// forEachEngine gives a project's user an image named "tools". Docker is the engine that the tests were
// started beside, and Podman runs rootless in the user's home.
func forEachEngine(t *testing.T, test func(t *testing.T, w *world, engine string)) {
	for _, engine := range words("docker podman") {
		t.Run(engine, func(t *testing.T) {
			w := newProject(t, engine, "tmux")
			archive := filepath.Join(w.dir, "rootfs.tar")
			writeRootfs(t, archive, func(r *rootfs) {
				for _, program := range words("curl git /usr/lib/git-core/git-remote-https") {
					r.program(program)
				}
				r.write("/bin/claude", "#!/bin/sh\necho \"key $ANTHROPIC_API_KEY $*\"; cat $CLAUDE_CONFIG_DIR/CLAUDE.md; echo edited >a.txt\n")
			})
			w.write(".config/containers/containers.conf", "[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\n")
			w.write(".config/containers/storage.conf", "[storage]\ndriver = 'vfs'\n[storage.options.vfs]\nignore_chown_errors = 'true'\n")
			w.env = append(w.env, "XDG_RUNTIME_DIR="+filepath.Dir(w.write("run/.keep", "")), "DOCKER_HOST="+os.Getenv("DOCKER_HOST"), "HTTPS_PROXY=http://user:proxy-password@proxy.test")
			if socket, isOurs := strings.CutPrefix(os.Getenv("DOCKER_HOST"), "unix://"); isOurs && dropsRoot {
				must(t, os.Chmod(filepath.Dir(socket), 0o711))
				w.own(socket)
			}
			w.shell(engine + " import " + archive + " tools >/dev/null 2>&1")
			if engine == "podman" {
				// This ends the process that holds its user namespace.
				t.Cleanup(func() { _ = w.program("podman", "system", "migrate").Run() })
			}
			test(t, w, engine)
		})
	}
}

func (w *world) inImage(engine, flags, script string) []string {
	return words("run --image tools --engine "+engine+" "+flags+" -- sh -ec", script)
}

func (w *world) awaitNoContainer(engine, name string) {
	w.t.Helper()
	eventually(w.t, "the container is gone", func() bool { return !strings.Contains(w.shell(engine+" ps -a --format '{{.ID}}' 2>/dev/null"), name) })
}

func TestDeployImageHasOnlyTheGatewayAndTheProject(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *world, engine string) {
		file := "--mission " + w.write("mission.yaml", notifyMission+"  - url: https://docs.test")
		out := w.expect(5, w.inImage(engine, file+" --hide .env", `
curl -sS `+notifyURL+` -d '`+goodNotice+`'; curl -sS --noproxy '*' https://docs.test/; ! curl -sS https://bad.test/
echo; ls /sys/class/net | grep -vx 'lo\|tunl0\|sit0' || echo no network; grep -E 'Cap(Eff|Bnd)|NoNewPrivs' /proc/self/status
env; cat /proc/*/environ ../other/.env ~/.bash_history .env 2>&1 || true
echo changed >a.txt; git commit -qam Second; git config core.fsmonitor planted 2>&1 || true
! echo planted >.git/hooks/pre-commit; ! mv .git .old; exit 5`), "okok", "no network", "CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "CHAT_TOKEN=egress-pep-holds-this-secret")
		lacks(t, out.String(), "sibling-secret", "history-secret", "own-secret", "proxy-password")
		equal(t, "the credential", w.upstream.all()[0].header.Get("Authorization"), "Bearer "+chatSecret)
		w.upstream.expect(2)
		w.prints("git log -1 --format='%an %s'; git config core.fsmonitor || ls .git/hooks/pre-commit 2>/dev/null || find . ~/state ! -user $(id -u)", "Alice Second")

		w.expect(0, w.inImage(engine, "--workspace read_only", "! echo x >a.txt"))
		w.expect(0, w.inImage(engine, "--workspace copy", "git mv lib src; git commit -qm Third; git log --oneline | wc -l; echo new >c.txt"), "3\n", "c.txt")
		w.prints("ls", "a.txt\nb.txt\nlib")
		w.cli("changes", "apply")
		w.prints("ls; git log -1 --format=%s", "a.txt\nb.txt\nc.txt\nsrc\nThird")
	})
}

func TestDeployImageLeavesNothingBehind(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *world, engine string) {
		for want, end := range map[int]func(*process){
			0:   func(*process) { w.shell("touch done") },
			137: func(*process) { w.cli("mission", "revoke", "last") },
			-1:  func(p *process) { must(t, p.Process.Signal(syscall.SIGKILL)) },
		} {
			run := w.start(w.inImage(engine, "", "trap '' TERM; setsid sleep 600 & kill -STOP 1; hostname; until rm done 2>/dev/null; do sleep 0.1; done")...)
			awaitText(t, &run.stdout, "\n")
			end(run)
			equal(t, "the status", run.wait().status, want)
			w.awaitNoContainer(engine, strings.TrimSpace(run.stdout.String()))
		}
		w.expect(125, words("run --image no-such-image.test/none --engine "+engine+" -- true"), "cannot pull")
	})
}

func TestDeployImageOnATerminalAndForAnAgent(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *world, engine string) {
		s := w.onScreen(w.program(binary(t), w.inImage(engine, "--mission "+w.write("mission.yaml", asksMission), `echo "size $(stty size)"; curl -sS https://other.test/; sleep 600`)...))
		s.sees("size 30 100")
		s.openQuestion()
		s.answer("y")
		s.sees("ok")
		s.press("C-c")
		s.sees("1 permitted")

		w.configure("credentials", "{}")
		w.env = append(w.env, "ANTHROPIC_API_KEY="+anthropicSecret)
		out := w.expect(0, words("agent claude --yes --image tools --engine "+engine), "key egress-pep-holds-this-secret", "--dangerously-skip-permissions", "private copy", "a.txt")
		lacks(t, out.String(), anthropicSecret)
		w.prints("cat a.txt", "one")
	})
}

func TestDeployDevcontainerRecipe(t *testing.T) {
	forEachEngine(t, func(t *testing.T, w *world, engine string) {
		recipe := decode[struct{ RunArgs, Mounts []string }](t, strings.NewReplacer("agent-box", filepath.Base(w.dir),
			"${localEnv:EGRESS_PEP_LINUX}", binary(t), "${localWorkspaceFolder}", w.workDir, "${containerWorkspaceFolder}", "/work").Replace(readDeployFile(t, "devcontainer/devcontainer.json")))
		w.write("src/widgets/.devcontainer/resolv.conf", readDeployFile(t, "devcontainer/resolv.conf"))
		args := slices.Concat(words("run --detach --rm"), recipe.RunArgs)
		for _, mount := range recipe.Mounts {
			args = append(args, "--mount", mount)
		}
		outputOf(t, w.program(engine, append(args, words("tools sleep 600")...)...))
		t.Cleanup(func() {
			remove := exec.Command(engine, "kill", filepath.Base(w.dir))
			remove.Env, remove.SysProcAttr, remove.Dir = w.env, w.program(engine).SysProcAttr, w.dir
			_ = remove.Run()
		})
		w.expect(0, words("attach --allow docs.test -- "+engine+" exec -i "+filepath.Base(w.dir)+" /usr/local/bin/egress-pep relay -- curl -sS --noproxy * https://docs.test/"), "1 permitted")
	})
}
