package runner

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/run/files/live"
	"github.com/egress-pep/egress-pep/internal/run/gitssh"
	"github.com/egress-pep/egress-pep/internal/run/prompt"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/run/terminal"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// placeholder stands in a variable that custody reads, for clients that will not
// start without one.
const placeholder = decide.Placeholder

// confinement is one command in its sandbox.
type confinement struct {
	runner    *Runner
	job       job
	published publications
	gateway   *pep.Gateway
	missionID string
	// terminal is nil unless the command has one of its own.
	terminal *terminal.Terminal

	// The rest is what run found out.
	killed     bool
	removedEnv []string
	autorun    []live.Finding
}

func (c *confinement) run(ctx context.Context) (exit sandbox.Exit, err error) {
	spec, err := c.gateway.Authority().Spec(ctx, c.missionID)
	if err != nil {
		return exit, err
	}
	if c.job.isApproved != nil && !c.job.isApproved(spec) {
		return exit, errors.New("a lockfile changed while the agent was being started; start it again")
	}
	if spec, err = c.allowRemembered(ctx, spec); err != nil {
		return exit, err
	}
	var files *fileGuard
	if c.job.carrier == nil {
		if files, err = guardFiles(ctx, c.runner, c.gateway.Authority().StateDir(), c.job); err != nil {
			return exit, err
		}
		defer files.release()
	}
	open := c.openSandbox
	if c.job.usesRelay() {
		open = c.openRelay
	}
	n, err := open(spec, files)
	if err != nil {
		return exit, err
	}
	box := n.box
	if files != nil {
		report := files.watch(box.Kill)
		defer func() { c.autorun = report() }()
	}
	defer box.Close()
	if err := errors.Join(n.serveProxyAndDNS(), n.serveHostPorts(spec)); err != nil {
		return exit, err
	}
	n.serveGrantedPorts(spec)
	n.publish()

	ctx, stop := context.WithCancel(ctx)
	watched := make(chan error)
	go func() {
		var err error
		c.killed, err = killer{c.awaitEnd, n.serveSuccessor, box.Terminate, time.After}.killAtEnd(ctx, c.missionID)
		watched <- err
	}()
	var following sync.WaitGroup
	following.Go(func() { n.serveRevisions(ctx, spec.Revision()) })
	if c.terminal != nil {
		c.terminal.Start()
		following.Go(func() { prompt.Serve(ctx, c.terminal, c.gateway, c.missionID, c.job.mission.Approver) })
	}
	exit, err = box.Run()
	stop()
	if following.Wait(); c.terminal != nil {
		c.terminal.Close()
	}
	return exit, errors.Join(err, <-watched)
}

func (c *confinement) openSandbox(spec *mission.Spec, files *fileGuard) (*network, error) {
	options := c.sandboxOptions(spec, files)
	if c.terminal != nil {
		c.useTerminal(&options)
	}
	// The command keeps the user's own variables, since Environ has been copied.
	if err := files.narrowOwnEnvironment(); err != nil {
		return nil, err
	}
	box, err := sandbox.Prepare(options)
	if err != nil {
		return nil, err
	}
	c.removedEnv = box.RemovedEnv()
	n := newNetwork(c, box, netip.AddrPortFrom(sandbox.GatewayAddr, sandbox.ProxyPort), c.job.namesAddr)
	n.listenForDNS = func(l *pep.Listeners) (err error) {
		packets, packetErr := box.ListenPacket(dnsPort)
		l.HostRange, l.DialInside = sandbox.HostRange, box.DialOwn
		l.DNSOverUDP, _ = packets.(*net.UDPConn)
		l.DNSOverTCP, err = box.Listen(dnsPort)
		return errors.Join(err, packetErr)
	}
	return n, nil
}

