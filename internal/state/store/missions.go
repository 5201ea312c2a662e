package store

import (
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// Mission is a row of missions.
type Mission struct {
	ID, Family, Parent, Successor string
	State                         mission.State
	// Paused is set while an ancestor is suspended.
	Paused                  bool
	Version                 int64
	Cause                   string
	TokenDigest, Source     string
	Goal, Subject, Approver string
	AuthorityHash           string
	CreatedAt, ExpiresAt    time.Time
	Project                 string
	Additions               int64
	// ChangedAt is in Unix milliseconds, and 0 until the first change of state.
	ChangedAt int64
	Labels    mission.Labels
	// Owner names the admin token that started the family, if one did.
	Owner string
	// HeartbeatMillis is 0 for a Mission that needs no heartbeat.
	HeartbeatMillis int64
}

// StateAt returns the effective state. A Mission expires on time, before any write says
// so, and is suspended while an ancestor is.
func (m *Mission) StateAt(now time.Time) mission.State {
	switch {
	case m.State.Ended():
		return m.State
	case !now.Before(m.ExpiresAt):
		return mission.Expired
	case m.Paused:
		return mission.Suspended
	}
	return m.State
}

const (
	missionColumns = `id, family, parent, successor, state, paused, version, cause, token_digest, source,
		goal, subject, approver, authority_hash, created_at, expires_at, project, additions, changed_at, labels, owner, heartbeat_ms`
	isLive = "state IN ('active', 'suspended')"
)

func (r Reader) missions(where string, args ...any) ([]Mission, error) {
	return collect(r, func(m *Mission) []any {
		return []any{
			&m.ID, &m.Family, &m.Parent, &m.Successor, &m.State, &m.Paused, &m.Version, &m.Cause, &m.TokenDigest, &m.Source,
			&m.Goal, &m.Subject, &m.Approver, &m.AuthorityHash, millis{&m.CreatedAt}, millis{&m.ExpiresAt}, &m.Project, &m.Additions, &m.ChangedAt,
			&m.Labels, &m.Owner, &m.HeartbeatMillis,
		}
	}, "SELECT "+missionColumns+" FROM missions "+where, args...)
}

// Mission finds a Mission by its id.
func (r Reader) Mission(id string) (Mission, error) { return first(r.missions("WHERE id = $1", id)) }

// MissionByToken finds the Mission that has a token now, or had it last.
func (r Reader) MissionByToken(digest string) (Mission, error) {
	return first(r.missions("WHERE token_digest = $1 AND successor = '' ORDER BY "+isLive+" DESC, revision DESC LIMIT 1", digest))
}

// MissionBySource finds the Mission that was last given an address.
func (r Reader) MissionBySource(source string) (Mission, error) {
	return first(r.missions("WHERE source = $1 ORDER BY "+isLive+" DESC, revision DESC LIMIT 1", source))
}

// Missions lists every Mission, oldest first.
func (r Reader) Missions() ([]Mission, error) { return r.missions("ORDER BY created_at, id") }

// MissionsStarting lists at most two Missions whose ids start so.
func (r Reader) MissionsStarting(prefix string) ([]Mission, error) {
	return r.missions("WHERE id LIKE $1 ESCAPE '!' LIMIT 2", likeEscaper.Replace(prefix)+"%")
}

// NewestRoot finds the last Mission without a parent: of the project, if that has any.
func (r Reader) NewestRoot(project string) (Mission, error) {
	return first(r.missions("WHERE parent = '' ORDER BY (project = $1 AND project <> '') DESC, created_at DESC, successor = '' DESC LIMIT 1", project))
}

// LiveChildren lists the unended children of a Mission, or the roots for "".
func (r Reader) LiveChildren(parent string) ([]Mission, error) {
	return r.missions("WHERE parent = $1 AND "+isLive+" ORDER BY created_at, id", parent)
}

// OverdueMissions lists the Missions whose expiry is not yet written down.
func (r Reader) OverdueMissions(now time.Time) ([]Mission, error) {
	return r.missions("WHERE "+isLive+" AND expires_at <= $1", now.UnixMilli())
}

// SilentMissions lists the live Missions whose heartbeat is overdue.
func (r Reader) SilentMissions(now time.Time) ([]Mission, error) {
	return r.missions("WHERE "+isLive+" AND heartbeat_ms > 0 AND beat_until < $1", now.UnixMilli())
}

// Beat notes a heartbeat. No gateway needs to hear of it.
func (tx Tx) Beat(id string, now time.Time) error {
	return tx.exec("UPDATE missions SET beat_until = heartbeat_ms + $1 WHERE id = $2", now.UnixMilli(), id)
}

// MissionsSince lists the Missions that changed after a revision.
func (r Reader) MissionsSince(revision int64) ([]Mission, error) {
	return r.missions("WHERE revision > $1", revision)
}

// MissionFile returns the file that was approved.
func (r Reader) MissionFile(id string) (content []byte, err error) {
	err = r.scan("SELECT content FROM mission_files WHERE mission = $1", []any{id}, &content)
	return content, err
}

// CompiledGrants returns what a Mission's profiles gave, or nil if it uses none.
func (r Reader) CompiledGrants(id string) (compiled []byte, err error) {
	err = r.scan("SELECT compiled FROM mission_files WHERE mission = $1", []any{id}, &compiled)
	return compiled, err
}

// InsertMission adds a Mission with its file.
func (tx Tx) InsertMission(m Mission, file, compiled []byte) error {
	revision, err := tx.Announce()
	if err != nil {
		return err
	}
	err = tx.exec("INSERT INTO missions (revision, "+missionColumns+`, beat_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, 0, 0, $19, $20, $21, $22)`,
		revision, m.ID, m.Family, m.Parent, m.Successor, m.State, m.Paused, m.Version, m.Cause, m.TokenDigest, m.Source,
		m.Goal, m.Subject, m.Approver, m.AuthorityHash, m.CreatedAt.UnixMilli(), m.ExpiresAt.UnixMilli(), m.Project,
		string(m.Labels), m.Owner, m.HeartbeatMillis, m.CreatedAt.UnixMilli()+m.HeartbeatMillis)
	if err != nil {
		return err
	}
	return tx.exec("INSERT INTO mission_files VALUES ($1, $2, $3)", m.ID, file, compiled)
}

// UpdateMission saves a change of state under the next version.
func (tx Tx) UpdateMission(m *Mission) error {
	revision, err := tx.Announce()
	if err != nil {
		return err
	}
	m.Version++
	return tx.exec("UPDATE missions SET revision = $1, state = $2, paused = $3, version = $4, cause = $5, successor = $6, changed_at = $7 WHERE id = $8",
		revision, m.State, m.Paused, m.Version, m.Cause, m.Successor, m.ChangedAt, m.ID)
}
