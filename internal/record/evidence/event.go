package evidence

import (
	"encoding/json"

	"github.com/egress-pep/egress-pep/audit"
)

// Event returns a record as the audit log takes it.
func Event[T any](kind, missionID string, record T) audit.Event {
	members, err := json.Marshal(record)
	if err != nil {
		// Records are plain data. Should one fail, this makes the log refuse it.
		members = []byte("unencodable")
	}
	return audit.Event{Type: kind, MissionID: missionID, Members: members}
}
