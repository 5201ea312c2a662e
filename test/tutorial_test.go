package test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	tutorialFile    = regexp.MustCompile("(?s)```(?:yaml|python)\n# (\\S+)\n(.*?)```")
	tutorialSession = regexp.MustCompile("(?s)```console\n(.*?)```")
	tutorialCommand = regexp.MustCompile(`(?m)^\$ (.*)`)
	idOrTime        = regexp.MustCompile(`(msn|chg)_\w+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
)

func TestTheTutorialShowsWhatHappens(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl", "python3", "git")
	port := reservePort(t)
	w.workDir = filepath.Join(w.dir, "board")
	page := strings.NewReplacer("8765", strconv.Itoa(port.Port), "/home/you/board", w.workDir).Replace(manualPages(t)["../docs/tutorial.md"])
	for _, file := range tutorialFile.FindAllStringSubmatch(page, -1) {
		w.write("board/"+file[1], file[2])
	}
	// The probe for a sandbox has put records in the usual state directory.
	w.env = append(w.env, "EGRESS_PEP_STATE_DIR="+filepath.Join(w.dir, "tutorial-state"), "LC_ALL=C")
	must(t, os.Symlink(binary(t), filepath.Join(filepath.Dir(w.write("bin/unused", "")), "egress-pep")))
	service := w.launch(w.program("/bin/sh", "-c", "exec python3 chat.py"))
	eventually(t, "the service listens", func() bool {
		conn, err := net.Dial("tcp", port.String())
		return err == nil && conn.Close() == nil
	})

	var shown, script string
	for _, session := range tutorialSession.FindAllStringSubmatch(page, -1) {
		shown += session[1]
	}
	for _, command := range tutorialCommand.FindAllStringSubmatch(shown, -1) {
		script += "cat <<'END'\n" + command[0] + "\nEND\n" + command[1] + "\n"
	}
	printed := w.launch(w.program("/bin/sh", "-c", "PATH=$HOME/bin:$PATH; exec 2>&1\n"+script)).wait().stdout
	equal(t, "the session", idOrTime.ReplaceAllString(printed, "*"), idOrTime.ReplaceAllString(shown, "*"))
	must(t, service.Process.Kill())
	equal(t, "requests that the service received", strings.Count(service.wait().stderr, "POST /notify"), 1)
}
