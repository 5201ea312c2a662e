package runner

import (
	"context"
	"errors"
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
	files, err := guardFiles(ctx, c.runner, c.gateway.Authority().StateDir(), c.job)
	if err != nil {
		return exit, err
	}
	defer files.release()
	options := c.sandboxOptions(spec, files)
	if c.terminal != nil {
		c.useTerminal(&options)
	}
	// The command keeps the user's own variables, since Environ has been copied.
	if err := files.narrowOwnEnvironment(); err != nil {
		return exit, err
	}
	box, err := sandbox.Prepare(options)
	if err != nil {
		return exit, err
	}
	report := files.watch(box.Kill)
	defer func() { c.autorun = report() }()
	defer box.Close()
	c.removedEnv = box.RemovedEnv()
	n := &network{confinement: c, box: box, served: map[uint16]bool{sandbox.ProxyPort: true, dnsPort: true}}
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

// openTerminal returns a terminal for the command alone, if a person can be asked on ours.
func (r *Runner) openTerminal(spec *mission.Spec) *terminal.Terminal {
	if spec.OnUngranted != mission.Ask || !isTerminal(r.Stdin) || !isTerminal(r.Stdout) {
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
	r, loaded := c.runner, c.runner.Setup.Loaded()
	options := sandbox.Options{
		Command: c.job.argv, Environ: append(os.Environ(), "EGRESS_PEP_MISSION_ID="+c.missionID), KeepEnv: slices.Concat(c.job.layout.Env, r.Env),
		Placeholders: placeholders(loaded.SecretVariables(spec), c.job.placeholders), CACert: c.gateway.CACertificate(), GitConfig: gitssh.Settings(spec),
		View: f.view, Redirected: f.live.Redirected, About: c.job.files.about(),
		Private: f.private, ReadOnly: f.readOnly, Hide: f.hide, Show: f.show, Substitutes: c.job.layout.Substitutes,
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, WhileStopped: c.startWaker,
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
