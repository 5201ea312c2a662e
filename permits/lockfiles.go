package permits

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
)

const shownAdditions = 20

// checkLockfiles refuses a successor whose lockfiles have grown. The running agent can
// write them, and the approver sees no change in the Mission's file.
func checkLockfiles(c *state.Change, d *draft, oldID string) error {
	added := lockedBy(d.spec)
	if d.AcceptLockfiles || len(added) == 0 {
		return nil
	}
	old, err := state.LoadSpec(c.Reader, oldID)
	if err != nil {
		return err
	}
	for entry := range lockedBy(old) {
		delete(added, entry)
	}
	if len(added) == 0 {
		return nil
	}
	shown := slices.Sorted(maps.Keys(added))[:min(len(added), shownAdditions)]
	for i, entry := range shown {
		shown[i] = safetext.Quote(entry)
	}
	if more := len(added) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("the lockfiles have entries that the running Mission lacks, and its agent may have written them: %s; "+
		"review them, then run `mission replace` with --accept-lockfiles", strings.Join(shown, ", "))
}

func lockedBy(spec *mission.Spec) map[string]bool {
	entries := map[string]bool{}
	for _, grant := range spec.Grants {
		for _, entry := range grant.Details().Locked {
			entries[entry] = true
		}
	}
	return entries
}
