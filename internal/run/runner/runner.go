// Package runner is `run` and `agent`: one command in a sandbox, with a gateway and a Mission
// of its own. It decides what the sandbox hides, which ports lead in and out, and when the
// command is killed.
package runner

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/container"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/files/written"
	"github.com/egress-pep/egress-pep/internal/run/local"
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
	Workspace              string
	Read, Write            []string
	Fresh, AcceptLockfiles bool
	Image, Engine          string
}

// Runner runs one command.
type Runner struct {
	Options
	Setup                 *local.Setup
	Stdin, Stdout, Stderr *os.File
	// Terse leaves out the notes that would get in the way of a summary in JSON.
	Terse bool

	// addsPrivateData is set when the kept files hold private data that the Mission does not declare.
	addsPrivateData bool
}

// Result is how a run ended.
type Result struct {
	Exit    sandbox.Exit
	Summary Summary
	// About says what the command could do with files, if they were confined. Slot is then the one that it used.
	About string
	Slot  *kept.Slot
}

// job is what one sandbox runs, and the Mission that it runs under.
type job struct {
	mission admission.Checked
	files   *workspace
	argv    []string
	// carrier leads to a relay, in place of argv. image is set for a container.
	carrier []string
	image   *container.Image
	// namesAddr is what names resolve to inside.
	namesAddr netip.Addr

	// The rest is set for an agent only.
	layout agent.Layout
	login  *login.Pins
	// placeholders names variables that get one, beside those that custody reads.
	placeholders []string
	// isApproved reports whether the stored Mission is the one that the user saw.
	isApproved func(*mission.Spec) bool
	// quiet picks the ungranted requests that nobody is asked or told about. It may be nil.
	quiet func(origin, path string) bool
}

// Run runs a command under the proposal, with what the options add to it.
func (r *Runner) Run(ctx context.Context, proposal permits.Proposal, argv []string) (Result, error) {
	file, files, err := r.admit(proposal)
	if err != nil {
		return Result{}, err
	}
	defer files.close()
	if err := r.checkLockfiles(ctx, file.Spec, files.workDir); err != nil {
		return Result{}, err
	}
	return r.run(ctx, job{mission: file, files: files, argv: argv, namesAddr: sandbox.GatewayAddr, quiet: r.quietFor(file.Spec, argv[0])})
}

// Attach serves the relay that a command leads to. That sandbox's files are its owner's to confine.
func (r *Runner) Attach(ctx context.Context, proposal permits.Proposal, carrier []string) (Result, error) {
	file, err := r.check(proposal)
	if err != nil {
		return Result{}, err
	}
	if f := file.Spec.FilesUnderRun(); len(f.Read)+len(f.Write) > 0 || f.Workspace == mission.CopiedWorkspace || f.Workspace == mission.ReadOnlyWorkspace {
		return Result{}, errors.New("attach cannot confine another sandbox's files; leave `files` out of the Mission, or use run --image")
	}
	// The sandbox may have the project mounted, so what changes there meanwhile counts as the agent's.
	files, err := r.openWorkspace(mission.Files{Workspace: mission.SharedFiles})
	if err == nil {
		err = r.checkLockfiles(ctx, file.Spec, files.workDir)
	}
	if err != nil {
		return Result{}, err
	}
	return r.run(ctx, job{mission: file, files: files, carrier: carrier})
}

// quietFor is for a known agent that is started with plain run, under a Mission that asks.
func (r *Runner) quietFor(spec *mission.Spec, program string) func(origin, path string) bool {
	if spec.OnUngranted != mission.Ask {
		return nil
	}
	presets, err := agent.LoadPresets("")
	if err != nil {
		return nil
	}
	preset, err := presets.Find(filepath.Base(program))
	if err != nil {
		return nil
	}
	return preset.Quiet
}

func (j job) usesRelay() bool { return j.carrier != nil || j.image != nil }

