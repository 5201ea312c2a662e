package frontend

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

// clockStart lets a moment be kept in one word, and still be monotonic.
var clockStart = time.Now()

// idleTimer ends an exchange in which nothing moves. There is no limit on its total time.
type idleTimer struct {
	limits *config.Limits
	timer  *time.Timer
	// bodyDue is when the next step of the body must be in, from clockStart, or 0.
	bodyDue atomic.Int64
}

func (t *idleTimer) start(limits *config.Limits, expire func(why error)) {
	t.limits = limits
	t.timer = time.AfterFunc(limits.Idle, func() {
		if left, expected := t.bodyWaitLeft(); expected && left <= 0 {
			expire(httpreq.BadRequest("less than 64 KiB of the body came in %s, which is limits.body_wait", safetext.Duration(limits.BodyWait)).
				At("limits.body_wait").WithStatus(http.StatusRequestTimeout).ForNow())
		} else {
			expire(mission.Refuse(mission.ChannelFailure, "nothing moved for %s, which is limits.idle", safetext.Duration(limits.Idle)))
		}
	})
}

// progress starts the wait anew.
func (t *idleTimer) progress() {
	wait := t.limits.Idle
	if left, expected := t.bodyWaitLeft(); expected {
		wait = min(wait, left)
	}
	t.timer.Reset(wait)
}

// expectBody gives the client limits.body_wait for the next step of its body.
func (t *idleTimer) expectBody() {
	t.bodyDue.Store(int64(time.Since(clockStart) + t.limits.BodyWait))
	t.progress()
}

func (t *idleTimer) stopExpectingBody() {
	t.bodyDue.Store(0)
	t.progress()
}

// bodyWaitLeft reports false while no body is expected.
func (t *idleTimer) bodyWaitLeft() (time.Duration, bool) {
	due := t.bodyDue.Load()
	if due == 0 {
		return 0, false
	}
	return time.Duration(due) - time.Since(clockStart), true
}
