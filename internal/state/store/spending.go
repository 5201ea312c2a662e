package store

import "time"

// Counter names one of a Mission's counters.
type Counter struct{ Mission, Name string }

// Used returns all counters of the Missions, in one query. One that was never charged is absent.
func (r Reader) Used(missionIDs ...string) (map[Counter]int64, error) {
	if len(missionIDs) == 0 {
		return nil, nil
	}
	rows, err := r.Counters(missionIDs)
	used := make(map[Counter]int64, len(rows))
	for _, row := range rows {
		used[Counter{row.Key, row.Name}] = row.Count
	}
	return used, err
}

// Charge adds to a counter. A negative amount is a refund.
func (tx Tx) Charge(missionID, counter string, amount int64) error {
	return tx.exec(`INSERT INTO counters VALUES ($1, $2, $3)
		ON CONFLICT (mission, name) DO UPDATE SET used = counters.used + $3`, missionID, counter, amount)
}

// KnowsName reports whether a Mission has already paid for a host's name.
func (r Reader) KnowsName(missionID, host string) (bool, error) {
	return r.exists("SELECT 1 FROM wildcard_names WHERE mission = $1 AND host = $2", missionID, host)
}

// AddName notes that a Mission has paid for a host's name.
func (tx Tx) AddName(missionID, host string) error {
	return tx.exec("INSERT INTO wildcard_names VALUES ($1, $2) ON CONFLICT DO NOTHING", missionID, host)
}

// PermitSpent reports whether SpendPermit was called with the id.
func (r Reader) PermitSpent(id string) (bool, error) {
	return r.exists("SELECT 1 FROM spent_permits WHERE id = $1", id)
}

// SpendPermit notes a permit as used. It also forgets those that expired a week ago,
// unless a live Mission is old enough to own them: the clock may be ahead, and come back.
func (tx Tx) SpendPermit(id string, expiresAt time.Time) error {
	const remembered = 7 * 24 * time.Hour
	const forget = `DELETE FROM spent_permits WHERE expires_at < $1
		AND expires_at < COALESCE((SELECT MIN(created_at) FROM missions WHERE ` + isLive + `), $1)`
	if err := tx.exec(forget, expiresAt.Add(-remembered).UnixMilli()); err != nil {
		return err
	}
	return tx.exec("INSERT INTO spent_permits VALUES ($1, $2)", id, expiresAt.UnixMilli())
}
