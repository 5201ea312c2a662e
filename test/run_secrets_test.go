package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnAgentCannotPlantACredentialsCommand(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.write("bin/get-token", "#!/bin/sh\necho genuine")
	w.write("venv/bin/.keep", "")
	w.env = append(w.env, "PATH="+w.dir+"/venv/bin:"+w.dir+"/missing:"+w.dir+"/bin:"+userPath())
	w.configure("credentials", "{api: {hosts: api.test, command: get-token}}")
	w.expect(0, w.confine(apiMission, "sh", "-c", `mkdir missing
for dir in venv/bin missing bin; do printf '#!/bin/sh\necho planted' > $dir/get-token && chmod +x $dir/get-token && echo wrote $dir; done
curl -sS `+resourceURL), "wrote venv/bin", "Read-only file system")
	equal(t, "Authorization", w.upstream.last().header.Get("Authorization"), "Bearer genuine")
}

func TestASecretThatIsRotatedDuringARun(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.write("secrets/api", "first")
	w.write("beside-others", "first")
	w.configure("credentials", "{api: {hosts: api.test, file: secrets/api}, other: {hosts: api.test, file: beside-others}}")
	w.configure("approvals", "{notify: 'http://127.0.0.1:1/"+erpSecret+"'}")
	running := w.start(w.confine(apiMission, "sh", "-c",
		"echo started; until [ -e rotated ]; do sleep 0.05; done; cat secrets/api gateway.yaml; curl -sS "+resourceURL)...)
	awaitText(t, &running.stdout, "started")
	for _, name := range []string{"secrets/api", "beside-others"} {
		must(t, os.Rename(w.write("next", "second"), filepath.Join(w.dir, name)))
	}
	w.write("rotated", "")
	out := running.wait()
	equal(t, "what the command saw", out.stdout, "started\nok")
	equal(t, "Authorization", w.upstream.last().header.Get("Authorization"), "Bearer second")
	contains(t, out.stderr, "beside-others was replaced")
	equal(t, "warnings", strings.Count(out.stderr, "was replaced"), 1)
}

func TestAnAgentCannotSupplyAMissingSecret(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	for _, source := range []string{"file: later", "command: sh ./later"} {
		w.configure("credentials", "{api: {hosts: api.test, "+source+"}}")
		w.expect(0, w.confine(apiMission, "sh", "-c", "echo echo theirs > later; curl -sS "+resourceURL+"; rm -f later 2>/dev/null; true"), "credential_invalid", "missing at the start")
	}
	w.upstream.expect(0)
}
