package store

import (
	"time"

	"github.com/egress-pep/egress-pep/internal/addition"
)

// Addition is a row of additions.
type Addition struct {
	addition.Addition
	Actor     string
	CreatedAt time.Time
}

// Additions lists a Mission's in order, less the first few.
func (r Reader) Additions(missionID string, skip int64) ([]Addition, error) {
	return collect(r, func(a *Addition) []any { return []any{jsonColumn(&a.Addition), &a.Actor, millis{&a.CreatedAt}} },
		"SELECT addition, actor, created_at FROM additions WHERE mission = $1 AND number > $2 ORDER BY number", missionID, skip)
}

// InsertAddition leaves the Mission's version as it is, so its permits and streams go on.
func (tx Tx) InsertAddition(m *Mission, a Addition) error {
	revision, err := tx.Announce()
	if err != nil {
		return err
	}
	m.Additions++
	if err := tx.exec("UPDATE missions SET revision = $1, additions = $2 WHERE id = $3", revision, m.Additions, m.ID); err != nil {
		return err
	}
	return tx.exec("INSERT INTO additions VALUES ($1, $2, $3, $4, $5)", m.ID, m.Additions, jsonColumn(&a.Addition), a.Actor, a.CreatedAt.UnixMilli())
}

// Remembered is a row of remembered.
type Remembered struct {
	ID, Project    string
	Target         addition.Target
	Summary, Actor string
	CreatedAt      time.Time
}

// Remembered lists a project's, or every project's for "", the oldest first.
func (r Reader) Remembered(project string) ([]Remembered, error) {
	return collect(r, func(m *Remembered) []any {
		return []any{&m.ID, &m.Project, jsonColumn(&m.Target), &m.Summary, &m.Actor, millis{&m.CreatedAt}}
	}, "SELECT id, project, target, summary, actor, created_at FROM remembered WHERE project = $1 OR $1 = '' ORDER BY created_at, id", project)
}

// InsertRemembered adds one.
func (tx Tx) InsertRemembered(m Remembered) error {
	return tx.exec("INSERT INTO remembered VALUES ($1, $2, $3, $4, $5, $6)", m.ID, m.Project, jsonColumn(&m.Target), m.Summary, m.Actor, m.CreatedAt.UnixMilli())
}

// DeleteRemembered removes one.
func (tx Tx) DeleteRemembered(id string) error {
	return tx.exec("DELETE FROM remembered WHERE id = $1", id)
}
