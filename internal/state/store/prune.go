package store

import "time"

// EndedFamilies lists some of those whose Missions all ended before a time. It leaves out the ones that a
// config declared, whose rows keep them from being made again.
func (r Reader) EndedFamilies(before time.Time) ([]string, error) {
	// An earlier release noted no time of a change, and its Missions had ended by their expiry.
	return collect(r, func(id *string) []any { return []any{id} }, `SELECT family FROM missions GROUP BY family
		HAVING MAX(CASE WHEN `+isLive+` OR approver LIKE 'config %' THEN 1 ELSE 0 END) = 0
		AND MAX(CASE WHEN changed_at > 0 THEN changed_at ELSE expires_at END) < $1 LIMIT 100`, before.UnixMilli())
}

// DeleteFamily deletes all but the names of its idempotency keys, and returns the number of its Missions.
func (tx Tx) DeleteFamily(id string) (missions int64, err error) {
	const members = "(SELECT id FROM missions WHERE family = $1)"
	statements := []string{
		"INSERT INTO pruned_keys SELECT name FROM once WHERE mission IN " + members,
		"DELETE FROM approval_contents WHERE approval IN (SELECT id FROM approvals WHERE mission IN " + members + ")",
		"DELETE FROM counters WHERE mission = $1 || ' ceiling'", "DELETE FROM wildcard_names WHERE mission = $1 || ' ceiling'",
	}
	for _, table := range []string{"once", "approvals", "additions", "counters", "wildcard_names", "mission_files"} {
		statements = append(statements, "DELETE FROM "+table+" WHERE mission IN "+members)
	}
	for _, table := range []string{"vouched", "captured", "sent", "value_counts", "redirects", "supplied_secrets", "missions"} {
		statements = append(statements, "DELETE FROM "+table+" WHERE family = $1")
	}
	err = tx.scan("SELECT COUNT(*) FROM missions WHERE family = $1", []any{id}, &missions)
	for _, statement := range append(statements, "DELETE FROM families WHERE id = $1") {
		if err == nil {
			err = tx.exec(statement, id)
		}
	}
	return missions, err
}

// OldestLive returns when the oldest live Mission began, or the time given if that is sooner.
func (r Reader) OldestLive(otherwise time.Time) (began time.Time, err error) {
	err = r.scan("SELECT COALESCE(MIN(created_at), $1) FROM missions WHERE created_at < $1 AND "+isLive,
		[]any{otherwise.UnixMilli()}, millis{&began})
	return began, err
}
