package state

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// FindMission returns a Mission's row, or an error that says where to look for ids.
func FindMission(r store.Reader, id string) (store.Mission, error) {
	row, err := r.Mission(id)
	if errors.Is(err, store.ErrNotFound) {
		return row, fmt.Errorf("the Mission %s was %w; check the id and the state directory with `egress-pep mission list`", safetext.Quote(id), err)
	}
	return row, err
}

// FindCurrent follows replacements, so that an id from before one still
// reaches the agent that it stood for.
func FindCurrent(r store.Reader, id string) (store.Mission, error) {
	row, err := FindMission(r, id)
	for err == nil && row.Successor != "" {
		row, err = r.Mission(row.Successor)
	}
	return row, err
}

// LoadSpec parses a Mission's file, with the grants that its profiles were compiled to, and its additions.
func LoadSpec(r store.Reader, id string) (*mission.Spec, error) {
	return loadSpec(r, id, mission.ParseCompiled)
}

type specParser func(name string, file, compiled []byte) (*mission.Spec, error)

func loadSpec(r store.Reader, id string, parse specParser) (*mission.Spec, error) {
	file, err := r.MissionFile(id)
	if err != nil {
		return nil, err
	}
	compiled, err := r.CompiledGrants(id)
	if err != nil {
		return nil, err
	}
	spec, err := parse(id, file, compiled)
	if err != nil {
		return nil, err
	}
	return LatestRevision(r, id, spec)
}

// LatestRevision returns spec itself if nothing has been added since.
func LatestRevision(r store.Reader, id string, spec *mission.Spec) (*mission.Spec, error) {
	additions, err := r.Additions(id, spec.Revision()-1)
	for i := 0; err == nil && i < len(additions); i++ {
		spec, err = additions[i].Apply(spec)
	}
	return spec, err
}

// LoadChain returns a Mission, its parent, and so on up to the root.
func LoadChain(r store.Reader, id string) ([]decide.Mission, error) {
	return loadChain(r, id, mission.ParseCompiled)
}

func loadChain(r store.Reader, id string, parse specParser) (chain []decide.Mission, err error) {
	for id != "" {
		row, err := r.Mission(id)
		if err != nil {
			return nil, err
		}
		spec, err := loadSpec(r, id, parse)
		if err != nil {
			return nil, err
		}
		chain, id = append(chain, decide.Mission{ID: id, Spec: spec}), row.Parent
	}
	return chain, nil
}

// Relatives returns the ids of a Mission's descendants, or of its whole family. It looks at 10,000.
func Relatives(r store.Reader, row store.Mission, wholeFamily bool) (ids []string, err error) {
	family, err := r.FindMissions(store.MissionFilter{Family: row.Family}, store.Page{Limit: 10_000}, time.Now())
	children := map[string][]string{}
	for _, member := range family {
		if children[member.Parent] = append(children[member.Parent], member.ID); wholeFamily {
			ids = append(ids, member.ID)
		}
	}
	if !wholeFamily {
		ids = children[row.ID]
		for i := 0; i < len(ids); i++ {
			ids = append(ids, children[ids[i]]...)
		}
	}
	return ids, err
}

// SourceKey is how the store spells the address that is bound to a Mission.
func SourceKey(addr netip.Addr) string { return addr.Unmap().WithZone("").String() }

// Describe returns a Mission as it stands.
func (db *DB) Describe(row store.Mission) (mission.Record, error) {
	family, err := db.Store.Family(row.Family)
	if err != nil {
		return mission.Record{}, err
	}
	return db.DescribeIn(row, family)
}

// DescribeIn is Describe with the family at hand.
func (db *DB) DescribeIn(row store.Mission, family store.Family) (mission.Record, error) {
	record := mission.Record{
		ID: row.ID, State: row.StateAt(time.Now()), Version: row.Version, Revision: row.Additions + 1, Project: row.Project, Cause: row.Cause,
		Goal: row.Goal, Subject: row.Subject, Approver: row.Approver,
		Issuer: db.Issuer, AuthorityHash: row.AuthorityHash,
		CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt,
		Parent: row.Parent, Successor: row.Successor, Labels: row.Labels, HeartbeatSeconds: row.HeartbeatMillis / 1000,
		Legs: family.Legs, Tainted: family.TaintedBy != "", TaintedBy: family.TaintedBy,
	}
	if row.Paused && row.State == mission.Active && !strings.HasPrefix(row.Cause, "its parent") {
		record.Cause += ", but an ancestor is suspended"
	}
	if record.State == mission.Expired {
		record.Cause, record.EndedAt = CauseExpiry, row.ExpiresAt
	} else if record.State.Ended() && row.ChangedAt != 0 {
		record.EndedAt = time.UnixMilli(row.ChangedAt).UTC()
	}
	return record, record.Source.UnmarshalText([]byte(row.Source))
}
