package audit

import (
	"fmt"
	"time"

	"go.uber.org/zap"
)

// writer moves jobs from the queue to the chain, many to one fsync. One
// goroutine uses it at a time.
type writer struct {
	queue  *queue
	chain  *chain
	logger *zap.Logger

	cause     error  // of the last write's failure
	unwritten []body // acknowledged, and not yet in the file
}

func (w *writer) run(stop <-chan struct{}) {
	for w.await(stop) {
		w.flush()
	}
}

// await returns when it is time to write, or false when it is time to stop.
func (w *writer) await(stop <-chan struct{}) bool {
	pause := retryInterval
	if w.cause == nil {
		pause = batchWait
		select {
		case <-w.queue.ready:
		case <-stop:
			return false
		}
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-w.queue.urgent:
	case <-timer.C:
	case <-stop:
		return false
	}
	return true
}

func (w *writer) flush() {
	jobs := w.queue.take()
	bodies := w.unwritten
	for _, j := range jobs {
		bodies = append(bodies, j.bodies...)
	}
	if len(bodies) == 0 {
		return
	}
	placed, err := w.chain.extend(bodies)
	if placed {
		w.unwritten = nil
	}
	for _, j := range jobs {
		if !placed && j.done == nil {
			w.unwritten = append(w.unwritten, j.bodies...)
		}
	}
	// The failure is noted first, so that a caller whose Commit failed sees Append fail too.
	err = w.noteOutcome(err)
	for _, j := range jobs {
		if j.done != nil {
			j.done <- err
		}
	}
}

// noteOutcome begins or ends an outage, and returns the error that callers get.
func (w *writer) noteOutcome(cause error) (failure error) {
	wasFailing := w.cause != nil
	w.cause = cause
	switch {
	case cause != nil && !wasFailing:
		w.logger.Error("audit log cannot be written; refusing records until it can", zap.Error(cause))
	case cause == nil && wasFailing:
		w.logger.Info("audit log is being written again")
	}
	if cause != nil {
		failure = fmt.Errorf("audit log cannot be written: %w; free space or mend the cause, and it resumes by itself", cause)
		if !wasFailing || len(w.unwritten) == 0 {
			w.unwritten = append(w.unwritten, outageBody(time.Now(), cause))
		}
	}
	w.queue.setFailure(failure)
	return failure
}
