package limit

import (
	"context"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/tokenbucket"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// paceWait is how long a client that is too fast is slowed before it is refused. Many
	// clients never retry, and one that waits costs no CPU.
	paceWait = time.Second
	// turnWait is how long work waits for other work to end.
	turnWait = 10 * time.Second
	headWait = 2 * time.Second
)

// Share is what one family uses of a gateway. Each Take that succeeds is owed its Give.
type Share struct {
	table *Table

	connections, upstreams, requests, largeHeads, calls, answers gauge
	spool, spoolMemory                                           gauge
	memory                                                       [memoryUses]queuedGauge

	requestRate, queryRate, certificateRate, childRate, logRate tokenbucket.Bucket
}

// TakeConnection counts a connection from the sandbox.
func (s *Share) TakeConnection() error {
	if limit := s.table.limits().Connections; !s.connections.take(1, limit) {
		return reached("connections", "%d connections open", limit, retrySoon)
	}
	return nil
}

// GiveConnection undoes TakeConnection.
func (s *Share) GiveConnection() { s.connections.give(1) }

// TakeUpstream counts a connection to an upstream, from the start of its dial.
func (s *Share) TakeUpstream() error {
	if limit := s.table.limits().UpstreamConnections; !s.upstreams.take(1, limit) {
		return reached("upstream_connections", "%d connections to upstreams", limit, retrySoon)
	}
	return nil
}

// GiveUpstream undoes TakeUpstream.
func (s *Share) GiveUpstream() { s.upstreams.give(1) }

// TakeLargeHead counts a connection that is in the middle of a large head.
func (s *Share) TakeLargeHead() error {
	if limit := s.table.limits().LargeHeads; !s.largeHeads.await(context.Background(), 1, limit, headWait) {
		return reached("large_heads", "%d large heads arriving at once", limit, retrySoon)
	}
	return nil
}

// GiveLargeHead undoes TakeLargeHead.
func (s *Share) GiveLargeHead() { s.largeHeads.give(1) }

// TakeRequest counts a request, and waits for its turn. No record may be dropped, so
// the log's limit acts here, before there is anything to record.
func (s *Share) TakeRequest(ctx context.Context) error {
	limits, now := s.table.limits(), s.table.now()
	logWait, ok := s.logRate.Take(perHour(limits.LogBytesPerHour), 0, now, paceWait)
	if !ok {
		return reached("log_bytes_per_hour", "%d bytes an hour written to the audit log", limits.LogBytesPerHour, logWait)
	}
	if !s.requests.take(1, limits.Requests) {
		return reached("requests", "%d requests under way", limits.Requests, retrySoon)
	}
	wait, err := s.requestTurn(limits, now)
	if err == nil {
		err = sleep(ctx, max(wait, logWait))
	}
	if err != nil {
		s.GiveRequest()
	}
	return err
}

// GiveRequest undoes TakeRequest.
func (s *Share) GiveRequest() { s.requests.give(1) }

// Pace charges work that is no request to the rate of requests, and waits for its turn.
func (s *Share) Pace(ctx context.Context) error {
	wait, err := s.requestTurn(s.table.limits(), s.table.now())
	if err != nil {
		return err
	}
	return sleep(ctx, wait)
}

// OverRate is Pace without the wait. It reports whether the rate is used up.
func (s *Share) OverRate() bool {
	_, ok := s.requestRate.Take(perSecond(s.table.limits().RequestsPerSecond), 1, s.table.now(), 0)
	return !ok
}

func (s *Share) requestTurn(limits *Limits, now time.Duration) (time.Duration, error) {
	wait, ok := s.requestRate.Take(perSecond(limits.RequestsPerSecond), 1, now, paceWait)
	if !ok {
		return 0, reached("requests_per_second", "%d requests a second", limits.RequestsPerSecond, wait)
	}
	return wait, nil
}

// Query charges a DNS query. It never waits, since one loop answers everybody's.
func (s *Share) Query() error {
	limit := s.table.limits().QueriesPerSecond
	if wait, ok := s.queryRate.Take(perSecond(limit), 1, s.table.now(), 0); !ok {
		return reached("queries_per_second", "%d DNS queries a second", limit, wait)
	}
	return nil
}

// Certificate charges the signing of a certificate, and waits for its turn.
func (s *Share) Certificate(ctx context.Context) error {
	limit := s.table.limits().CertificatesPerSecond
	wait, ok := s.certificateRate.Take(perSecond(limit), 1, s.table.now(), paceWait)
	if !ok {
		return reached("certificates_per_second", "certificates for %d new hosts a second", limit, wait)
	}
	return sleep(ctx, wait)
}

// Child charges an attempt to create a child Mission.
func (s *Share) Child() error {
	limit := s.table.limits().ChildrenPerMinute
	if wait, ok := s.childRate.Take(perMinute(limit), 1, s.table.now(), 0); !ok {
		return reached("children_per_minute", "%d new children a minute", limit, wait)
	}
	return nil
}

// TakeCall waits until no other call of the family compiles a Mission, so that it has
// one place at most in the queue that all families share.
func (s *Share) TakeCall(ctx context.Context) error {
	if s.calls.await(ctx, 1, 1, turnWait) {
		return nil
	}
	refusal := mission.Refuse(mission.QuotaExceeded, "%s takes a family's calls one at a time, and too many are waiting", mission.InternalHost)
	refusal.RetryAfter = retrySoon
	return refusal.WithStatus(http.StatusTooManyRequests).ForNow()
}

// GiveCall undoes TakeCall.
func (s *Share) GiveCall() { s.calls.give(1) }

// TakeAnswer counts an answer of the gateway's own while it is sent. Refusals are among
// them, so there is room for one connection's streams beyond limits.requests.
func (s *Share) TakeAnswer() bool {
	const streams = 250
	return s.answers.take(1, s.table.limits().Requests+streams)
}

// GiveAnswer undoes TakeAnswer.
func (s *Share) GiveAnswer() { s.answers.give(1) }

// Logged charges bytes that were written to the audit log or the store.
func (s *Share) Logged(bytes int) {
	s.logRate.Take(perHour(s.table.limits().LogBytesPerHour), int64(bytes), s.table.now(), 2*tokenbucket.MaxDebt)
}

// ShareOf returns the Share of a session whose gateway gave it one as its Meter.
func ShareOf(session *lease.Session) *Share { return session.Meter.(*Share) }
