package audit

import (
	"os"
	"time"
)

// Sizes.
const (
	maxLineBytes     = 1 << 20 // not counting the newline
	maxLabelBytes    = 256     // an event type, a Mission id or a likeness
	maxQueueBytes    = 8 << 20
	maxListedBreaks  = 100
	maxListedWriters = 1000    // in one log_crash
	maxKeyFileBytes  = 1 << 20 // what keyfile.Load accepts
)

// Waits.
const (
	batchWait      = 20 * time.Millisecond // lets appended records share one fsync
	retryInterval  = 100 * time.Millisecond
	followInterval = 50 * time.Millisecond
	queueWait      = 5 * time.Second
	anchorWait     = 5 * time.Second
	commitWait     = 15 * time.Second
)

// tuning has the limits that tests shrink, and the calls that they watch.
type tuning struct {
	fileBytes          int64
	lockWait           time.Duration
	checkpointInterval time.Duration
	summaryInterval    time.Duration
	write              func(*os.File, []byte, int64) (int, error)
	fsync              func(*os.File) error
}

var standard = tuning{
	fileBytes:          64 << 20,
	lockWait:           10 * time.Second,
	checkpointInterval: time.Second,
	summaryInterval:    10 * time.Second,
	write:              (*os.File).WriteAt,
	fsync:              (*os.File).Sync,
}
