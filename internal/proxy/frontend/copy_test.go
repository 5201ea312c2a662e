package frontend

import (
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/proxytest"
)

func TestEachChunkChecksTheSession(t *testing.T) {
	x := &exchange{session: proxytest.Session(t), ctx: t.Context()}
	x.idle.start(&config.Limits{Idle: time.Hour}, func(error) {})
	defer x.idle.timer.Stop()
	delivered := ""
	err := pump(x, iotest.OneByteReader(strings.NewReader("abc")), errUpstreamBroke, func(chunk []byte) error {
		// Nothing cuts the session, as in a process that has just woken.
		delivered, x.session.Row.ExpiresAt = delivered+string(chunk), time.Now()
		return nil
	})
	if err == nil || delivered != "a" {
		t.Errorf("delivered %q, and then %v", delivered, err)
	}
}
