package config

import (
	"cmp"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
)

// Limits holds the sizes, counts and waits that an operator may change.
type Limits struct {
	limit.Limits
	BodyBytes, ParsedBodyBytes int64
	DiskReserveBytes           int64
	InflationRatio             int64
	BodyWait, Idle, Shutdown   time.Duration
}

// defaultLimits leaves at zero the limits that complete derives.
var defaultLimits = Limits{
	Limits: limit.Limits{
		Connections: 2048, Requests: 2048, LargeHeads: 64, PendingConnections: 1024,
		RequestsPerSecond: 1000, QueriesPerSecond: 2000, CertificatesPerSecond: 50,
		ChildrenPerMinute: 300, LogBytesPerHour: 1 << 30,
		SpoolMemoryBytes: 64 << 20, ParseMemoryBytes: 256 << 20,
	},
	BodyBytes: 1 << 30, ParsedBodyBytes: 32 << 20, DiskReserveBytes: 256 << 20, InflationRatio: 200,
	BodyWait: 2 * time.Minute, Idle: 30 * time.Minute, Shutdown: 10 * time.Second,
}

// complete derives unset limits from related ones, so that raising one key is enough.
func (l *Limits) complete() {
	const huge = 1 << 60
	times := func(factor, value int64) int64 { return factor * min(value, huge) }
	l.UpstreamConnections = cmp.Or(l.UpstreamConnections, max(4096, times(2, l.Requests)))
	l.TotalPendingConnections = cmp.Or(l.TotalPendingConnections, times(4, l.PendingConnections))
	l.SpoolBytes = cmp.Or(l.SpoolBytes, max(4<<30, l.BodyBytes))
	l.TotalSpoolBytes = cmp.Or(l.TotalSpoolBytes, times(4, l.SpoolBytes))
	l.TotalSpoolMemoryBytes = cmp.Or(l.TotalSpoolMemoryBytes, times(4, l.SpoolMemoryBytes))
	l.TotalParseMemoryBytes = cmp.Or(l.TotalParseMemoryBytes, times(2, l.ParseMemoryBytes))
}

func (l *Limits) fields() yamlfile.Fields {
	const day = 24 * time.Hour
	count, size := aboveZero(yamlfile.Node.Count), aboveZero(yamlfile.Node.Size)
	return yamlfile.Fields{
		"connections":               yamlfile.Into(&l.Connections, count),
		"upstream_connections":      yamlfile.Into(&l.UpstreamConnections, count),
		"pending_connections":       yamlfile.Into(&l.PendingConnections, count),
		"total_pending_connections": yamlfile.Into(&l.TotalPendingConnections, count),
		"requests":                  yamlfile.Into(&l.Requests, count),
		"large_heads":               yamlfile.Into(&l.LargeHeads, count),

		"requests_per_second":     yamlfile.Into(&l.RequestsPerSecond, count),
		"queries_per_second":      yamlfile.Into(&l.QueriesPerSecond, count),
		"certificates_per_second": yamlfile.Into(&l.CertificatesPerSecond, count),
		"children_per_minute":     yamlfile.Into(&l.ChildrenPerMinute, count),
		"log_bytes_per_hour":      yamlfile.Into(&l.LogBytesPerHour, size),

		"body_bytes":               yamlfile.Into(&l.BodyBytes, yamlfile.Node.Size),
		"parsed_body_bytes":        yamlfile.Into(&l.ParsedBodyBytes, readParsedSize),
		"spool_bytes":              yamlfile.Into(&l.SpoolBytes, size),
		"total_spool_bytes":        yamlfile.Into(&l.TotalSpoolBytes, size),
		"spool_memory_bytes":       yamlfile.Into(&l.SpoolMemoryBytes, size),
		"total_spool_memory_bytes": yamlfile.Into(&l.TotalSpoolMemoryBytes, size),
		"parse_memory_bytes":       yamlfile.Into(&l.ParseMemoryBytes, size),
		"total_parse_memory_bytes": yamlfile.Into(&l.TotalParseMemoryBytes, size),
		"disk_reserve_bytes":       yamlfile.Into(&l.DiskReserveBytes, yamlfile.Node.Size),
		"inflation_ratio":          yamlfile.Into(&l.InflationRatio, count),

		"body_wait": yamlfile.Into(&l.BodyWait, yamlfile.Duration(time.Second, 7*day)),
		"idle":      yamlfile.Into(&l.Idle, yamlfile.Duration(time.Second, 7*day)),
		"shutdown":  yamlfile.Into(&l.Shutdown, yamlfile.Duration(0, day)),
	}
}

// aboveZero refuses 0, which some would read as "none" and others as "no limit".
func aboveZero(read func(yamlfile.Node) (int64, error)) func(yamlfile.Node) (int64, error) {
	return func(n yamlfile.Node) (int64, error) {
		value, err := read(n)
		if err == nil && value == 0 {
			return 0, n.Fail("0 would refuse everything", "to lift the limit, write a large number")
		}
		return value, err
	}
}

func readParsedSize(n yamlfile.Node) (int64, error) {
	size, err := n.Size()
	if size > 512<<20 {
		return 0, n.Fail("such a body is held in memory", "choose at most 512MiB")
	}
	return size, err
}