// allowRemembered returns the Mission with what was allowed for all runs in its project.
func (c *confinement) allowRemembered(ctx context.Context, spec *mission.Spec) (*mission.Spec, error) {
	authority, added := c.gateway.Authority(), int64(0)
	err := authority.AllowRemembered(ctx, c.missionID, admission.Policy{Config: c.runner.Setup.Loaded()}.CheckAdded, func(kept permits.Remembered, refused error) {
		if refused != nil {
			c.runner.Setup.Notef("warning: the remembered grant %s is left out: %s", kept.ID, safetext.Message(refused.Error()))
		} else {
			added++
		}
	})
	if err != nil || added == 0 {
		return spec, err
	}
	if !c.runner.Terse {
		c.runner.Setup.Notef("the Mission also has %s for this project; `egress-pep remembered list` shows them", safetext.Count(added, "remembered grant"))
	}
	return authority.Spec(ctx, c.missionID)
}

// openTerminal returns a terminal for the command alone, if a person can be asked on ours, or the command cannot share that.
func (r *Runner) openTerminal(j job) *terminal.Terminal {
	if (j.mission.Spec.OnUngranted != mission.Ask && !j.usesRelay()) || !isTerminal(r.Stdin) || !isTerminal(r.Stdout) {
		return nil
	}
	own, _ := terminal.Open() // without it, the log says where to answer each question
	return own
}

func (c *confinement) useTerminal(options *sandbox.Options) {
	own := c.terminal
	if options.Stdin, options.Stdout, options.OwnTerminal = own.Inner, own.Inner, true; isTerminal(options.Stderr) {
		options.Stderr = own.Inner
	}
	options.WhileStopped = func() func() {
		resume, stopWaker := own.Suspend(), c.startWaker()
		return func() {
			stopWaker()
			resume()
		}
	}
}

func (c *confinement) sandboxOptions(spec *mission.Spec, f *fileGuard) sandbox.Options {
	r, options := c.runner, c.environment(spec)
	options.Command, options.CACert = c.job.argv, c.gateway.CACertificate()
	options.View, options.Redirected, options.About = f.view, f.live.Redirected, c.job.files.about()
	options.Private, options.ReadOnly, options.Hide, options.Show, options.Substitutes = f.private, f.readOnly, f.hide, f.show, c.job.layout.Substitutes
	options.OnlyIntercepted = !slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.URL.Scheme == mission.SchemeTCP })
	options.Stdin, options.Stdout, options.Stderr, options.WhileStopped = r.Stdin, r.Stdout, r.Stderr, c.startWaker
	return options
}

// environment returns the options that make the command's variables.
func (c *confinement) environment(spec *mission.Spec) sandbox.Options {
	options := sandbox.Options{
		Environ: append(os.Environ(), "EGRESS_PEP_MISSION_ID="+c.missionID), KeepEnv: slices.Concat(c.job.layout.Env, c.runner.Env),
		Placeholders: placeholders(c.runner.Setup.Loaded().SecretVariables(spec), c.job.placeholders), GitConfig: gitssh.Settings(spec),
	}
	if spec.OnUngranted == mission.Ask {
		// Each of these would be a question.
		options.Environ = append(options.Environ, "npm_config_update_notifier=false", "PIP_DISABLE_PIP_VERSION_CHECK=1", "GH_NO_UPDATE_NOTIFIER=1")
	}
	if c.job.files.confined() {
		// The user's own git config is not there.
		options.Environ = slices.DeleteFunc(options.Environ, func(entry string) bool { return strings.HasPrefix(entry, "GIT_CONFIG_GLOBAL=") })
	}
	if c.job.files.Workspace == mission.CopiedWorkspace {
		// The copied index has the host's inode numbers, for which git would read every file again.
		options.GitConfig = append(options.GitConfig, sandbox.GitSetting{Key: "core.checkStat", Value: "minimal"}, sandbox.GitSetting{Key: "core.trustCtime", Value: "false"})
	}
	return options
}

// placeholders covers the variables that custody reads, and those where an agent looks for its keys.
func placeholders(inCustody, agentKeys []string) map[string]string {
	if agentKeys != nil {
		// An agent warns if it finds a key under two names.
		inCustody = slices.DeleteFunc(inCustody, func(name string) bool { return os.Getenv(name) == "" })
	}
	values := map[string]string{}
	for _, name := range append(inCustody, agentKeys...) {
		values[name] = placeholder
	}
	return values
}
