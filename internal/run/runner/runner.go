// Package runner is `run` and `agent`: one command in a sandbox, with a gateway and a Mission
// of its own. It decides what the sandbox hides, which ports lead in and out, and when the
// command is killed.
package runner

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// Options are the flags that `run` and `agent` share.
type Options struct {
	MissionFile, ExpiresIn string
	Allow, Env, Hide, Show []string
	Publish, HostPorts     []string
}

// Runner runs one command.
type Runner struct {
	Options
	Setup                 *local.Setup
	Stdin, Stdout, Stderr *os.File
	// Terse leaves out the notes that would get in the way of a summary in JSON.
	Terse bool
}

// Result is how a run ended.
type Result struct {
	Exit    sandbox.Exit
	Summary Summary
}

// job is what one sandbox runs, and the Mission that it runs under.
type job struct {
	mission admission.Checked
	argv    []string
	// namesAddr is what names resolve to inside.
	namesAddr netip.Addr

	// The rest is set for an agent only.
	layout agent.Layout
	login  *login.Pins
	// placeholders names variables that get one, beside those that custody reads.
	placeholders []string
	// isApproved reports whether the stored Mission is the one that the user saw.
	isApproved func(*mission.Spec) bool
	// quiet picks the refusals that the summary leaves out.
	quiet func(permits.Verdict) bool
}

// Run runs a command under the proposal, with what the options add to it.
func (r *Runner) Run(ctx context.Context, proposal permits.Proposal, argv []string) (Result, error) {
	file, err := r.check(proposal)
	if err != nil {
		return Result{}, err
	}
	return r.run(ctx, job{mission: file, argv: argv, namesAddr: sandbox.GatewayAddr})
}

func (r *Runner) run(ctx context.Context, j job) (result Result, err error) {
	published, err := openPublications(r.Publish, r.Setup.Listen)
	if err != nil {
		return result, err
	}
	defer published.close()
	tally := newTally(j.quiet)
	c := confinement{runner: r, job: j, published: published}
	var ended mission.Record
	err = r.Setup.WithGateway(ctx, pep.Options{SharedFiles: true, HostPorts: true, Login: j.login, OnVerdict: tally.add}, func(gateway *pep.Gateway) error {
		state.Of(gateway.Authority()).Runs.Enable()
		created, err := j.mission.Create(ctx, gateway.Authority())
		if err != nil {
			return err
		}
		r.Setup.WarnOf(created)
		c.gateway, c.missionID = gateway, created.ID
		endWatch, err := watchProject(ctx, gateway.Authority().StateDir(), j.isApproved != nil)
		if err != nil {
			_, finishErr := finish(ctx, gateway.Authority(), created.ID)
			return errors.Join(err, finishErr)
		}
		var runErr error
		result.Exit, runErr = c.run(ctx)
		ended, err = finish(ctx, gateway.Authority(), created.ID)
		return errors.Join(runErr, err, endWatch())
	})
	for _, path := range c.secretFiles.replaced() {
		r.Setup.Notef("warning: %s was replaced during the run, so the command could read it; keep it in a directory of its own, which is hidden whole", path)
	}
	result.Summary = tally.summary(ended, c.killed, c.removedEnv)
	return result, err
}

// finish completes the Mission, unless something else has ended it.
func finish(ctx context.Context, authority *permits.Authority, missionID string) (mission.Record, error) {
	record, err := authority.Complete(ctx, missionID, "run, as its command ended")
	if _, ended := errors.AsType[*mission.Refusal](err); ended {
		// Revoke changes nothing in a Mission that has ended, and returns it.
		return authority.Revoke(ctx, missionID, "run")
	}
	return record, err
}

// watchProject notes what a command writes into the project's lockfiles and origin, for later
// drafts. Plain run notes only its times, in a project where no agent has been started.
func watchProject(ctx context.Context, stateDir string, isAgent bool) (end func() error, err error) {
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	runs := agent.OpenRuns(stateDir, workDir)
	if isAgent || agent.OpenApprovals(stateDir, project.Root(workDir)).Exist() {
		return runs.Watch(ctx)
	}
	return runs.NoteTimes()
}
