package audit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/stall"
)

var errCommitSlow = errors.New("audit record did not reach the disk in time; check the disk of the state directory")

// Log writes to a directory's chain. It is safe for concurrent use, and must
// be closed. It delays Ctrl-Z while it has the directory's lock, so it must not
// be called from code that is already delaying Ctrl-Z.
type Log struct {
	queue        *queue
	repeats      *repeats
	writer       *writer
	checkpointer *checkpointer
	writerFile   *writerFile

	stop    context.CancelFunc // ends the workers
	workers sync.WaitGroup
	close   func() error
}

// Open joins the chain in o.Dir, making the directory and keys on first use.
//
// A log that was cut, deleted or damaged at its end still opens: Open records
// a break, which [Verify] reports from then on. Open fails if the keys are not
// the log's, or the checkpoint cannot be loaded or is not genuine.
func Open(o Options) (*Log, error) { return open(o, standard) }

func open(o Options, t tuning) (*Log, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	c, err := joinChain(o, t)
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	present, err := registerWriter(o.Dir)
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	q := newQueue()
	l := &Log{
		writerFile:   present,
		queue:        q,
		repeats:      &repeats{missions: map[string]*missionTally{}},
		writer:       &writer{queue: q, chain: c, logger: o.Logger},
		checkpointer: &checkpointer{options: o, chain: c, keys: &keyring{path: c.keys.path, set: c.keys.set}},
	}
	l.close = sync.OnceValue(l.shutDown)
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.workers.Go(func() { l.writer.run(ctx.Done()) })
	l.workers.Go(func() { l.checkpointer.run(ctx, t.checkpointInterval) })
	l.workers.Go(func() { every(ctx, t.summaryInterval, l.summarize) })
	return l, nil
}

// joinChain reads the checkpoint before the files, and those before the keys:
// the reverse of the order in which a racing process writes them.
func joinChain(o Options, t tuning) (*chain, error) {
	stored, err := loadCheckpoint(context.Background(), o)
	if err != nil {
		return nil, err
	}
	files, err := listFiles(o.Dir)
	if err != nil {
		return nil, err
	}
	keys, err := openKeyring(o.KeysDir, stored != "" || len(files) > 0)
	if err != nil {
		return nil, err
	}
	checkpointed, err := parseCheckpoint(keys, o.Name, stored)
	if err != nil {
		return nil, err
	}
	c := &chain{grown: make(chan struct{}, 1), dir: o.Dir, tuning: t, logger: o.Logger, keys: keys}
	_, err = c.reconcile(checkpointed)
	return c, err
}

// Commit writes the events next to each other, and returns once they are
// fsynced. After an error the caller must not act on them, though they may
// still reach the log.
func (l *Log) Commit(ctx context.Context, events ...Event) error {
	j := job{bodies: make([]body, len(events)), done: make(chan error, 1)}
	now := time.Now()
	for i, e := range events {
		var err error
		if j.bodies[i], err = encodeEvent(e, now); err != nil {
			return err
		}
	}
	if j.size() > maxQueueBytes {
		return errors.New("audit events of one commit exceed 8 MiB; commit them in parts")
	}
	if err := ctx.Err(); err != nil || len(events) == 0 {
		return err
	}
	if err := l.queue.push(ctx, j); err != nil {
		return err
	}
	limited, cancel := stall.WithTimeout(context.Background(), commitWait, errCommitSlow)
	defer cancel()
	select {
	case err := <-j.done:
		return err
	case <-limited.Done():
		return errCommitSlow
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Append queues an event, to be on disk within 100 ms. It waits while the
// queue is full, and fails while the log cannot be written. An event that it
// has accepted is kept through a failed write and written afterwards.
func (l *Log) Append(e Event) error {
	b, err := encodeEvent(e, time.Now())
	if err != nil {
		return err
	}
	return l.queue.push(context.Background(), job{bodies: []body{b}})
}

// AppendRepeatable is Append for events that an agent can cause at will. Past
// an allowance for each likeness and one for each Mission, events are counted
// in "repeated" records instead of being listed. Those records show the first
// 256 bytes of the likeness, so it must hold no secret.
func (l *Log) AppendRepeatable(likeness string, e Event) error {
	now := time.Now()
	b, err := encodeEvent(e, now)
	if err != nil {
		return err
	}
	if counted, err := l.count(e.MissionID, kind{e.Type, likeness}, len(b), now); counted || err != nil {
		return err
	}
	return l.queue.push(context.Background(), job{bodies: []body{b}})
}

// Count is AppendRepeatable for a small event that has not been made yet, so that a flood
// costs little. Unless it reports the event as counted, the caller must Append it.
func (l *Log) Count(likeness, eventType, missionID string) (counted bool, err error) {
	return l.count(missionID, kind{eventType, likeness}, 0, time.Now())
}

func (l *Log) count(missionID string, k kind, size int, now time.Time) (counted bool, err error) {
	if err := l.queue.refusal(); err != nil {
		return false, err
	}
	listed, err := l.repeats.shouldList(missionID, k, size, now)
	return !listed && err == nil, err
}

// summarize writes the counts of repeated events, or keeps them while the log cannot be written.
func (l *Log) summarize(context.Context) {
	if l.queue.refusal() == nil {
		l.queue.force(l.repeats.summarize(time.Now()))
	}
}

// Close writes what is queued or counted, and saves a checkpoint, so the Anchor
// must still be usable. Later calls return the same result. A process that ends
// without it is recorded as a crash.
func (l *Log) Close() error { return l.close() }

func (l *Log) shutDown() error {
	l.queue.close()
	l.repeats.close()
	l.stop()
	l.workers.Wait()
	l.queue.force(l.repeats.summarize(time.Now()))
	l.writer.flush()
	var lost error
	if l.writer.cause != nil {
		lost = fmt.Errorf("audit log closed with %d records unwritten: %w; free space or mend the cause", len(l.writer.unwritten), l.writer.cause)
	}
	// A writer that lost records keeps its file, so that the next writer records a crash.
	return errors.Join(lost, l.checkpointer.save(context.Background()), l.writerFile.close(lost == nil))
}

func every(ctx context.Context, interval time.Duration, do func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do(ctx)
		case <-ctx.Done():
			return
		}
	}
}
