package bundle

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Report is what Verify found. Its Summary is valid only if there is no fault.
type Report struct {
	Summary
	// Faults lists the first 100.
	Faults []Fault
}

// Fault is something wrong with a bundle.
type Fault struct {
	// Line counts the file's lines from 1.
	Line int64 `json:"line"`
	// Seq is the record's number in the log, or 0 if the line shows none.
	Seq    uint64 `json:"seq"`
	Reason string `json:"reason"`
}

func (f Fault) String() string {
	if f.Seq == 0 {
		return fmt.Sprintf("line %d: %s", f.Line, f.Reason)
	}
	return fmt.Sprintf("line %d, record %d: %s", f.Line, f.Seq, f.Reason)
}

// Verify checks a bundle, or those of a fleet's logs in a row, one line at a time. An error means that it could not be read.
func Verify(from io.Reader, keys Keys) (Report, error) {
	v := verifier{content: content{keys: keys}, next: 1}
	var whole *Summary
	finish := func() {
		if whole == nil {
			whole = new(v.summary)
		} else if len(v.faults) == 0 && !whole.Add(v.summary) {
			v.fault(0, "the bundle that ends here is of another Mission than the first, or repeats a log: it was added")
		}
	}
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLineBytes)
	for !v.aborted && lines.Scan() {
		if v.ended && len(v.faults) == 0 && len(v.summary.OtherLogs) > 0 && labelOf(lines.Bytes()).Type == typeStart {
			finish()
			v = verifier{content: content{keys: keys}, next: 1, line: v.line, faults: v.faults}
		}
		v.line++
		v.checkLine(lines.Bytes())
	}
	v.line++
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		v.fault(0, "the line is longer than 32 MiB: it was edited, or this is not a bundle")
	case err != nil:
		return Report{}, err
	case v.line == 1:
		v.fault(0, "the file is empty: it was cut, or the export failed")
	case !v.ended && !v.aborted:
		v.fault(0, "the signed end is missing"+v.after()+": the bundle was cut, or the export failed")
	}
	finish()
	return Report{*whole, v.faults}, nil
}

type verifier struct {
	content
	faults []Fault
	// aborted is set when more lines would only repeat a fault.
	aborted bool

	line    int64  // in the file
	next    int64  // the signed line number that should come
	unsound int64  // faulty lines since the last good one; each may stand for a missing one
	seq     uint64 // of the last good record
	ended   bool
}

// label is what a line says that it is.
type label struct {
	Type string `json:"event_type"`
	Seq  uint64 `json:"seq"`
}

func labelOf(text []byte) (l label) {
	_ = json.Unmarshal(text, &l) // a fault is reported with as much as can be read
	return l
}

func (v *verifier) checkLine(text []byte) {
	s, err := open(text, v.keys)
	if s.payload != nil {
		text = s.payload
	}
	l := labelOf(text)
	if err == nil {
		err = v.checkOrigin(s, l)
	}
	if err != nil {
		v.fault(l.Seq, err.Error())
		v.unsound++
		v.aborted = v.aborted || (v.line == 1 && errors.Is(err, errBadKey))
		return
	}
	v.checkPlace(s.Line, l)
	// After a fault the lines cannot be expected to agree.
	if len(v.faults) > 0 {
		return
	}
	if err := v.check(l.Type, s.payload); err != nil {
		v.fault(l.Seq, err.Error())
		v.aborted = errors.Is(err, errVersion)
	}
}

func (v *verifier) checkOrigin(s signed, l label) error {
	if typ, cty := mediaTypes(l.Type); s.Type != typ || s.ContentType != cty || s.Bundle == "" {
		return errors.New("the envelope was signed as something else than this line of a bundle: it was added")
	}
	if v.summary.BundleID == "" {
		v.summary.BundleID, v.summary.KeyID = s.Bundle, s.KeyID
	}
	if s.Bundle != v.summary.BundleID || s.KeyID != v.summary.KeyID {
		return errors.New("the line was signed for another bundle: it was moved in")
	}
	return nil
}

func (v *verifier) checkPlace(number int64, l label) {
	switch missing := number - v.next; {
	case missing < 0:
		v.fault(l.Seq, fmt.Sprintf("this was signed as line %d: it is out of order or repeated", number))
		return
	case v.ended:
		v.fault(l.Seq, "the line comes after the signed end: it was added")
	case missing > v.unsound && missing == 1:
		v.fault(l.Seq, fmt.Sprintf("the bundle's line %d is missing%s and before this: dropped, or moved out of order", v.next, v.after()))
	case missing > v.unsound:
		v.fault(l.Seq, fmt.Sprintf("the bundle's lines %d to %d are missing%s and before this: dropped, or moved out of order", v.next, number-1, v.after()))
	}
	v.next, v.unsound, v.seq = number+1, 0, max(v.seq, l.Seq)
	v.ended = v.ended || l.Type == typeEnd
}

func (v *verifier) after() string {
	if v.seq == 0 {
		return " after the start"
	}
	return fmt.Sprintf(" after record %d", v.seq)
}

func (v *verifier) fault(seq uint64, reason string) {
	v.faults = append(v.faults, Fault{Line: v.line, Seq: seq, Reason: reason})
	v.aborted = len(v.faults) == maxListedFaults
}
