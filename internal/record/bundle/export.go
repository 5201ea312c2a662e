package bundle

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

// Missions is what a bundle needs of the store.
type Missions interface {
	Mission(ctx context.Context, id string) (mission.Record, error)
	MissionFile(ctx context.Context, id string) ([]byte, error)
	Spec(ctx context.Context, id string) (*mission.Spec, error)
	Checkpoints(ctx context.Context) (map[string]string, error)
}

// Store is Missions, with the error that they return for an unknown id.
type Store struct {
	Missions
	NotFound error
}

// Export writes the bundle of a Mission and its descendants from one log, and verifies
// the whole log on the way. After an error, what it has written has no end, and so
// does not verify. On a fleet the bundle names the other logs. It may then hold no
// record, which shows that this log has none.
func Export(ctx context.Context, to io.Writer, from Store, options audit.Options, missionID string) (Summary, error) {
	root, err := from.Mission(ctx, missionID)
	if err != nil {
		return Summary{}, err
	}
	checkpoints, err := from.Checkpoints(ctx)
	if err != nil {
		return Summary{}, err
	}
	// A log without a checkpoint gives no bundle.
	maps.DeleteFunc(checkpoints, func(name, signed string) bool { return name == options.Name || signed == "" })
	keys, err := audit.SigningKeys(options.KeysDir)
	if err != nil {
		return Summary{}, err
	}
	e := exporter{from: from, out: bufio.NewWriter(to), key: keys[0], included: map[string]bool{root.ID: true}}
	e.summary = Summary{BundleID: evidence.NewID("bnd_"), KeyID: e.key.ID}
	first := start{Type: typeStart, Version: formatVersion, MissionID: root.ID, Issuer: root.Issuer, Log: options.Name, ExportedAt: time.Now().UTC()}
	first.OtherLogs, e.created = slices.Sorted(maps.Keys(checkpoints)), root.CreatedAt
	if err := writeOwn(&e, typeStart, first); err != nil {
		return Summary{}, err
	}
	if err := e.writeTerms(ctx, root); err != nil {
		return Summary{}, err
	}
	report, err := audit.VerifyEach(ctx, options, func(entry audit.Entry) error { return e.consider(ctx, entry) })
	if _, broken := errors.AsType[*audit.BrokenError](err); broken {
		err = fmt.Errorf("%w; a broken log is not exported, and `egress-pep audit verify` lists its faults", err)
	}
	if err != nil {
		return Summary{}, err
	}
	// Read again, since a rotation since the start may have signed the checkpoint.
	if e.keys, err = audit.SigningKeys(options.KeysDir); err != nil {
		return Summary{}, err
	}
	if err := e.finish(report); err != nil {
		return Summary{}, err
	}
	return e.summary, nil
}

type exporter struct {
	content
	from Store
	out  *bufio.Writer
	key  audit.SigningKey

	included map[string]bool // by Mission id, for each one met so far
	lines    int64
	head     audit.Entry
	created  time.Time
}

func (e *exporter) consider(ctx context.Context, entry audit.Entry) error {
	e.head = entry
	wanted, err := e.include(ctx, entry.MissionID)
	if err != nil {
		return err
	}
	switch entry.Type {
	case evidence.TypeLifecycle:
		// No key protects the store, so it alone must not be able to hide a child.
		var change evidence.Lifecycle
		if !wanted && json.Unmarshal(entry.Line, &change) == nil && e.included[change.Parent] {
			return fmt.Errorf("record %d is of a child Mission that the store does not have as one; restore the store from a backup", entry.Seq)
		}
	case evidence.TypeCrash, evidence.TypeOutage, evidence.TypeKeyRotation:
		// These explain what is missing, such as a permit's execution record.
		// On a fleet, that may be all that this log had of the Mission.
		wanted = e.summary.Records > 0 || (len(e.summary.OtherLogs) > 0 && entry.Time.After(e.created))
	}
	if !wanted {
		return nil
	}
	// Revisions are read as the records come to them, since the Mission may be added to meanwhile.
	if cited := (record{}); entry.MissionID != "" && json.Unmarshal(entry.Line, &cited) == nil && cited.Revision > e.missions[entry.MissionID].revision() {
		if err := e.writeRevisions(ctx, entry.MissionID); err != nil {
			return err
		}
	}
	if err := e.write(entry.Type, entry.Line); err != nil {
		return fmt.Errorf("export record %d: %w", entry.Seq, err)
	}
	return nil
}

