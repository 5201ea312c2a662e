package admin

import (
	"slices"
	"strings"
	"time"
)

const maxActivities = 100

// activity is what a Mission and its descendants have done, as far as the index reaches.
type activity struct {
	Permitted int64     `json:"permitted"`
	Refused   int64     `json:"refused"`
	LastAt    time.Time `json:"last_at,omitzero"`
}

func (s *server) showActivity(c *call) error {
	ids := strings.FieldsFunc(c.query.text("missions"), func(r rune) bool { return r == ',' })
	if len(ids) > maxActivities {
		return badRequest("missions takes up to %d whole ids, with commas between them", maxActivities)
	}
	x, err := s.ensureIndex(c.request.Context())
	if err != nil {
		return err
	}
	byID, byHash := map[string]*activity{}, map[uint32][]*activity{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		descendants, err := s.descendants(id)
		if err != nil {
			return err
		}
		byID[id] = &activity{}
		for _, member := range append(descendants, id) {
			byHash[x.hash(member)] = append(byHash[x.hash(member)], byID[id])
		}
	}
	x.search(recordFilter{}, func(row indexedDecision) bool {
		for _, a := range byHash[row.mission] {
			if a.Permitted, a.Refused = a.Permitted+int64(max(row.weight, 0)), a.Refused-int64(min(row.weight, 0)); a.LastAt.IsZero() {
				a.LastAt = time.Unix(int64(row.at), 0).UTC()
			}
		}
		return true
	})
	return answer(c, byID, nil)
}
