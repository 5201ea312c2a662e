//go:build linux

// Package bench measures the built binary against other proxies, on loopback. bench/run
// starts it, and docs/reference/benchmarks.md has the method and the figures.
package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

var (
	rounds  = flag.Int("rounds", 5, "how often each contender takes its turn")
	turn    = flag.Duration("turn", time.Second, "how long a turn lasts")
	soakFor = flag.Duration("soak", 20*time.Second, "how long the soak lasts")
	profile = flag.String("profile", "", "a `directory` for CPU profiles of the gateway's turns")
)

// table holds the rows that are printed at the end.
var table []string

func TestMain(m *testing.M) {
	m.Run()
	if len(table) > 0 {
		fmt.Println("\n| Work | Measured | Against | Target | |\n|---|---|---|---|---|")
	}
	for _, row := range table {
		fmt.Println(row)
	}
	if builtDir != "" {
		_ = os.RemoveAll(builtDir)
	}
}

func report(work, measured, against, target string, met bool) {
	verdict := "met"
	if !met {
		verdict = "**missed**"
	}
	table = append(table, fmt.Sprintf("| %s | %s | %s | %s | %s |", work, measured, against, target, verdict))
}

func must(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[min(len(values)-1, int(q*float64(len(values))))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }

// contender does one kind of work for a while, and returns how many units it did.
type contender struct {
	name    string
	process *process
	work    func(time.Duration) float64
}

// result holds a contender's rate and its CPU time for each unit, turn by turn.
type result struct {
	name       string
	rates, cpu []float64
}

// alternate has the contenders take turns, so that a machine whose speed drifts is fair to all.
func alternate(b *testing.B, contenders ...contender) []result {
	results := make([]result, len(contenders))
	for i, c := range contenders {
		results[i].name = c.name
		c.work(*turn / 4)
	}
	for round := range *rounds {
		for place := range contenders {
			i := (place + round) % len(contenders)
			c := contenders[i]
			stopProfile := c.process.profile(b, fmt.Sprintf("%s-%d", c.name, round))
			began, cpu := time.Now(), c.process.cpuTime()
			units := c.work(*turn)
			results[i].rates = append(results[i].rates, units/time.Since(began).Seconds())
			results[i].cpu = append(results[i].cpu, float64((c.process.cpuTime()-cpu).Microseconds())/units)
			stopProfile()
		}
	}
	return results
}

// ratios returns the median of the rounds' ratios, and that with their range as text.
func ratios[T time.Duration | float64](ours, theirs []T) (float64, string) {
	var all []float64
	for i := range ours {
		all = append(all, float64(ours[i])/float64(theirs[i]))
	}
	return median(all), fmt.Sprintf("%.2f x (%.2f to %.2f)", median(all), slices.Min(all), slices.Max(all))
}

func compare(work, unit string, ours, theirs result, target float64) {
	ratio, text := ratios(ours.rates, theirs.rates)
	figures := func(r result) string { return fmt.Sprintf("%.0f%s, %.0f µs", median(r.rates), unit, median(r.cpu)) }
	report(work, figures(ours), theirs.name+": "+figures(theirs), fmt.Sprintf("%s, for %.2f x", text, target), ratio >= target)
}
