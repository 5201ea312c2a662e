package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/project"
)

const question = "Approve, and remember that for this project? [y/N] "

// Consent asks the user about a drafted Mission.
type Consent struct {
	StateDir string
	// Yes approves without asking, but never what an agent may have written.
	Yes bool
	// Ask is nil when there is no terminal to ask on.
	Ask func(question string) bool
	Out io.Writer
}

// Obtain returns nil once all the terms are approved for the project, now or earlier.
func (c Consent) Obtain(ctx context.Context, start Start, terms []Term) error {
	approvals := OpenApprovals(c.StateDir, start.Project)
	first := !approvals.Exist()
	fresh, err := approvals.Unapproved(terms)
	if project.Contains(start.Project, c.StateDir) {
		// A commit could have brought those answers.
		fresh, first = terms, true
	}
	if err != nil || len(fresh) == 0 {
		return err
	}
	written, others, err := OpenRuns(c.StateDir, start.Dir).SplitWritten(ctx, fresh)
	if err != nil {
		return err
	}
	showTerms(c.Out, start, others, written, first)
	switch asks := c.Ask != nil; {
	case c.Yes && len(written) == 0:
	case asks && !c.Ask(question):
		return errors.New("nothing was started; to change the Mission, save it with --draft, edit it and give it with --mission")
	case !asks && len(written) > 0:
		return errors.New("--yes does not approve what an agent may have written; review it on a terminal, undo it, or give a Mission with --mission")
	case !asks:
		return errors.New("there is no terminal to ask on; add --yes to approve this")
	}
	return approvals.Approve(fresh)
}

func showTerms(w io.Writer, start Start, others, written []Term, first bool) {
	list := func(terms []Term) {
		for _, line := range Sentences(terms) {
			fmt.Fprintf(w, "  - %s\n", line)
		}
	}
	if first {
		fmt.Fprintf(w, "%s may do this, and nothing else:\n", start.Preset.Description)
		list(others)
	} else if len(others) > 0 {
		fmt.Fprintf(w, "Beside what you have approved for this project, %s may now:\n", start.Preset.Description)
		list(others)
	}
	if len(written) > 0 {
		fmt.Fprintln(w, "This comes from a change that was made during an earlier run, so an agent may have chosen it:")
		list(written)
	}
	if first {
		fmt.Fprintln(w, "What it sends to those places can hold anything that it has read.")
	}
}

// ObtainForPackages returns nil unless a package came into its lockfile during a run, and the user does not accept it.
// Yes accepts them all.
func (c Consent) ObtainForPackages(ctx context.Context, workDir string, terms []Term) error {
	terms = slices.DeleteFunc(terms, func(t Term) bool { return !t.IsPackage })
	if len(terms) == 0 {
		return nil
	}
	drafted := OpenApprovals(c.StateDir, project.Root(workDir))
	accepted := Approvals{strings.TrimSuffix(drafted.path, ".json") + ".packages.json"}
	fresh, err := accepted.Unapproved(terms)
	if err == nil {
		fresh, err = drafted.Unapproved(fresh)
	}
	if err != nil || len(fresh) == 0 {
		return err
	}
	written, _, err := OpenRuns(c.StateDir, workDir).SplitWritten(ctx, fresh)
	if err != nil {
		return err
	}
	if len(written) > 0 && !c.Yes {
		showTerms(c.Out, Start{}, nil, written, false)
		if c.Ask == nil || !c.Ask(question) {
			return errors.New("nothing was started; undo that change to the lockfile, or add --accept-lockfiles")
		}
	}
	return accepted.Approve(fresh)
}
