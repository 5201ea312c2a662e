package console

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// openBrowser hands over the link in a private file, since every user of the machine can
// read a command line. The state directory is hidden from sandboxes too.
func openBrowser(stateDir, link string, notef func(string, ...any)) (cleanUp func()) {
	opener := browserOpener()
	if opener == nil {
		return func() {}
	}
	page, err := os.CreateTemp(stateDir, "console-*.html")
	if err != nil {
		notef("cannot start a browser (%s), so open the link yourself", err)
		return func() {}
	}
	_, err = fmt.Fprintf(page, `<!doctype html><title>egress-pep</title><meta http-equiv="refresh" content="0;url=%s"><a href="%[1]s">Open the console</a>`, html.EscapeString(link))
	browser := exec.Command(opener[0], append(opener[1:], page.Name())...)
	// Ctrl-C is for the console, and not for the browser.
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err = errors.Join(err, page.Close()); err == nil {
		err = browser.Start()
	}
	if err != nil {
		notef("cannot start a browser (%s), so open the link yourself", err)
	} else {
		go func() { _ = browser.Wait() }() // whatever became of it, the link has been printed
	}
	return func() { _ = os.Remove(page.Name()) } // its link no longer works
}

// browserOpener returns nil where there is no screen, as over ssh.
func browserOpener() []string {
	first, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
	switch chosen := strings.Fields(strings.ReplaceAll(first, "%s", "")); {
	case len(chosen) > 0:
		return chosen
	case runtime.GOOS == "darwin":
		return []string{"open"}
	case cmp.Or(os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) != "":
		return []string{"xdg-open"}
	}
	return nil
}
