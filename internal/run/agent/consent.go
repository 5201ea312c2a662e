package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/project"
)

// Consent asks the user about a drafted Mission.
type Consent struct {
	StateDir string
	// Yes approves without asking, but never what an agent may have written.
	Yes bool
	// In is nil when there is no terminal to ask on.
	In  io.Reader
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
	switch asks := c.In != nil; {
	case c.Yes && len(written) == 0:
	case asks && !confirm(c.In, c.Out):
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
		fmt.Fprintf(w, "%s may do this on the network, and nothing else:\n", start.Preset.Description)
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
		fmt.Fprintln(w, "It can read and change your files, and what it sends to those places can hold anything that it has read.")
	}
}

// confirm treats any answer but yes as no.
func confirm(in io.Reader, out io.Writer) bool {
	fmt.Fprint(out, "Approve, and remember that for this project? [y/N] ")
	answer, _ := bufio.NewReader(in).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