// include reports whether a Mission belongs in the bundle, and writes its terms
// when it first does. It asks the store as the records come, because a list made
// beforehand would miss a child that was created in between.
func (e *exporter) include(ctx context.Context, id string) (bool, error) {
	if included, met := e.included[id]; met || id == "" {
		return included, nil
	}
	e.included[id] = false
	m, err := e.from.Mission(ctx, id)
	if err != nil && errors.Is(err, e.from.NotFound) {
		return false, nil // it was refused admission
	}
	if err != nil {
		return false, err
	}
	if descends, err := e.include(ctx, m.Parent); err != nil || !descends {
		return false, err
	}
	e.included[id] = true
	return true, e.writeTerms(ctx, m)
}

func (e *exporter) writeTerms(ctx context.Context, m mission.Record) error {
	file, err := e.from.MissionFile(ctx, m.ID)
	if err != nil {
		return err
	}
	spec, err := e.from.Spec(ctx, m.ID)
	if err != nil {
		return err
	}
	t := terms{Type: typeMission, Parent: m.Parent, File: file, Mission: evidence.MissionRef{ID: m.ID, Issuer: m.Issuer, AuthorityHash: m.AuthorityHash}}
	if t.AuthoritySet, err = grantsOf(spec, 0); err != nil {
		return err
	}
	if t.PolicyView, err = json.Marshal(evidence.NewView(m.ID, m.AuthorityHash, file)); err != nil {
		return err
	}
	if t.Mission.PolicyViewID, err = evidence.DigestTyped(evidence.PolicyView, m.Issuer, t.PolicyView); err != nil {
		return err
	}
	return writeOwn(e, typeMission, t)
}

func (e *exporter) writeRevisions(ctx context.Context, missionID string) error {
	spec, err := e.from.Spec(ctx, missionID)
	for next := e.missions[missionID].revision() + 1; err == nil && next <= spec.Revision(); next++ {
		r := revision{Type: typeRevision, MissionID: missionID, Revision: next}
		if r.AuthoritySet, err = grantsOf(spec, next); err == nil {
			err = writeOwn(e, typeRevision, r)
		}
	}
	return err
}

// grantsOf takes 0 for those of the file.
func grantsOf(spec *mission.Spec, revision int64) (grants []json.RawMessage, err error) {
	encoded, err := json.Marshal(slices.DeleteFunc(slices.Clone(spec.Grants), func(g *mission.Grant) bool { return g.Revision != revision }))
	if err == nil {
		err = json.Unmarshal(encoded, &grants)
	}
	return grants, err
}

func (e *exporter) finish(report audit.Report) error {
	if cut := report.Pruned; cut != nil && !cut.Until.Before(e.created) {
		return fmt.Errorf("the log's records up to %s have been pruned, so a bundle of this Mission would not be whole; `egress-pep audit show` has what is left", cut.Until.Format(time.RFC3339))
	}
	if e.summary.Records == 0 && len(e.summary.OtherLogs) == 0 {
		return errors.New("the log has no record of the Mission, not even its creation; restore the log and the store from one backup")
	}
	if report.SignedCheckpoint == "" {
		return errors.New("the store has no checkpoint of the log, so a cut would not show; a running gateway saves one within a second of its next record")
	}
	last := end{Type: typeEnd, Records: e.summary.Records, Checkpoint: report.SignedCheckpoint, UnrecordedCrashes: report.UnrecordedCrashes}
	if err := json.Unmarshal(e.head.Line, &last.Head); err != nil {
		return err
	}
	if err := writeOwn(e, typeEnd, last); err != nil {
		return err
	}
	return e.out.Flush()
}

func writeOwn[T start | terms | revision | end](e *exporter, eventType string, line T) error {
	payload, err := json.Marshal(line)
	if err != nil {
		return err
	}
	return e.write(eventType, payload)
}

func (e *exporter) write(eventType string, payload []byte) error {
	if err := e.check(eventType, payload); err != nil {
		return fmt.Errorf("%w; restore the store from a backup, or export with the version of egress-pep that created the Mission", err)
	}
	e.lines++
	line, err := seal(e.key, e.summary.BundleID, e.lines, eventType, payload)
	if err != nil {
		return err
	}
	if len(line) > maxLineBytes {
		return errors.New("a Mission's terms do not fit in a line of 32 MiB; use `egress-pep audit show --json` for its records")
	}
	_, err = e.out.Write(line)
	return err
}
