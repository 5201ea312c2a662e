package permits

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// additions is the part of an Authority that widens running Missions, and remembers grants for projects.
type additions struct {
	db        *state.DB
	admission *admission
}

// Allowance is something that a person adds to a Mission.
type Allowance struct {
	// Target is a URL, a profile's operation such as github.read_ci, or a package such as npm:left-pad.
	Target string `json:"target"`
	// Methods and Credential are for a URL. A write takes any parameters, and so names no destination.
	Methods    []string `json:"methods,omitempty"`
	Credential string   `json:"credential,omitempty"`
	// With has inputs for an operation, in place of those of the Mission's entry.
	With map[string]string `json:"with,omitempty"`
	// Remember also adds it to later runs in the Mission's project.
	Remember bool `json:"remember,omitempty"`
	// Check, if set, sees the Mission as it would be, and may refuse it.
	Check func(*mission.Spec) error `json:"-"`
}

// Revision is one addition to a Mission.
type Revision struct {
	MissionID string    `json:"mission_id"`
	Revision  int64     `json:"revision"`
	Summary   string    `json:"summary"`
	Actor     string    `json:"actor"`
	CreatedAt time.Time `json:"created_at"`
	// RememberedID and Warning are set only by Allow. Warning is as in Created, or says what limits the grant.
	RememberedID string `json:"remembered_id,omitempty"`
	Warning      string `json:"warning,omitempty"`
}

// Remembered is a grant that each run in a project starts with.
type Remembered struct {
	ID      string `json:"id"`
	Project string `json:"project"`
	Summary string `json:"summary"`
	// Target has the keys of a grant, or an operation, or a package.
	Target    json.RawMessage `json:"target"`
	Actor     string          `json:"actor"`
	CreatedAt time.Time       `json:"created_at"`
}

var errNoProject = mission.Refuse(mission.PolicyDenied, "the Mission has no project, since neither run nor agent started it; allow this for the Mission alone")

func invalid(err error) error { return mission.Refuse(mission.PolicyDenied, "%s", err).WithStatus(400) }

// compiler takes "" for no Mission.
func (a *additions) compiler(missionID string) (c addition.Compiler, err error) {
	policy := a.admission.policy.Load()
	if c.Profiles, c.Matrix = policy.Profiles, policy.Matrix; missionID != "" {
		c.File, err = a.db.Store.MissionFile(missionID)
	}
	return c, err
}

// Allow adds a grant to a Mission, or to its newest successor, and returns once every gateway has it. It cuts
// nothing and resets nothing. Where a grant of the Mission's file is for a request, that one still decides.
func (a *additions) Allow(ctx context.Context, id string, wanted Allowance, actor string) (made Revision, err error) {
	row, err := state.FindCurrent(a.db.Store.Reader, id)
	if err != nil {
		return made, err
	}
	compiler, err := a.compiler(row.ID)
	if err != nil {
		return made, err
	}
	target, err := addition.Parse(wanted.Target, compiler.IsEntry, wanted.With, wanted.Methods, wanted.Credential)
	if err != nil {
		return made, invalid(err)
	}
	if wanted.Remember && row.Project == "" {
		return made, errNoProject
	}
	return a.add(ctx, row.ID, target, wanted, evidence.Revision{Actor: actor})
}

// add takes only Remember and Check of the Allowance.
func (a *additions) add(ctx context.Context, id string, target addition.Target, wanted Allowance, record evidence.Revision) (made Revision, err error) {
	compiler, compilerErr := a.compiler(id)
	spec, err := state.LoadSpec(a.db.Store.Reader, id)
	if err := cmp.Or(compilerErr, err); err != nil {
		return made, err
	}
	added, err := compiler.Compile(target, spec)
	caution := added.Caution(spec)
	if err == nil {
		spec, err = added.Apply(spec)
	}
	if err == nil && wanted.Check != nil {
		err = wanted.Check(spec)
	}
	if err != nil {
		return made, invalid(err)
	}
	err = a.db.Widen(ctx, &id, func(c *state.Change) error {
		row, err := c.Mission(id)
		if err != nil {
			return err
		}
		made = Revision{MissionID: id, Summary: added.Summary, Actor: record.Actor, CreatedAt: c.Now}
		made.Warning, err = c.Add(a.admission.policy.Load(), &row, added, record)
		made.Warning = cmp.Or(made.Warning, caution)
		if made.Revision = row.Additions + 1; err != nil || !wanted.Remember {
			return err
		}
		kept, err := c.Remember(row.Project, added, record.Actor)
		made.RememberedID = kept.ID
		return err
	})
	return made, err
}

