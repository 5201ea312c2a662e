package permits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// withKind adds the start that every id of a kind has, if the user left it out.
func withKind(kind, id string) string { return kind + strings.TrimPrefix(id, kind) }

func notUnique(found int, noun, id, listCommand string) error {
	if found == 0 {
		return fmt.Errorf("the %s %s was %w; check the id and the state directory with `egress-pep %s`", noun, safetext.Quote(id), ErrNotFound, listCommand)
	}
	return mission.Refuse(mission.PolicyDenied, "more than one %s has an id that starts with %s; give more of it", noun, safetext.Quote(id)).WithStatus(400)
}

// ResolveMission returns the id that starts so. "last" stands for the newest Mission without
// a parent: of the project, if that has any. The project may be "".
func (a *catalog) ResolveMission(_ context.Context, id, project string) (string, error) {
	if id == "last" {
		row, err := a.db.Store.NewestRoot(project)
		if errors.Is(err, ErrNotFound) {
			err = notUnique(0, "Mission", id, "mission list")
		}
		return row.ID, err
	}
	rows, err := a.db.Store.MissionsStarting(withKind("msn_", id))
	if id == "" {
		rows = nil
	}
	if err != nil || len(rows) != 1 {
		return "", cmp.Or(err, notUnique(len(rows), "Mission", id, "mission list"))
	}
	return rows[0].ID, nil
}

// ResolveApproval returns the id that starts so.
func (a *approvals) ResolveApproval(_ context.Context, id string) (string, error) {
	rows, err := a.db.Store.ApprovalsStarting(withKind("apr_", id))
	if id == "" {
		rows = nil
	}
	if err != nil || len(rows) != 1 {
		return "", cmp.Or(err, notUnique(len(rows), "approval", id, "approvals list"))
	}
	return rows[0].ID, nil
}
