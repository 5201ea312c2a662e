package state

import (
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// TaintFamily taints a Mission's family, unless that is tainted already.
func (c *Change) TaintFamily(row *store.Mission, record evidence.Taint) error {
	family, err := c.Family(row.Family)
	if err != nil || !c.Taint(&family, row.ID, record) {
		return err
	}
	return c.SaveFamily(family)
}

// Taint keeps the first cause, and reports whether this is it.
func (c *Change) Taint(family *store.Family, missionID string, record evidence.Taint) bool {
	if family.TaintedBy != "" {
		return false
	}
	if record.Cause = safetext.Clip(record.Cause); record.Cause == "" {
		record.Cause = "the harness"
	}
	family.TaintedBy = record.Cause
	c.Record(evidence.Event(evidence.TypeTaint, missionID, record))
	return true
}
