package runner

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/run/gitssh"
	"github.com/egress-pep/egress-pep/internal/run/local"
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
	killed      bool
	removedEnv  []string
	secretFiles secretFiles
}

func (c *confinement) run(ctx context.Context) (exit sandbox.Exit, err error) {
	spec, err := c.gateway.Authority().Spec(ctx, c.missionID)
	if err != nil {
		return exit, err
	}
	if c.job.isApproved != nil && !c.job.isApproved(spec) {
		return exit, errors.New("a lockfile changed while the agent was being started; start it again")
	}
	options, err := c.sandboxOptions(spec)
	if err != nil {
		return exit, err
	}
	box, err := sandbox.Prepare(options)
	if err != nil {
		return exit, err
	}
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

func (c *confinement) sandboxOptions(spec *mission.Spec) (sandbox.Options, error) {
	r, loaded := c.runner, c.runner.Setup.Loaded()
	workDir, err := os.Getwd()
	if err != nil {
		return sandbox.Options{}, err
	}
	defaultStateDir, _ := local.DefaultStateDir() // a user without a home has none
	at := places{stateDir: c.gateway.Authority().StateDir(), defaultStateDir: defaultStateDir, workDir: workDir, path: os.Getenv("PATH")}
	guarded := guardPaths(loaded, at, &r.Options, c.job.layout)
	c.secretFiles = guarded.secretFiles
	options := sandbox.Options{
		Command: c.job.argv, Environ: append(os.Environ(), "EGRESS_PEP_MISSION_ID="+c.missionID), KeepEnv: slices.Concat(c.job.layout.Env, r.Env),
		Placeholders: placeholders(loaded.SecretVariables(spec), c.job.placeholders), CACert: c.gateway.CACertificate(), GitConfig: gitssh.Settings(spec),
		Private: guarded.private, ReadOnly: guarded.readOnly, Hide: guarded.hide, Show: guarded.show, Substitutes: c.job.layout.Substitutes,
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, WhileStopped: c.startWaker,
	}
	if guarded.path == at.path {
		return options, nil
	}
	// The command keeps the whole PATH, since Environ has been copied.
	return options, os.Setenv("PATH", guarded.path)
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
