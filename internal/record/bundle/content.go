package bundle

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
)

const checkpointType = "audit-checkpoint+jwt"

var errVersion = errors.New("the bundle is in a later format; upgrade egress-pep")

// content checks that the lines of a bundle agree with each other. Export and
// verification share it, so no bundle is signed that would not verify.
type content struct {
	keys     Keys
	summary  Summary
	missions map[string]authority
	last     link
}

// authority is what one Mission's records may cite.
type authority struct {
	ref    evidence.MissionRef
	parent string
	// entries maps each grant's digest to the revision that brought it, and added has each later revision's grants_hash.
	entries map[string]int64
	added   []string
}

// record has the members that tie a record to the chain and to its Mission.
type record struct {
	link
	Type          string               `json:"event_type"`
	Prev          string               `json:"prev"`
	MissionID     string               `json:"mission_id"`
	Mission       *evidence.MissionRef `json:"mission"`
	AuthorityHash string               `json:"authority_hash"`
	EntryDigest   string               `json:"entry_digest"`
	Parent        string               `json:"parent"`
	Revision      int64                `json:"revision"`
	GrantsHash    string               `json:"grants_hash"`
}

func (c *content) check(eventType string, payload []byte) error {
	if (eventType == typeStart) != (c.missions == nil) {
		return errors.New("a bundle has one bundle_start, on its first line")
	}
	switch eventType {
	case typeStart:
		return decodeAnd(payload, c.checkStart)
	case typeMission:
		return decodeAnd(payload, c.checkTerms)
	case typeRevision:
		return decodeAnd(payload, c.checkRevision)
	case typeEnd:
		return decodeAnd(payload, c.checkEnd)
	}
	return decodeAnd(payload, c.checkRecord)
}

func decodeAnd[T any](payload []byte, check func(T) error) error {
	var line T
	if json.Unmarshal(payload, &line) != nil {
		return errors.New("a member has a type that this version does not expect; upgrade egress-pep")
	}
	return check(line)
}

func (c *content) checkStart(s start) error {
	if s.Version != formatVersion {
		return errVersion
	}
	c.summary.MissionID, c.summary.Issuer, c.summary.ExportedAt = s.MissionID, s.Issuer, s.ExportedAt
	c.summary.Log, c.summary.OtherLogs, c.missions = s.Log, s.OtherLogs, map[string]authority{}
	return nil
}

func (c *content) checkTerms(t terms) error {
	id, issuer := safetext.Quote(t.Mission.ID), c.summary.Issuer
	if _, descends := c.missions[t.Parent]; !descends && t.Mission.ID != c.summary.MissionID {
		return fmt.Errorf("the Mission %s does not descend from the one that was exported", id)
	}
	if hash, err := evidence.DigestTyped(evidence.AuthoritySet, issuer, t.AuthoritySet); err != nil || hash != t.Mission.AuthorityHash {
		return fmt.Errorf("the grants of the Mission %s do not give its authority_hash", id)
	}
	var view evidence.View
	viewID, err := evidence.DigestTyped(evidence.PolicyView, issuer, t.PolicyView)
	if errors.Join(err, json.Unmarshal(t.PolicyView, &view)) != nil || viewID != t.Mission.PolicyViewID ||
		view.MissionID != t.Mission.ID || view.AuthorityHash != t.Mission.AuthorityHash || view.Artifact.Digest != digest.Of(t.File) {
		return fmt.Errorf("the file and policy view of the Mission %s do not give its policy_view_id", id)
	}
	c.missions[t.Mission.ID] = authority{ref: t.Mission, parent: t.Parent, entries: map[string]int64{}}
	c.addEntries(t.Mission.ID, 1, t.AuthoritySet)
	c.summary.Missions = len(c.missions)
	return nil
}

func (c *content) addEntries(missionID string, revision int64, grants []json.RawMessage) {
	for _, grant := range grants {
		digest, _ := evidence.DigestTyped(evidence.AuthorityEntry, c.summary.Issuer, grant) // it encoded as one of a set
		c.missions[missionID].entries[digest] = revision
	}
}

// revision returns the newest that the bundle has had so far.
func (a authority) revision() int64 { return int64(len(a.added)) + 1 }

func (c *content) checkRevision(r revision) error {
	of, known := c.missions[r.MissionID]
	hash, err := evidence.DigestTyped(evidence.AuthoritySet, c.summary.Issuer, r.AuthoritySet)
	if err != nil || !known || r.Revision != of.revision()+1 {
		return fmt.Errorf("revision %d does not follow the terms of the Mission %s", r.Revision, safetext.Quote(r.MissionID))
	}
	of.added = append(of.added, hash)
	c.missions[r.MissionID] = of
	c.addEntries(r.MissionID, r.Revision, r.AuthoritySet)
	return nil
}

func (c *content) checkRecord(r record) error {
	if r.Seq <= c.last.Seq || (c.last.Seq > 0 && r.Seq == c.last.Seq+1 && r.Prev != c.last.MAC) {
		return fmt.Errorf("the record does not follow record %d in the chain", c.last.Seq)
	}
	c.last = r.link
	c.summary.Records++
	if r.Type == evidence.TypeCrash {
		c.summary.Crashes++
	}
	cited, known := c.missions[r.MissionID]
	switch {
	case !known && r.MissionID != "":
		return fmt.Errorf("the record is of the Mission %s, whose terms the bundle lacks", safetext.Quote(r.MissionID))
	case r.Mission != nil && *r.Mission != cited.ref, r.AuthorityHash != "" && r.AuthorityHash != cited.ref.AuthorityHash:
		return errors.New("the record cites another authority_hash or policy_view_id than its Mission's terms give")
	case r.Type == evidence.TypeLifecycle && r.Parent != cited.parent:
		return errors.New("the record names another parent than its Mission's terms do")
	case r.Revision > cited.revision(), r.Type == evidence.TypeRevision && (r.Revision < 2 || r.GrantsHash != cited.added[r.Revision-2]):
		return errors.New("the record cites a revision whose grants the bundle does not have")
	case r.EntryDigest != "" && (cited.entries[r.EntryDigest] == 0 || cited.entries[r.EntryDigest] > max(r.Revision, 1)):
		return errors.New("the record's entry_digest is that of no grant of its Mission")
	}
	return nil
}

func (c *content) checkEnd(e end) error {
	if e.Records != c.summary.Records {
		return fmt.Errorf("the bundle has %d records, and its end counts %d", c.summary.Records, e.Records)
	}
	checkpoint, err := openJWS(e.Checkpoint, c.keys)
	if err != nil {
		return fmt.Errorf("the checkpoint does not verify: %w", err)
	}
	var claims struct {
		link
		Log string `json:"sub"`
	}
	if json.Unmarshal(checkpoint.payload, &claims) != nil || checkpoint.Type != checkpointType || claims.Log != c.summary.Log ||
		!claims.precedes(e.Head) || !c.last.precedes(e.Head) {
		return errors.New("the checkpoint, the records and the head are not of one log")
	}
	c.summary.Head, c.summary.Checkpoint = e.Head.Seq, claims.Seq
	c.summary.Crashes += e.UnrecordedCrashes
	return nil
}

// precedes reports whether l can be head, or a record before it.
func (l link) precedes(head link) bool { return l.Seq < head.Seq || l == head }
