package runner

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/run/files/live"
	"github.com/egress-pep/egress-pep/internal/run/gitssh"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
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
	files, err := guardFiles(ctx, c.runner, c.gateway.Authority().StateDir(), c.job)
	if err != nil {
		return exit, err
	}
	defer files.release()
	options := c.sandboxOptions(spec, files)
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
	exit, err = box.Run()
	stop()
	return exit, errors.Join(err, <-watched)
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
