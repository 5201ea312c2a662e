package permits

import (
	"reflect"

	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
)

// checkFiles refuses a files key that no sandbox would carry out. Only run builds one, for the first
// Mission of a family, and it cannot be changed afterwards.
func (a *admission) checkFiles(c *state.Change, d *draft) error {
	stated, problem := d.spec.Files, ""
	switch {
	case stated == nil:
	case d.row.Family == d.row.ID:
		if stated.Workspace != mission.SharedFiles && !a.db.Runs.Enabled() {
			problem = "only run and agent can confine files, so use one of them, or leave files out and confine them in your own sandbox"
		}
	default:
		first, err := state.LoadSpec(c.Reader, d.row.Family)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(stated, first.Files) && (first.Files != nil || stated.Workspace != mission.SharedFiles || first.Version == 2) {
			problem = "a child or a successor keeps the files of the sandbox that is running, so leave files out, or start a new run"
		}
	}
	if problem != "" {
		return mission.Refuse(mission.PolicyDenied, "%s", problem).At("files").WithStatus(400)
	}
	return nil
}
