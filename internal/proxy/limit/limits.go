// Package limit keeps one sandbox from using up a gateway. Each family of Missions
// has a Share of it, and connections that have shown no Mission are counted in PendingConns.
//
// A Share's checks are atomic operations, and allocate only to wait or to refuse.
// Every refusal is a *mission.Refusal that names the config's key.
package limit

import (
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// Limits are for one family, but for the Total ones, which are for the process, and
// PendingConnections, which is for one source. docs/reference/limits.md explains each.
type Limits struct {
	Connections, UpstreamConnections, Requests, LargeHeads int64
	PendingConnections, TotalPendingConnections            int64

	RequestsPerSecond, QueriesPerSecond, CertificatesPerSecond int64
	ChildrenPerMinute, LogBytesPerHour                         int64

	SpoolBytes, TotalSpoolBytes             int64
	SpoolMemoryBytes, TotalSpoolMemoryBytes int64
	ParseMemoryBytes, TotalParseMemoryBytes int64
}

// reached is the refusal for a family's own limit. what takes the limit's value.
func reached(key, what string, limit int64, retry time.Duration) *mission.Refusal {
	refusal := mission.Refuse(mission.QuotaExceeded, "this Mission and its family may have "+what+", which is limits.%s", limit, key)
	refusal.RetryAfter = retry
	return refusal.At("limits." + key).WithStatus(http.StatusTooManyRequests).ForNow()
}

// Busy is the refusal for a limit of the whole gateway, which may be others' doing.
// what takes the limit's value.
func Busy(key, what string, limit int64) *mission.Refusal {
	refusal := mission.Refuse(mission.QuotaExceeded, "the gateway "+what+", which is limits.%s", limit, key)
	refusal.RetryAfter = retrySoon
	return refusal.At("limits." + key).WithStatus(http.StatusServiceUnavailable).ForNow()
}

// ConnectionsKey is the Constraint of a refusal after which the connection must close.
const ConnectionsKey = "limits.connections"

// retrySoon is the advice where nobody knows when there will be room.
const retrySoon = time.Second
