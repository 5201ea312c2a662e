package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// Report is what [Verify] found.
type Report struct {
	// Records counts the records whose MAC is good.
	Records uint64 `json:"records"`
	// Checkpoint is the seq of the anchored checkpoint, or 0 without one. A cut
	// after that record would not show.
	Checkpoint uint64 `json:"checkpoint"`
	// SignedCheckpoint is that checkpoint as the Anchor stores it.
	SignedCheckpoint string `json:"signed_checkpoint,omitempty"`
	// Crashes counts the writers that the log records as having died.
	Crashes int `json:"crashes"`
	// UnrecordedCrashes counts those that the next writer will record.
	UnrecordedCrashes int `json:"unrecorded_crashes"`
	// TornBytes is the length of a torn last line that no writer has recorded yet.
	TornBytes int `json:"torn_bytes"`
	Files     int `json:"files"`
	// Pruned is set if the log's first records were pruned.
	Pruned *Cut `json:"pruned,omitempty"`
	// Breaks lists the first 100 faults, in the order in which they were found.
	Breaks []BrokenError `json:"breaks,omitempty"`
}

// BrokenError is a fault in the chain.
type BrokenError struct {
	// File is the log's directory when the fault lies in no one file.
	File string `json:"file"`
	// Line counts from 1, and is 0 when the fault lies in no line.
	Line int `json:"line"`
	// Seq is the record that belongs at this place, or 0 if the fault is the checkpoint's.
	Seq    uint64 `json:"seq"`
	Reason string `json:"reason"`
}

func (e *BrokenError) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(", line %d", e.Line)
	}
	if e.Seq > 0 {
		place += fmt.Sprintf(", record %d", e.Seq)
	}
	return fmt.Sprintf("audit chain is broken at %s: %s", place, e.Reason)
}

// Verify checks every record that is in the log when it starts, and the log
// against its checkpoint. It creates nothing, and may run beside writers.
//
// It returns the first fault as a [*BrokenError], but reads on, so that an old
// fault hides no new one: the Report is then complete too. Any other error
// means that the log could not be checked.
func Verify(ctx context.Context, o Options) (Report, error) { return VerifyEach(ctx, o, nil) }

// VerifyEach is [Verify], and passes each the records that come before the first
// fault, in order. An error from each ends it. A cut or replaced log shows only
// at its end, so rely on the records only once VerifyEach has returned nil.
func VerifyEach(ctx context.Context, o Options, each func(Entry) error) (Report, error) {
	if err := o.check(); err != nil {
		return Report{}, err
	}
	// The checkpoint comes first: one saved after the snapshot would be ahead of it.
	stored, err := loadCheckpoint(ctx, o)
	if err != nil {
		return Report{}, err
	}
	view, err := takeFullSnapshot(ctx, o.Dir)
	if err != nil || (stored == "" && len(view.files) == 0) {
		return Report{UnrecordedCrashes: view.deadWriters}, err
	}
	keys, err := openKeyring(o.KeysDir, true)
	if err != nil {
		return Report{}, err
	}
	v := verifier{keys: keys, path: o.Dir, next: 1, prev: genesis, each: each, usedKeys: map[string]bool{}}
	if v.checkpointed, err = parseCheckpoint(keys, o.Name, stored); err != nil {
		v.report.Breaks = []BrokenError{{File: o.Dir, Reason: err.Error()}}
	} else {
		v.report.SignedCheckpoint = stored
	}
	if cut, err := readCut(keys, o.Dir, view.files); err != nil || (cut.Seq > 0 && cut.Subject != o.Name) {
		v.fault(cmp.Or(err, errors.New("the note of what was pruned is another log's")).Error())
	} else if cut.Seq > 0 {
		v.report.Pruned, v.next, v.prev = &cut.Cut, cut.Seq+1, cut.MAC
	}
	v.report.UnrecordedCrashes = max(view.deadWriters, min(1, view.tornBytes))
	v.report.Checkpoint, v.report.Files, v.report.TornBytes = v.checkpointed.Seq, len(view.files), view.tornBytes
	if err := v.checkFiles(ctx, o.Dir, view); err != nil {
		return v.report, err
	}
	v.checkEnd()
	if len(v.report.Breaks) > 0 {
		first := v.report.Breaks[0]
		return v.report, &first
	}
	return v.report, nil
}