func (r *Runner) run(ctx context.Context, j job) (result Result, err error) {
	if r.Image != "" {
		if j.image, err = container.Find(ctx, r.Engine, r.Image, r.Stderr); err != nil {
			return result, err
		}
	}
	published, err := openPublications(r.Publish, r.Setup.Listen)
	if err != nil {
		return result, err
	}
	defer published.close()
	j.mission.Project = j.files.project
	tally := newTally(j.quiet)
	c := confinement{runner: r, job: j, published: published, terminal: r.openTerminal(j)}
	if c.terminal != nil {
		defer c.terminal.Close()
	}
	var ended mission.Record
	var subject receipt.Subject
	var changes *Pending
	err = r.Setup.WithGateway(ctx, pep.Options{SharedFiles: true, HostPorts: j.carrier == nil, Login: j.login, Quiet: j.quiet, Prompted: c.terminal != nil,
		OnVerdict: tally.add}, func(gateway *pep.Gateway) error {
		state.Of(gateway.Authority()).Runs.Enable()
		created, err := j.mission.Create(ctx, gateway.Authority())
		if err != nil {
			return err
		}
		r.Setup.WarnOf(created)
		c.gateway, c.missionID = gateway, created.ID
		var endWatch func() error
		if err = j.files.inherit(ctx, gateway.Authority(), created.ID); err == nil {
			endWatch, err = watchProject(ctx, gateway.Authority().StateDir(), j)
		}
		if err != nil {
			_, finishErr := finish(ctx, gateway.Authority(), created.ID)
			return errors.Join(err, finishErr)
		}
		var runErr error
		result.Exit, runErr = c.run(ctx)
		ended, err = finish(ctx, gateway.Authority(), created.ID)
		if err := errors.Join(runErr, err, endWatch(), j.files.bequeath(ended)); err != nil {
			return err
		}
		if changes = r.reviewCopy(ctx, j.files); changes != nil {
			_ = recordChanges(ctx, gateway.Authority(), created.ID, changes) // they are listed in any case
		}
		if changes != nil || !tally.isEmpty() {
			subject, _ = ReceiptSubject(ctx, gateway.Authority(), created.ID, true) // the summary does without it
			subject.Mission.State = ended.State
		}
		return nil
	})
	result.Summary, result.About, result.Slot = tally.summary(ended, c.killed, c.removedEnv), j.files.about(), j.files.slot
	if result.Summary.Autorun, result.Summary.Changes = c.autorun, changes; subject.Spec != nil {
		// The gateway has written out its log by now.
		if found, err := ReadReceipt(ctx, state.Of(c.gateway.Authority()).OwnRecords(), subject); err == nil {
			result.Summary.Receipt = &found
		}
	}
	if c.gateway != nil && j.files.confined() {
		pruneSlots(ctx, c.gateway.Authority().StateDir())
	}
	return result, err
}

// reviewCopy only warns of a failure, since the command's status stands and its work is kept.
func (r *Runner) reviewCopy(ctx context.Context, w *workspace) *Pending {
	if w.Workspace != mission.CopiedWorkspace {
		return nil
	}
	changes, err := PendingIn(ctx, w.slot)
	if err != nil {
		r.Setup.Notef("warning: cannot list the changes of %s: %s", w.slot.ID, safetext.Message(err.Error()))
	}
	return changes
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

// watchProject notes what a command writes into the project's capability files, lockfiles and origin, for
// later runs. For those last two, plain run notes only its times, in a project where nothing has been granted from them.
func watchProject(ctx context.Context, stateDir string, j job) (end func() error, err error) {
	w, log := j.files, written.Log(stateDir)
	if len(w.writableRoots()) == 0 {
		return func() error { return nil }, nil
	}
	// The gateway has loaded the capability files, so these are the user's.
	if err := log.Accept(w.workDir); err != nil {
		return nil, err
	}
	endSpan, err := log.Begin(w.workDir, w.writableRoots())
	if err != nil {
		return nil, err
	}
	runs := agent.OpenRuns(stateDir, w.workDir)
	var endRuns func() error
	if j.isApproved != nil || agent.OpenApprovals(stateDir, w.project).Exist() || slices.ContainsFunc(j.mission.Spec.Grants, func(g *mission.Grant) bool { return g.Details().Locked != nil }) {
		endRuns, err = runs.Watch(ctx)
	} else {
		endRuns, err = runs.NoteTimes()
	}
	return func() error { return errors.Join(endRuns(), endSpan()) }, err
}
