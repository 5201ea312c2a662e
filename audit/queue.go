package audit

import (
	"context"
	"errors"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/stall"
)

var (
	errClosed    = errors.New("audit log is closed")
	errQueueFull = errors.New("audit log is not keeping up: its queue stayed full; check the disk of the state directory")
)

// job is records that must be adjacent in the log.
type job struct {
	bodies []body
	// done, if set, is buffered and receives the outcome. A job without it was acknowledged
	// when it was queued, and is kept until it is written.
	done chan error
}

func (j job) size() (n int) {
	for _, b := range j.bodies {
		n += len(b) + maxFrameBytes
	}
	return n
}

// queue carries jobs from callers to the writer.
type queue struct {
	ready  chan struct{} // there are jobs
	urgent chan struct{} // someone is waiting for them to be written

	mu      sync.Mutex // guards what follows
	jobs    []job
	bytes   int
	room    chan struct{} // closed to wake those who found the queue full
	failure error         // why the last write failed
	closed  bool
}

func newQueue() *queue {
	return &queue{ready: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

// push waits for room, within limits.
func (q *queue) push(ctx context.Context, j job) error {
	room, err := q.offer(j)
	if room == nil {
		return err
	}
	ctx, cancel := stall.WithTimeout(ctx, queueWait, errQueueFull)
	defer cancel()
	for room != nil {
		select {
		case <-room:
			room, err = q.offer(j)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

// offer queues a job, refuses it, or returns a channel on which to wait for room.
func (q *queue) offer(j job) (<-chan struct{}, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.refusalLocked(); err != nil {
		return nil, err
	}
	if q.bytes+j.size() > maxQueueBytes {
		if q.room == nil {
			q.room = make(chan struct{})
		}
		notify(q.urgent)
		return q.room, nil
	}
	q.addLocked(j)
	return nil, nil
}

// force queues the log's own records, whose number is bounded elsewhere.
func (q *queue) force(bodies []body) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(bodies) > 0 {
		q.addLocked(job{bodies: bodies})
	}
}

func (q *queue) addLocked(j job) {
	q.jobs = append(q.jobs, j)
	q.bytes += j.size()
	notify(q.ready)
	if j.done != nil || q.bytes > maxQueueBytes/8 {
		notify(q.urgent)
	}
}

// refusal returns why jobs are refused at present, or nil.
func (q *queue) refusal() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.refusalLocked()
}

func (q *queue) refusalLocked() error {
	if q.closed {
		return errClosed
	}
	return q.failure
}

func (q *queue) take() []job {
	q.mu.Lock()
	defer q.mu.Unlock()
	jobs := q.jobs
	q.jobs, q.bytes = nil, 0
	drain(q.ready)
	drain(q.urgent)
	q.wakeLocked()
	return jobs
}

func (q *queue) setFailure(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = err
	q.wakeLocked()
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.wakeLocked()
}

func (q *queue) wakeLocked() {
	if q.room != nil {
		close(q.room)
		q.room = nil
	}
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func drain(signal <-chan struct{}) {
	select {
	case <-signal:
	default:
	}
}
