package runner

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/container"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/relay"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
)

// terminalVariables are all that a command behind a relay inherits.
var terminalVariables = []string{"TERM", "COLORTERM", "EGRESS_PEP_MISSION_ID"}

// remoteBox is a relay's job, with what must be undone after it.
type remoteBox struct {
	*relay.Job
	undo []func()
}

func (b *remoteBox) Close() error {
	if b.Job != nil {
		_ = b.Job.Close() // it cannot fail
	}
	for _, undo := range slices.Backward(b.undo) {
		undo()
	}
	return nil
}

// openRelay starts the carrier, or the container. files is nil without a container.
func (c *confinement) openRelay(spec *mission.Spec, files *fileGuard) (_ *network, err error) {
	b, options := &remoteBox{}, c.environment(spec)
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	var carrier *exec.Cmd
	advice := "; the command must run `egress-pep relay` in the sandbox, with no terminal, as `ssh -T` and `docker exec -i` do"
	if options.KeepEnv = slices.Concat(terminalVariables, options.KeepEnv); files == nil {
		carrier = exec.Command(c.job.carrier[0], c.job.carrier[1:]...)
	} else {
		advice, options.KeepEnv = c.job.image.Advice(), slices.Insert(options.KeepEnv, 0, "HOME="+c.job.files.home)
		if carrier, err = c.newContainer(b, files); err != nil {
			return nil, err
		}
	}
	env, err := sandbox.OwnEnv(options)
	if err != nil {
		return nil, err
	}
	// ssh can be set to pass variables on.
	carrier.Stderr, carrier.Env = carrierOutput{c.runner.Stderr}, slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return options.Placeholders[name] != ""
	})
	carrier.WaitDelay = time.Second
	link, stop, err := relay.Start(carrier)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, advice)
	}
	b.Job, b.undo = relay.NewJob(link), append(b.undo, stop)
	b.Setup = relay.Setup{CACert: c.gateway.CACertificate(), Env: env}
	c.connectStreams(b)

	n := newNetwork(c, b, relay.ProxyAddr, relay.NamesAddr)
	n.listenForDNS = func(l *pep.Listeners) (err error) {
		if l.HostRange = relay.HostRange; files != nil {
			err = files.narrowOwnEnvironment()
		}
		listener, refused := link.ListenDNS()
		if l.DNSOverTCP = listener; refused != nil {
			n.namesAddr = netip.Addr{}
			c.runner.Setup.Notef("the sandbox has no DNS, so only clients that use the proxy variables get out: %s", safetext.Message(refused.Error()))
		}
		return err
	}
	return n, nil
}

func (c *confinement) newContainer(b *remoteBox, f *fileGuard) (*exec.Cmd, error) {
	w := c.job.files
	scratch := filepath.Join(w.slot.Dir, "container")
	if err := errors.Join(kept.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return nil, err
	}
	shown := w.locatedAll(f.show)
	hidden := slices.DeleteFunc(w.locatedAll(append(sandbox.CredentialPaths(os.Environ()), f.hide...)), func(path string) bool {
		return slices.ContainsFunc(shown, func(open string) bool { return view.Within(open, path) })
	})
	mounts, err := container.Files{
		View: f.view, ReadOnly: w.locatedAll(f.readOnly), Hidden: append(hidden, w.locatedAll(f.private)...), Redirected: f.live.Redirected, Scratch: scratch,
	}.Mounts()
	if err != nil {
		return nil, err
	}
	carrier, remove := c.job.image.Command(mounts, w.workDir, c.job.argv)
	b.undo = append(b.undo, remove)
	return carrier, nil
}

func (c *confinement) connectStreams(b *remoteBox) {
	r := c.runner
	b.Stdin, b.Stdout, b.Stderr = r.Stdin, r.Stdout, r.Stderr
	if own := c.terminal; own != nil {
		size := <-own.Sizes
		own.PassThrough()
		b.Stdin, b.Stdout, b.Stderr, b.Sizes, b.Setup.Size = own.Inner, own.Inner, own.Inner, own.Sizes, &relay.Size{Rows: size[0], Columns: size[1]}
	} else if tty, err := os.Open("/dev/tty"); err == nil {
		// A read of our own descriptor can be ended, and so takes nothing that is typed afterwards.
		if b.undo = append(b.undo, func() { tty.Close() }); isTerminal(r.Stdin) {
			b.Stdin = tty
		}
	}
}

// carrierOutput keeps what a sandbox writes there from drawing over a question, or making the terminal type.
type carrierOutput struct{ to *os.File }

func (c carrierOutput) Write(p []byte) (int, error) {
	for line := range strings.Lines(strings.ReplaceAll(string(p), "\r", "")) {
		text, isWhole := strings.CutSuffix(line, "\n")
		if text = safetext.Line(text); isWhole && isTerminal(c.to) {
			text += "\r\n"
		} else if isWhole {
			text += "\n"
		}
		if _, err := c.to.WriteString(text); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
