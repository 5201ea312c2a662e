package audit

import (
	"context"
	"errors"
	"iter"
)

// ReadAll is [Read] for several logs, and tells each which of dirs a record is from.
// Each log keeps its own order; between logs, the earlier time goes first, which is as
// good as the writers' clocks. Under Follow, each poll is ordered by itself.
func ReadAll(ctx context.Context, dirs []string, q Query, each func(log int, e Entry) error) error {
	readers := make([]*reader, len(dirs))
	for i, dir := range dirs {
		readers[i] = &reader{dir: dir, query: q, scanner: newScanner()}
	}
	err := q.poll(ctx, func() error { return merge(ctx, readers, each) })
	for _, r := range readers {
		if r.broken != nil && errors.Is(err, ctx.Err()) {
			return r.broken
		}
	}
	return err
}

// merge keeps only one record of each log in memory.
func merge(ctx context.Context, readers []*reader, each func(int, Entry) error) error {
	heads := make([]head, len(readers))
	for i, r := range readers {
		next, stop := iter.Pull2(r.entries(ctx))
		defer stop()
		heads[i].next = next
		if err := heads[i].advance(); err != nil {
			return err
		}
	}
	for {
		earliest := -1
		for i := range heads {
			if heads[i].present && (earliest < 0 || heads[i].entry.Time.Before(heads[earliest].entry.Time)) {
				earliest = i
			}
		}
		if earliest < 0 {
			return nil
		}
		if err := each(earliest, heads[earliest].entry); err != nil {
			return err
		}
		if err := heads[earliest].advance(); err != nil {
			return err
		}
	}
}

// head is a log's next record.
type head struct {
	next    func() (Entry, error, bool)
	entry   Entry
	present bool
}

func (h *head) advance() (err error) {
	h.entry, err, h.present = h.next()
	return err
}

var errStopped = errors.New("no more records are wanted")

func (r *reader) entries(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		r.each = func(e Entry) error {
			if !yield(e, nil) {
				return errStopped
			}
			return nil
		}
		if err := r.catchUp(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(Entry{}, err)
		}
	}
}
