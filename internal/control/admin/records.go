package admin

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/permits"
)

// These bound one page's work and size. A page that meets one ends early, with a Next.
const (
	maxScannedRecords = 100_000
	maxPageBytes      = 8 << 20
)

// recordPage is one page of the audit log.
type recordPage struct {
	Records []recordView `json:"records"`
	// Next is the next page's "after", or "" on the last. A page may be short, or
	// empty, and still have one.
	Next string `json:"next,omitempty"`
	// Head is the seq of the newest record when the page was begun. A stream that
	// starts after it misses nothing.
	Head uint64 `json:"head"`
	// Node is set on a fleet. It names this node's log, or is "fleet" for the records of all.
	Node string `json:"node,omitempty"`
	// Damage is the first line passed over because it is not a record.
	Damage *audit.BrokenError `json:"damage,omitempty"`
}

var errEnough = errors.New("enough has been read")

// recordsFor returns every node's for decisions. The whole record is a chain, and so one node's.
func (s *server) recordsFor(decisions bool) state.Records {
	if decisions {
		return state.Of(s.Authority).AllRecords()
	}
	return state.Of(s.Authority).OwnRecords()
}

func head(ctx context.Context, of state.Records) (seq uint64, err error) {
	err = of.Before(ctx, 0, func(e state.Record) error {
		seq = e.Seq
		return errEnough
	})
	if errors.Is(err, errEnough) {
		return seq, nil
	}
	return seq, err
}

// recordSearch is what a page of records is searched by.
type recordSearch struct {
	permits.Page
	recordFilter
	after        uint64
	since, until time.Time
}

// allDecisions reports that every kind of decision is wanted, and nothing else.
func (r recordSearch) allDecisions() bool { return r.decisions && r.types == nil }

func listRecords(types []string) func(*server, *call) error {
	return func(s *server, c *call) error {
		q := &c.query
		search := recordSearch{q.page(), s.readFilter(q, types), q.seq("after"), q.instant("since"), q.instant("until")}
		if q.err != nil {
			return q.err
		}
		page, err := s.findRecords(c.request.Context(), search)
		if err == nil && search.allDecisions() {
			page.Records, err = withoutRefusedPermits(c.request.Context(), s.recordsFor(true), page.Records)
		}
		return answer(c, page, err)
	}
}

func (s *server) findRecords(ctx context.Context, search recordSearch) (page recordPage, err error) {
	if page, helped, err := s.searchIndex(ctx, search); helped {
		return page, err
	}
	from := s.recordsFor(search.decisions)
	if page.Head, err = head(ctx, from); err != nil {
		return page, err
	}
	page.Records, page.Node = []recordView{}, from.Name()
	var last uint64
	var scanned, size int
	each := func(e state.Record) error {
		if search.isPast(e.Time) || e.Seq > page.Head {
			return search.beyond(e.Entry, page.Head)
		}
		if len(page.Records) == search.Limit || scanned == maxScannedRecords || size > maxPageBytes {
			page.Next = strconv.FormatUint(last, 10)
			return errEnough
		}
		if search.NewestFirst && page.Damage == nil && e.Log == "" {
			page.Damage = gapBetween(e.Seq, last)
		}
		last, scanned = e.Seq, scanned+1
		if e.Time.Before(search.since) || (!search.until.IsZero() && !e.Time.Before(search.until)) {
			return nil
		}
		if view, wanted := search.apply(e); wanted {
			page.Records, size = append(page.Records, view), size+len(e.Line)
		}
		return nil
	}
	if search.NewestFirst {
		err = from.Before(ctx, search.after, each)
	} else {
		err = from.After(ctx, search.after, false, each)
	}
	if damage, ok := errors.AsType[*audit.BrokenError](err); ok {
		page.Damage = new(withoutPath(*damage))
	}
	if _, onlyDamage := err.(*audit.BrokenError); onlyDamage || errors.Is(err, errEnough) { //nolint:errorlint // a joined error holds a fault too
		return page, nil
	}
	return page, err
}

// gapBetween takes two records that were read one after the other, of which either may be 0 for none.
func gapBetween(older, newer uint64) *audit.BrokenError {
	if older == 0 || newer <= older+1 {
		return nil
	}
	return &audit.BrokenError{Seq: older + 1, Reason: "the record is damaged or missing"}
}

// maxTimeSkew is how far a record's time may be out of step with its place: it is stamped
// before it is queued, and several processes write.
const maxTimeSkew = time.Minute

// isPast reports that no record from here on can be in the span of time.
func (r recordSearch) isPast(at time.Time) bool {
	if r.NewestFirst {
		return at.Add(maxTimeSkew).Before(r.since)
	}
	return !r.until.IsZero() && at.Add(-maxTimeSkew).After(r.until)
}

// beyond ends the search, unless it is only yet to come down to the head.
func (r recordSearch) beyond(e audit.Entry, head uint64) error {
	if r.NewestFirst && e.Seq > head {
		return nil
	}
	return errEnough
}

// withoutPath keeps the layout of the server's disk to the server.
func withoutPath(fault audit.BrokenError) audit.BrokenError {
	fault.File = filepath.Base(fault.File)
	return fault
}

// searchIndex is findRecords for the latest decisions of a Mission, host or outcome, which
// may lie far apart. It reports false where the index cannot help.
func (s *server) searchIndex(ctx context.Context, search recordSearch) (page recordPage, helped bool, err error) {
	x := s.indexes.current()
	if x == nil || !search.suitsIndex() {
		return page, false, nil
	}
	var found []uint64
	seen := x.search(search.recordFilter, func(row indexedDecision) bool {
		if search.after == 0 || row.seq < search.after {
			found = append(found, row.seq)
		}
		return len(found) <= search.Limit
	})
	if search.after > seen.head+1 || (search.after != 0 && search.after <= seen.floor+1) {
		return page, false, nil
	}
	page = recordPage{Records: []recordView{}, Head: seen.head, Node: s.recordsFor(true).Name(), Damage: seen.damage}
	if seen.floor > 0 {
		page.Next = strconv.FormatUint(seen.floor+1, 10)
	}
	size := 0
	for i, seq := range found {
		if i == search.Limit || size > maxPageBytes {
			page.Next = strconv.FormatUint(found[i-1], 10)
			break
		}
		err := s.recordsFor(true).After(ctx, seq-1, false, func(e state.Record) error {
			// Two names may have one hash.
			if view, wanted := search.apply(e); wanted && e.Seq == seq {
				page.Records, size = append(page.Records, view), size+len(e.Line)
			}
			return errEnough
		})
		if err != nil && !errors.Is(err, errEnough) {
			return page, true, err
		}
	}
	return page, true, nil
}

func (r recordSearch) suitsIndex() bool {
	return r.NewestFirst && r.allDecisions() && r.mission+r.host+r.outcome != "" && r.reason+r.evaluationID == "" && r.since.IsZero() && r.until.IsZero()
}
