package admin

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const namespace = "egress_pep"

// Metrics counts what one process does. Every label's values are words of this
// program: no agent or caller chooses one, so their number is bounded.
type Metrics struct {
	registry          *prometheus.Registry
	requests, queries verdictCounter
	calls, reloads    *prometheus.CounterVec
	reloadOK          prometheus.Gauge
}

// verdictCounter keeps the usual case at hand, so that it costs one atomic add.
type verdictCounter struct {
	all       *prometheus.CounterVec
	permitted prometheus.Counter
}

// NewMetrics returns metrics for one handler.
func NewMetrics(version string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
		m.registry.MustRegister(vector)
		return vector
	}
	verdicts := func(name, help string, usual ...mission.Reason) verdictCounter {
		all := counter(name, help, "outcome", "reason")
		// A series that starts at 0 shows its first increase.
		for _, reason := range append(usual, mission.OutOfAuthority, mission.MissionInactive, mission.StaleState, mission.StateUnavailable) {
			all.WithLabelValues("refused", string(reason))
		}
		return verdictCounter{all, all.WithLabelValues("permitted", "")}
	}
	gauge := func(name, help string, labels prometheus.Labels) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help, ConstLabels: labels})
	}
	m.requests = verdicts("requests_total", "Agents' requests and connections, counted when they end.",
		mission.ParameterViolation, mission.ApprovalRequired, mission.QuotaExceeded)
	m.queries = verdicts("dns_queries_total", "Agents' DNS queries.")
	m.calls = counter("admin_requests_total", "Requests to the admin API.", "operation", "status")
	m.reloads = counter("config_reloads_total", "Reloads of the config.", "result")
	m.reloads.WithLabelValues("ok")
	m.reloads.WithLabelValues("failed")
	m.reloadOK = gauge("config_last_reload_successful", "0 if the last reload failed.", nil)
	m.reloadOK.Set(1)
	build := gauge("build_info", "The program's version.", prometheus.Labels{"version": version})
	build.Set(1)
	m.registry.MustRegister(m.reloadOK, build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// CountVerdict counts a verdict. It does not block.
func (m *Metrics) CountVerdict(v permits.Verdict) {
	counter := &m.requests
	// Not by Method: an agent can name its own "DNS".
	if v.EvaluationID == "" {
		counter = &m.queries
	}
	switch {
	case v.Refusal == nil:
		counter.permitted.Inc()
	case !evidence.IsRefusal(v.Permitted, v.Left, v.Refusal):
		counter.all.WithLabelValues("failed", string(v.Refusal.Reason)).Inc()
	default:
		counter.all.WithLabelValues("refused", string(v.Refusal.Reason)).Inc()
	}
}

// Reloaded counts a reload of the config, with its error if it failed.
func (m *Metrics) Reloaded(err error) {
	result, ok := "ok", 1.0
	if err != nil {
		result, ok = "failed", 0
	}
	m.reloads.WithLabelValues(result).Inc()
	m.reloadOK.Set(ok)
}

// WatchCertificate reports when the admin listener's certificate ends.
func (m *Metrics) WatchCertificate(certificate *Certificate) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Namespace: namespace, Name: "admin_certificate_expiry_timestamp_seconds", Help: "When the admin listener's certificate ends."},
		func() float64 { return float64(certificate.current().Leaf.NotAfter.Unix()) }))
}

func (m *Metrics) countCall(operation string, status int) {
	m.calls.WithLabelValues(cmp.Or(operation, "none"), strconv.Itoa(status)).Inc()
}

func (s *server) metrics(c *call) error {
	families, err := s.Metrics.registry.Gather()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	format := expfmt.NewFormat(expfmt.TypeTextPlain)
	encoder := expfmt.NewEncoder(&text, format)
	for _, family := range families {
		if err := encoder.Encode(family); err != nil {
			return err
		}
	}
	c.write(http.StatusOK, string(format), text.Bytes())
	return nil
}

// stateCollector reads what is not counted as it happens, at each scrape.
type stateCollector struct {
	server                                        *server
	ready, streams, missions, approvals, gateways *prometheus.Desc
}

func newStateCollector(s *server) stateCollector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
	}
	return stateCollector{
		server:    s,
		ready:     describe("ready", "1 while the gateway holds a lease and can decide requests."),
		streams:   describe("admin_streams", "Open streams of records."),
		missions:  describe("missions", "Missions in the store.", "state"),
		approvals: describe("approvals_pending", "Requests in the store that wait for a person."),
		gateways:  describe("gateways", "Gateways of the store that a revocation would wait for."),
	}
}

func (sc stateCollector) Describe(to chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{sc.ready, sc.streams, sc.missions, sc.approvals, sc.gateways} {
		to <- description
	}
}

func (sc stateCollector) Collect(to chan<- prometheus.Metric) {
	set := func(description *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	census, err := sc.server.Authority.Census(context.Background())
	if err != nil {
		to <- prometheus.NewInvalidMetric(sc.missions, err)
		return
	}
	set(sc.ready, map[bool]float64{true: 1}[sc.server.ready()])
	set(sc.streams, float64(sc.server.streams.open()))
	for state, count := range census.Missions {
		set(sc.missions, float64(count), string(state))
	}
	set(sc.approvals, float64(census.PendingApprovals))
	set(sc.gateways, float64(census.Gateways))
}