type verifier struct {
	keys         *keyring
	checkpointed mark
	report       Report
	each         func(Entry) error

	keyID    string // the MAC key of the last good record
	usedKeys map[string]bool

	file uint64
	path string
	line int
	next uint64 // the seq that should come
	prev string // the MAC that it should name; "" after a line that cannot be trusted
}

func (v *verifier) checkFiles(ctx context.Context, dir string, view snapshot) error {
	lines := newScanner()
	for _, file := range view.files {
		v.file, v.path, v.line = file, filePath(dir, file), 0
		err := lines.scan(v.path, 0, view.end(file), func(l line) error {
			return cmp.Or(v.checkLine(l), ctx.Err())
		})
		if err != nil {
			return err
		}
		if v.line == 0 && file != v.next {
			v.fault("the file is empty and does not follow the one before: records or files were removed")
		}
	}
	return nil
}

func (v *verifier) checkLine(l line) error {
	v.line++
	r, err := v.keys.authenticate(l.text)
	if l.flaw != nil {
		err = l.flaw
	}
	if err != nil {
		v.fault(err.Error())
		v.next, v.prev = v.next+1, ""
		return nil // a fault goes into the report, and the check reads on
	}
	v.report.Records++
	v.checkPlace(r)
	v.next = r.Seq
	v.checkKey(r)
	v.checkContent(r)
	v.next, v.prev = r.Seq+1, r.mac
	if v.each == nil || len(v.report.Breaks) > 0 {
		return nil
	}
	r.Line = bytes.Clone(r.Line)
	return v.each(r.Entry)
}

// checkKey keeps a retired key that has leaked from adding to the log.
func (v *verifier) checkKey(r record) {
	if r.keyID != v.keyID && v.usedKeys[r.keyID] {
		v.fault(fmt.Sprintf("the record is under the key %s, which had been retired: it was forged or moved", r.keyID))
		return
	}
	v.keyID, v.usedKeys[r.keyID] = r.keyID, true
}

func (v *verifier) checkPlace(r record) {
	switch {
	case r.Seq > v.next && v.line == 1 && r.Seq == v.file:
		v.fault(span(v.next, r.Seq-1) + " missing before this file: a file was deleted or cut")
	case r.Seq > v.next:
		v.fault(span(v.next, r.Seq-1) + " missing here: dropped, or moved out of order")
	case r.Seq < v.next:
		v.fault(fmt.Sprintf("record %d is here instead: it is out of order or repeated", r.Seq))
	case v.prev != "" && r.prev != v.prev && r.Type != typeBreak:
		v.fault("the record does not follow the one before: one of them is from another chain")
	case v.line == 1 && r.Seq != v.file:
		v.fault("the file is not named after its first record: it was renamed")
	}
}

func (v *verifier) checkContent(r record) {
	switch r.Type {
	case typeCrash:
		var members crash
		_ = json.Unmarshal(r.Line, &members) // it counts as a crash even if this fails
		v.report.Crashes += max(1, len(members.Writers))
	case typeBreak:
		var members struct{ Reason string }
		_ = json.Unmarshal(r.Line, &members) // it counts as a break even if this fails
		v.fault(fmt.Sprintf("at %s a writer found that %s", timestamp(r.Time), members.Reason))
	}
	if r.Seq == v.checkpointed.Seq && r.mac != v.checkpointed.MAC {
		v.fault("the record is not the one that the checkpoint signed: the log was replaced")
	}
}

func (v *verifier) checkEnd() {
	if v.next > v.checkpointed.Seq {
		return
	}
	missing := span(v.next, v.checkpointed.Seq) + " checkpointed but missing"
	if v.report.Files == 0 {
		v.fault(missing + ": the log was deleted")
		return
	}
	v.line++
	v.fault(missing + ": the log was cut, or its newest file deleted")
}

func (v *verifier) fault(reason string) {
	if len(v.report.Breaks) < maxListedBreaks {
		v.report.Breaks = append(v.report.Breaks, BrokenError{File: v.path, Line: v.line, Seq: v.next, Reason: reason})
	}
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("record %d is", first)
	}
	return fmt.Sprintf("records %d to %d are", first, last)
}
