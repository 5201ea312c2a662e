package admin

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/state"
)

const (
	eventStreamMediaType = "text/event-stream"

	maxStreams          = 64
	maxStreamsPerCaller = 16
	// streamBacklog is how many records a stream keeps in memory. The rest wait on disk.
	streamBacklog = 64

	recheckInterval   = time.Second
	keepAliveInterval = 15 * time.Second
)

// streamCount bounds the open streams, and keeps one caller from taking them all.
type streamCount struct {
	mu       sync.Mutex
	total    int
	byCaller map[string]int
}

func (n *streamCount) enter(caller string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.total == maxStreams || n.byCaller[caller] == maxStreamsPerCaller {
		return NewProblem(http.StatusTooManyRequests, "too_many_streams", "at most %d streams are open at a time, and %d for one token; close one first",
			maxStreams, maxStreamsPerCaller)
	}
	if n.byCaller == nil {
		n.byCaller = map[string]int{}
	}
	n.total++
	n.byCaller[caller]++
	return nil
}

func (n *streamCount) leave(caller string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.total--
	if n.byCaller[caller]--; n.byCaller[caller] == 0 {
		delete(n.byCaller, caller)
	}
}

func (n *streamCount) open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.total
}

// streamRecords follows the log, and not the gateway. So it shows every process
// of the state directory, and a slow reader delays only itself.
func streamRecords(types []string) func(*server, *call) error {
	return func(s *server, c *call) error {
		filter := s.readFilter(&c.query, types)
		from := s.recordsFor(filter.decisions)
		start, err := streamStart(c, from)
		if err != nil {
			return err
		}
		if err := s.streams.enter(c.caller.Name); err != nil {
			return err
		}
		defer s.streams.leave(c.caller.Name)
		_ = c.control.SetReadDeadline(time.Time{}) // as in newCall
		c.writer.Header().Set("X-Accel-Buffering", "no")
		c.begin(http.StatusOK, eventStreamMediaType)
		st := &stream{server: s, call: c, filter: filter, from: from, at: start}
		if err := st.run(); err != nil && c.request.Context().Err() == nil && !st.broken {
			problem, _ := encode(s.problemOf(c, err)) // plain data always encodes
			return st.send(fmt.Appendf(nil, "event: problem\ndata: %s\n", problem))
		}
		return nil
	}
}

// streamStart prefers Last-Event-ID, since a browser reconnects to the URL it began with.
func streamStart(c *call, from state.Records) (uint64, error) {
	start, given := c.query.seq("after"), c.query.text("after") != ""
	if c.query.err != nil {
		return 0, c.query.err
	}
	if last := c.request.Header.Get("Last-Event-ID"); last != "" {
		seq, node, _ := strings.Cut(last, "@")
		var err error
		if start, err = strconv.ParseUint(seq, 10, 63); err != nil {
			return 0, badRequest("Last-Event-ID is not an id of the stream; send the last one that it gave")
		}
		if node != from.Name() {
			return 0, anotherLog()
		}
		given = true
	}
	newest, err := head(c.request.Context(), from)
	switch {
	case err != nil || !given:
		return newest, err
	case start > newest:
		return 0, anotherLog()
	}
	return start, nil
}

func anotherLog() *Problem {
	return NewProblem(http.StatusConflict, "another_log", "the place to go on from is not in this gateway's log; ask the node that gave it, or start afresh")
}

// eventID has the node, so that a load balancer cannot resume one log's stream in another.
func eventID(seq uint64, node string) string {
	return strings.TrimSuffix(strconv.FormatUint(seq, 10)+"@"+node, "@")
}

type stream struct {
	server *server
	call   *call
	filter recordFilter
	from   state.Records
	// at is the seq of the last record that was sent or filtered out.
	at       uint64
	lastSent time.Time
	// broken is set once the reader cannot be written to.
	broken bool
}

func (st *stream) run() error {
	ctx, stop := context.WithCancel(st.call.request.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop()
	entries, failed, start := make(chan state.Record, streamBacklog), make(chan error, 1), st.at
	reading.Go(func() {
		failed <- st.from.After(ctx, start, true, func(e state.Record) error {
			select {
			case entries <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	err := st.sendPlace()
	for err == nil {
		select {
		case first := <-entries:
			err = st.sendRecords(first, entries)
		case <-recheck.C:
			if err = st.checkCaller(); err == nil && time.Since(st.lastSent) >= keepAliveInterval {
				err = st.sendPlace()
			}
		case err = <-failed:
		case <-st.server.Closing:
			// Without a problem event, the reader reconnects and goes on from its last id.
			return nil
		}
	}
	return err
}

// sendPlace keeps the connection alive, and tells a reader with no events where to resume.
func (st *stream) sendPlace() error {
	return st.send(fmt.Appendf(nil, "id: %s\n\n", eventID(st.at, st.from.Name())))
}

// sendRecords checks the caller after reading, so that nothing recorded after a token's
// revocation reaches its holder.
func (st *stream) sendRecords(first state.Record, more <-chan state.Record) error {
	batch := []state.Record{first}
	for range len(more) {
		batch = append(batch, <-more)
	}
	var events []byte
	for _, entry := range batch {
		st.at = entry.Seq
		if view, wanted := st.filter.apply(entry); wanted {
			data, err := encode(view)
			if err != nil {
				return err
			}
			events = fmt.Appendf(events, "id: %s\ndata: %s\n", eventID(view.Seq, st.from.Name()), safetext.JSON(data))
		}
	}
	if events == nil {
		return nil
	}
	if err := st.checkCaller(); err != nil {
		return err
	}
	return st.send(events)
}

func (st *stream) checkCaller() error {
	caller, err := st.server.Authenticate(st.call.request)
	if err == nil && !caller.Role.Includes(st.call.route.role) {
		return lacksRole(caller, st.call.route.role)
	}
	return err
}

func (st *stream) send(events []byte) error {
	control := st.call.control
	_ = control.SetWriteDeadline(time.Now().Add(writeWait)) // as in newCall
	_, err := st.call.writer.Write(events)
	if err == nil {
		err = control.Flush()
	}
	st.lastSent, st.broken = time.Now(), err != nil
	return err
}
