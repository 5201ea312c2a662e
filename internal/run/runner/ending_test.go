package runner

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

func TestWhenTheCommandIsKilled(t *testing.T) {
	fault := errors.New("the store is gone")
	for _, c := range []struct {
		name       string
		successors map[string]string
		// The step failsAt returns the fault, and the command exits by itself during exitsAt.
		failsAt, exitsAt string
		want             string
		wantErr          error
	}{
		{name: "the Mission ends", want: "await a, wait 200ms, terminate 3s"},
		{name: "successors take over", successors: map[string]string{"a": "b", "b": "c"}, want: "await a, serve b, await b, serve c, await c, wait 200ms, terminate 3s"},
		{name: "the end cannot be told", failsAt: "await a", want: "await a, wait 200ms, terminate 3s", wantErr: fault},
		{name: "a successor cannot be loaded", successors: map[string]string{"a": "b"}, failsAt: "serve b", want: "await a, serve b, wait 200ms, terminate 3s", wantErr: fault},
		{name: "the command exits first", exitsAt: "await a", want: "await a, wait 200ms"},
		{name: "the command exits on the refusal", exitsAt: "wait 200ms", want: "await a, wait 200ms"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, exit := context.WithCancel(t.Context())
			defer exit()
			var steps []string
			step := func(name string) error {
				if steps = append(steps, name); name == c.failsAt {
					return fault
				} else if name == c.exitsAt {
					exit()
				}
				return ctx.Err()
			}
			killed, err := killer{
				awaitEnd: func(_ context.Context, id string) (mission.Record, error) {
					return mission.Record{Successor: c.successors[id]}, step("await " + id)
				},
				serveSuccessor: func(_ context.Context, id string) error { return step("serve " + id) },
				terminate:      func(grace time.Duration) { _ = step("terminate " + grace.String()) },
				after: func(delay time.Duration) <-chan time.Time {
					passed := make(chan time.Time)
					if step("wait "+delay.String()) == nil {
						close(passed)
					}
					return passed
				},
			}.killAtEnd(ctx, "a")
			if got := strings.Join(steps, ", "); got != c.want || killed != (c.exitsAt == "") || !errors.Is(err, c.wantErr) {
				t.Errorf("got %q, killed %t, %v; want %q, %v", got, killed, err, c.want, c.wantErr)
			}
		})
	}
}
