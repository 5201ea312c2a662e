// Package requestlog writes the audit records of requests, connections and DNS queries.
package requestlog

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

// frameBytes is what the log adds to an event's members, or a little more.
const frameBytes = 320

// Writer is one gateway's way to the audit log.
type Writer struct {
	Log               *audit.Log
	Issuer, GatewayID string
}

// Subject is a Mission as its records name it.
type Subject struct {
	Mission *evidence.MissionRef
	User    string
	Version int64
	// Sequence counts the Mission's records on this gateway.
	Sequence *atomic.Uint64
	// Logged charges the size of a record to the Mission's family.
	Logged func(bytes int)

	// entryDigests is a cache by *mission.Grant.
	entryDigests sync.Map
}

// ID returns the Mission's id, or "" if s is nil.
func (s *Subject) ID() string {
	if s == nil {
		return ""
	}
	return s.Mission.ID
}

func (s *Subject) entryDigest(grant *mission.Grant) string {
	if digest, known := s.entryDigests.Load(grant); known {
		return digest.(string)
	}
	digest, _ := evidence.DigestTyped(evidence.AuthorityEntry, s.Mission.Issuer, grant) // it encoded for the authority_hash
	s.entryDigests.Store(grant, digest)
	return digest
}

// Query records the answer to a DNS query. subject is nil for a client with no Mission.
func (w *Writer) Query(subject *Subject, name string, refusal *mission.Refusal) error {
	record := w.egress(subject, "dns", name)
	if refusal != nil {
		record.Outcome, record.RefusalReason = "refused", refusal.Reason
	}
	likeness := "dns " + record.Outcome + " " + string(record.RefusalReason)
	if counted, err := w.Log.Count(likeness, evidence.TypeEgress, subject.ID()); counted || err != nil {
		return err
	}
	return w.Log.Append(evidence.Event(evidence.TypeEgress, subject.ID(), record))
}

// Lookup records a profile's own question. It has nothing of the agent's but, at most, an id.
func (w *Writer) Lookup(subject *Subject, to mission.Origin, askedID string) error {
	record := w.egress(subject, "lookup", to.String())
	record.AskedID = askedID
	event := evidence.Event(evidence.TypeEgress, subject.ID(), record)
	subject.Logged(frameBytes + len(event.Members))
	return w.Log.Append(event)
}

func (w *Writer) egress(subject *Subject, channel, destination string) evidence.Egress {
	record := evidence.Egress{
		ChannelClass: channel, Destination: destination, Outcome: "permitted",
		Emitter: evidence.Emitter{ID: w.GatewayID, Role: "egress"}, OccurredAt: time.Now().UTC(),
	}
	if subject != nil {
		record.Mission = subject.Mission
	}
	return record
}
