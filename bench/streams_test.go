//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

// eventDelay is the median time from the upstream's write of an event to the client's read.
func (r *rig) eventDelay(via proxy) time.Duration {
	request := newRequest(http.MethodGet, apiHost, r.streams, "/events", nil, -1)
	c, err := r.connect(via, request)
	must(r.b, err)
	defer c.Close()
	body, err := c.open(request)
	must(r.b, err)
	var delays []time.Duration
	for lines := bufio.NewScanner(body); lines.Scan(); {
		var sent time.Duration
		now := time.Since(epoch)
		if _, err := fmt.Sscanf(lines.Text(), "data: %d", &sent); err == nil {
			delays = append(delays, now-sent)
		}
	}
	if len(delays) != eventsPerStream {
		r.b.Fatalf("%s passed on %d events", via.name, len(delays))
	}
	return median(delays)
}

func BenchmarkEvents(b *testing.B) {
	r := newRig(b)
	ours, bare := r.gateway("").agent(), r.bareProxy()
	var byOurs, byBare []time.Duration
	for range *rounds {
		direct := r.eventDelay(proxy{})
		byOurs, byBare = append(byOurs, r.eventDelay(ours)-direct), append(byBare, r.eventDelay(bare)-direct)
	}
	ratio := median(byOurs).Seconds() / median(byBare).Seconds()
	report("Delay added to an event, scrubbed", fmt.Sprintf("%d µs", median(byOurs).Microseconds()), fmt.Sprintf("bare goproxy: %d µs", median(byBare).Microseconds()),
		fmt.Sprintf("%.2f x, for at most 1.10 x", ratio), ratio <= 1.1)
}

// openStreams spreads n idle streams over the routes, each on a connection of its own.
func (r *rig) openStreams(n int, ways ...proxy) []*connection {
	request, open := newRequest(http.MethodGet, apiHost, r.streams, "/idle", nil, -1), make([]*connection, n)
	r.together(connections, func(worker int) (err error) {
		for i := worker; i < n && err == nil; i += connections {
			var body io.Reader
			if open[i], err = r.connect(ways[i%len(ways)], request); err == nil {
				body, err = open[i].open(request)
			}
			if err == nil {
				_, err = body.Read(make([]byte, 64))
			}
		}
		return err
	})
	return open
}

func BenchmarkRevoke(b *testing.B) {
	r := newRig(b)
	r.revocations("`revoke` with 1,000 streams, on one gateway", 75*time.Millisecond, r.gateway(""))
}

func BenchmarkFleet(b *testing.B) {
	r := newRig(b)
	database := pgtest.Private(b)
	database.Stop()
	database.Start(b, "fsync=on")
	store := "store: " + pgtest.URL(database.Addr, database.NewDatabase(b))
	r.revocations("The same on three, with PostgreSQL", 250*time.Millisecond, r.gateway(store), r.gateway(store), r.gateway(store))
}

// revocations times the command from its start to its exit, by which every stream has been cut.
func (r *rig) revocations(work string, target time.Duration, fleet ...*gateway) {
	var times []time.Duration
	for i := range 6 * *rounds / len(fleet) {
		m := fleet[0].create(r.mission(50))
		var ways []proxy
		for _, g := range fleet {
			ways = append(ways, g.under(m))
		}
		open := r.openStreams(1000, ways...)
		stopProfile := fleet[0].profile(r.b, fmt.Sprintf("of-%d-%d", len(fleet), i))
		command, began := fleet[0].command("mission", "revoke", m.ID), time.Now()
		must(r.b, command.Run())
		times = append(times, time.Since(began))
		stopProfile()
		for _, c := range open {
			must(r.b, c.SetReadDeadline(time.Now().Add(time.Second)))
			if _, err := io.Copy(io.Discard, c); os.IsTimeout(err) {
				r.b.Fatal("a stream outlived its revocation")
			}
		}
		closeAll(open)
	}
	// By nearest rank, which is the slowest of fewer than 100.
	p99 := quantile(times, 0.989)
	report(work, fmt.Sprintf("p99 %s, median %s, of %d", milliseconds(p99), milliseconds(median(times)), len(times)), "", "p99 of "+milliseconds(target), p99 <= target)
}

func BenchmarkMemory(b *testing.B) {
	const streams, perStream, atPeak = 5000, 128 << 10, 100e6
	r := newRig(b)
	g := r.gateway("")
	ours, before := g.agent(), g.memory("VmRSS")
	open := r.openStreams(streams, ours)
	each := (g.memory("VmRSS") - before) / streams
	closeAll(open)
	report("Memory for each of 5,000 idle streams", fmt.Sprintf("%.0f KiB", each/1024), "", "128 KiB", each <= perStream)

	const downloadBytes, pushBytes = 1e9, 800e6
	must(b, os.Truncate(r.write("bulk/large", nil), downloadBytes))
	g = r.gateway("")
	must(b, r.once(g.agent(), newRequest(http.MethodGet, apiHost, r.nginx, "/bulk/large", nil, downloadBytes)))
	report("Peak memory in a 1 GB download", fmt.Sprintf("%.0f MB", g.memory("VmHWM")/1e6), "", "100 MB", g.memory("VmHWM") < atPeak)
	g = r.gateway("")
	r.push(g.agent(), pushBytes)
	report("Peak memory in an 800 MB upload", fmt.Sprintf("%.0f MB", g.memory("VmHWM")/1e6), "", "100 MB", g.memory("VmHWM") < atPeak)
}

func (r *rig) push(via proxy, size int) {
	head := request{host: apiHost, port: r.streams}
	c, err := r.connect(via, head)
	must(r.b, err)
	defer c.Close()
	_, err = fmt.Fprintf(c, "POST /push HTTP/1.1\r\nHost: %s:%s\r\nContent-Length: %d\r\n\r\n", apiHost, r.streams, size)
	for part, left := text(1e6), size; left > 0 && err == nil; left -= len(part) {
		_, err = c.Write(part[:min(left, len(part))])
	}
	must(r.b, err)
	body, err := c.open(head)
	must(r.b, err)
	if arrived, err := io.ReadAll(body); err != nil || strings.TrimSpace(string(arrived)) != fmt.Sprint(size) {
		r.b.Fatalf("the upstream received %s bytes: %v", arrived, err)
	}
}
