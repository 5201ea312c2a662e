// Package bundle exports a Mission's records from the audit log, and checks such
// an export with a public key alone.
//
// A bundle is JSON Lines. Each line is signed by itself, and its signature also
// covers the bundle's id and the line's number. So a line can be checked alone,
// and none can be moved. The format is in docs/reference/audit-log.md.
package bundle

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
)

const (
	formatVersion = 1

	// A line holds its record twice, once in base64, and a Mission's line holds
	// both its file and its grants.
	maxLineBytes    = 32 << 20
	maxListedFaults = 100
)

// The event_type of the lines that are not records of the log.
const (
	typeStart    = "bundle_start"
	typeMission  = "bundle_mission"
	typeRevision = "bundle_revision"
	typeEnd      = "bundle_end"
)

// start is the first line.
type start struct {
	Type       string    `json:"event_type"`
	Version    int       `json:"v"`
	MissionID  string    `json:"mission_id"`
	Issuer     string    `json:"issuer"`
	Log        string    `json:"log"`
	ExportedAt time.Time `json:"exported_at"`
	// OtherLogs names the rest of a fleet's logs, as the store knew them.
	OtherLogs []string `json:"other_logs,omitempty"`
}

// terms is what a Mission's digests are made from. It precedes the Mission's records.
type terms struct {
	Type         string              `json:"event_type"`
	Mission      evidence.MissionRef `json:"mission"`
	Parent       string              `json:"parent,omitempty"`
	AuthoritySet []json.RawMessage   `json:"authority_set"`
	PolicyView   json.RawMessage     `json:"policy_view"`
	File         []byte              `json:"file"`
}

// revision has the grants that were added to a Mission in one step. It precedes the records that cite it.
type revision struct {
	Type         string            `json:"event_type"`
	MissionID    string            `json:"mission_id"`
	Revision     int64             `json:"revision"`
	AuthoritySet []json.RawMessage `json:"authority_set"`
}

// end is the last line. It is written only once the whole log has verified.
type end struct {
	Type    string `json:"event_type"`
	Records int64  `json:"records"`
	// Head is the newest record of the log, of whichever Mission.
	Head       link   `json:"head"`
	Checkpoint string `json:"checkpoint"`
	// UnrecordedCrashes counts the writers that had died without a log_crash yet.
	UnrecordedCrashes int `json:"unrecorded_crashes"`
}

// link is a record's place in the chain.
type link struct {
	Seq uint64 `json:"seq"`
	MAC string `json:"mac"`
}

// Summary says what a bundle holds.
type Summary struct {
	BundleID   string    `json:"bundle_id"`
	MissionID  string    `json:"mission_id"`
	Issuer     string    `json:"issuer"`
	ExportedAt time.Time `json:"exported_at"`
	KeyID      string    `json:"key_id"`
	Log        string    `json:"log"`
	// OtherLogs are those of a fleet that may hold more of the Mission's records.
	OtherLogs []string `json:"other_logs,omitempty"`
	// Missions counts the Mission and its descendants.
	Missions int   `json:"missions"`
	Records  int64 `json:"records"`
	// Crashes counts the log_crash records, and the crashes that had none yet.
	Crashes int `json:"crashes"`
	// Head is the last record that the log had, and Checkpoint the last that the
	// store vouched for.
	Head       uint64 `json:"head"`
	Checkpoint uint64 `json:"checkpoint"`
	// MoreLogs names those whose bundles follow in the same file. They count in Records, and are not among OtherLogs.
	MoreLogs []string `json:"more_logs,omitempty"`
}

// Add takes in the bundle of another log. It reports false unless that is of the same Mission, and of a log that is still lacking.
func (s *Summary) Add(next Summary) bool {
	at := slices.Index(s.OtherLogs, next.Log)
	if at < 0 || next.MissionID != s.MissionID || next.Issuer != s.Issuer {
		return false
	}
	s.OtherLogs, s.MoreLogs = slices.Delete(s.OtherLogs, at, at+1), append(s.MoreLogs, next.Log)
	s.Records, s.Crashes, s.Missions = s.Records+next.Records, s.Crashes+next.Crashes, max(s.Missions, next.Missions)
	return true
}
