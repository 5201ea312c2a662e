//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"
)

func BenchmarkReads(b *testing.B) {
	r := newRig(b)
	reads := load{request: r.read(), clients: connections}
	results := alternate(b, r.contender(r.gateway("").agent(), reads), r.contender(r.bareProxy(), reads), r.contender(r.squid(), reads))
	compare("1 KB reads", "/s", results[0], results[1], 0.95)
	compare("1 KB reads", "/s", results[0], results[2], 1.5)
}

func BenchmarkWrites(b *testing.B) {
	r := newRig(b)
	ours, free := r.gateway("").agent(), load{request: r.writeTo("/write/free"), clients: connections}
	counted := r.contender(ours, load{request: r.writeTo("/write/counted"), clients: connections})
	counted.name += "-counted"
	results := alternate(b, r.contender(ours, free), counted, r.contender(r.bareProxy(), free))
	compare("2 KB JSON writes", "/s", results[0], results[2], 0.7)
	compare("The same under `max_calls`", "/s", results[1], results[2], 0.35)
}

func BenchmarkConnections(b *testing.B) {
	r := newRig(b)
	reads := load{request: r.read(), clients: connections, reconnects: true}
	results := alternate(b, r.contender(r.gateway("").agent(), reads), r.contender(r.bareProxy(), reads))
	compare("A new TLS connection for each read", "/s", results[0], results[1], 0.9)
}

func BenchmarkBulk(b *testing.B) {
	r := newRig(b)
	r.write("bulk/file", text(bulkBytes))
	download := func(host string) load {
		return load{request: newRequest(http.MethodGet, host, r.nginx, "/bulk/file", nil, bulkBytes), clients: 1, units: bulkBytes / 1e6}
	}
	ours := r.gateway("").agent()
	scrubbed := r.contender(ours, download(apiHost))
	scrubbed.name += "-scrubbed"
	results := alternate(b, r.contender(ours, download(filesHost)), scrubbed, r.contender(r.bareProxy(), download(filesHost)))
	compare("One bulk download", " MB/s", results[0], results[2], 1)
	compare("The same, scrubbed", " MB/s", results[1], results[2], 0.75)
}

func BenchmarkScale(b *testing.B) {
	const missions = 10_000
	r := newRig(b)
	reads, crowded, wide := load{request: r.read(), clients: connections}, r.gateway(""), r.gateway("")
	// Each sends a request, so that the gateway holds them all in memory.
	file := r.mission(0)
	r.together(connections, func(worker int) error {
		for i := worker; i < missions; i += connections {
			m, err := crowded.tryCreate(file, "")
			if err != nil {
				return err
			}
			if err := r.once(crowded.under(m), reads.request); err != nil {
				return err
			}
		}
		return nil
	})
	ways := []proxy{crowded.agent(), wide.under(wide.create(r.mission(1000))), r.gateway("").agent()}
	ways[0].name, ways[1].name, ways[2].name = "missions", "grants", "one Mission of 50"
	results := alternate(b, r.contender(ways[0], reads), r.contender(ways[1], reads), r.contender(ways[2], reads))
	compare("Reads beside 10,000 Missions in use", "/s", results[0], results[2], 0.95)
	report("Memory with 10,000 Missions in use", fmt.Sprintf("%.0f MB", crowded.memory("VmRSS")/1e6), "", "300 MB", crowded.memory("VmRSS") <= 300e6)
	compare("Reads under 1,000 grants", "/s", results[1], results[2], 0.9)
}

func (r *rig) once(via proxy, request request) error {
	c, err := r.connect(via, request)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.exchange(request, make([]byte, 32<<10))
}

var answered = regexp.MustCompile(`Response codes: +NOERROR (\d+) \(100\.00%\)`)

func BenchmarkDNS(b *testing.B) {
	r := newRig(b)
	g, theirs := r.gateway(""), freeAddress(b)
	_, err := g.tryCreate(r.mission(50), "?source=127.0.0.1")
	must(b, err)
	dnsmasq := start(b, theirs, exec.Command("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file=",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--port="+portOf(theirs), "--address=/bench.test/127.0.0.1"))
	queries := r.write("queries", []byte(apiHost+" A\n"+filesHost+" A\n"))
	ask := func(address string) func(time.Duration) float64 {
		return func(d time.Duration) float64 {
			output, err := exec.Command("dnsperf", "-s", "127.0.0.1", "-p", portOf(address), "-d", queries, "-l", fmt.Sprint(d.Seconds()), "-t", "1").CombinedOutput()
			found := answered.FindSubmatch(output)
			if err != nil || found == nil {
				b.Fatalf("dnsperf: %v\n%s", err, output)
			}
			count, _ := strconv.ParseFloat(string(found[1]), 64) // it is digits
			return count
		}
	}
	results := alternate(b, contender{g.name, g.process, ask(g.dns)}, contender{"dnsmasq", dnsmasq, ask(theirs)})
	compare("DNS answers", "/s", results[0], results[1], 0.5)
}