// Revisions returns what has been added to a Mission, in order.
func (a *additions) Revisions(_ context.Context, id string) ([]Revision, error) {
	rows, err := a.db.Store.Additions(id, 0)
	all := make([]Revision, len(rows))
	for i, row := range rows {
		all[i] = Revision{MissionID: id, Revision: int64(i) + 2, Summary: row.Summary, Actor: row.Actor, CreatedAt: row.CreatedAt}
	}
	return all, err
}

// Remember keeps a grant for a project's later runs. Each admits it in its turn.
func (a *additions) Remember(ctx context.Context, project string, wanted Allowance, actor string) (Remembered, error) {
	compiler, _ := a.compiler("") // it reads nothing
	// The entries of the project's last Mission are the likeliest in its next.
	if last, err := a.db.Store.NewestRoot(project); err == nil && last.Project == project {
		if compiler, err = a.compiler(last.ID); err != nil {
			return Remembered{}, err
		}
	}
	target, err := addition.Parse(wanted.Target, compiler.IsEntry, wanted.With, wanted.Methods, wanted.Credential)
	var kept addition.Addition
	if err == nil {
		kept, err = compiler.Outline(target)
	}
	if err != nil {
		return Remembered{}, invalid(err)
	}
	var row store.Remembered
	err = a.db.Widen(ctx, new(string), func(c *state.Change) (err error) {
		row, err = c.Remember(project, kept, actor)
		return err
	})
	return describeRemembered(row), err
}

// AllowRemembered adds its project's grants to a Mission, and reports on each. check is as in an Allowance.
func (a *additions) AllowRemembered(ctx context.Context, id string, check func(*mission.Spec) error, report func(Remembered, error)) error {
	row, err := state.FindMission(a.db.Store.Reader, id)
	if err != nil || row.Project == "" {
		return err
	}
	all, err := a.db.Store.Remembered(row.Project)
	for _, kept := range all {
		_, err := a.add(ctx, id, kept.Target, Allowance{Check: check}, evidence.Revision{Actor: kept.Actor, RememberedID: kept.ID})
		if _, refused := errors.AsType[*mission.Refusal](err); err != nil && !refused {
			return err
		}
		report(describeRemembered(kept), err)
	}
	return err
}

// ListRemembered returns a project's grants, or those of all for "".
func (a *additions) ListRemembered(_ context.Context, project string) ([]Remembered, error) {
	rows, err := a.db.Store.Remembered(project)
	all := make([]Remembered, len(rows))
	for i, row := range rows {
		all[i] = describeRemembered(row)
	}
	return all, err
}

// Forget takes the start of a remembered grant's id. A Mission that has the grant keeps it.
func (a *additions) Forget(ctx context.Context, id, actor string) (forgotten Remembered, err error) {
	err = a.db.Apply(ctx, func(c *state.Change) error {
		all, err := c.Remembered("")
		all = slices.DeleteFunc(all, func(r store.Remembered) bool { return id == "" || !strings.HasPrefix(r.ID, withKind("rem_", id)) })
		if err != nil || len(all) != 1 {
			return cmp.Or(err, notUnique(len(all), "remembered grant", id, "remembered list --all"))
		}
		forgotten = describeRemembered(all[0])
		c.RecordRemembered(all[0], "forgotten", actor)
		return c.DeleteRemembered(all[0].ID)
	})
	return forgotten, err
}

func describeRemembered(row store.Remembered) Remembered {
	target, _ := json.Marshal(row.Target) // it was read as JSON
	return Remembered{row.ID, row.Project, row.Summary, target, row.Actor, row.CreatedAt}
}
