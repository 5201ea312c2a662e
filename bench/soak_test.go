//go:build linux

package bench

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"
)

var goroutineCount = regexp.MustCompile(`(?m)^go_goroutines (\d+)`)

// BenchmarkSoak runs Mission after Mission through all that an agent does, good and bad,
// and compares the gateway in the second quarter of that time with the last.
func BenchmarkSoak(b *testing.B) {
	r := newRig(b)
	g := r.gateway("")
	var memory, goroutines, descriptors []float64
	for deadline := time.Now().Add(*soakFor); time.Now().Before(deadline); {
		r.oneLife(g)
		metrics, err := g.call(http.MethodGet, "/metrics", "")
		must(b, err)
		count, _ := strconv.ParseFloat(string(goroutineCount.FindSubmatch(metrics)[1]), 64) // it is digits
		memory, goroutines, descriptors = append(memory, g.memory("VmRSS")/1e6), append(goroutines, count), append(descriptors, float64(g.descriptors()))
	}
	isFlat, quarter := true, len(memory)/4
	trend := func(samples []float64, slack float64) string {
		early, late := median(samples[quarter:2*quarter]), median(samples[3*quarter:])
		isFlat = isFlat && late <= early*1.1+slack
		return fmt.Sprintf("%.0f to %.0f", early, late)
	}
	measured := fmt.Sprintf("%s MB, %s goroutines, %s descriptors", trend(memory, 0), trend(goroutines, 5), trend(descriptors, 5))
	report(fmt.Sprintf("A soak of %s and %d Missions", *soakFor, len(memory)), measured, "", "flat, within 10%", isFlat)
}

func (r *rig) oneLife(g *gateway) {
	m := g.create(r.mission(50))
	via := g.under(m)
	open := r.openStreams(20, via)
	defer closeAll(open)
	permitted := []request{r.read(), r.writeTo("/write/free"), r.writeTo("/write/counted")}
	refused := []request{r.writeTo("/read/item"), newRequest(http.MethodPost, apiHost, r.nginx, "/write/free", []byte(`{"group":[[[`), -1)}
	r.together(8, func(int) error {
		c, err := r.connect(via, permitted[0])
		if err != nil {
			return err
		}
		defer c.Close()
		buffer := make([]byte, 4096)
		for i := 0; i < 90 && err == nil; i++ {
			err = c.exchange(permitted[i%len(permitted)], buffer)
		}
		for _, request := range refused {
			if r.once(via, request) == nil {
				return fmt.Errorf("this passed: %s", request.wire)
			}
		}
		return err
	})
	r.push(via, 2e6)
	// One client leaves in mid-head, and half the streams are dropped before the rest are cut.
	half, err := net.Dial("tcp", g.address)
	must(r.b, err)
	fmt.Fprint(half, "CONNECT api")
	must(r.b, half.Close())
	closeAll(open[:len(open)/2])
	_, err = g.call(http.MethodPost, "/v1/missions/"+m.ID+"/revoke", "")
	must(r.b, err)
}
