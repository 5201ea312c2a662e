package pep

import (
	"context"
	"net/http"

	"github.com/egress-pep/egress-pep/mission"
)

// refuseUnasked records the refusal of a tunnel that opened only under on_ungranted: explain,
// and then carried no request to refuse. Otherwise an attempt at ssh, say, would leave no trace.
func (g *Gateway) refuseUnasked(conn *clientConn, refusal *mission.Refusal) {
	_ = g.serveOpening(context.Background(), conn, http.MethodConnect, func(x *exchange) error {
		if _, err := x.evaluation.Identify(x.claim, mission.URL{Origin: conn.tunnel}); err != nil {
			return err
		}
		return refusal
	}) // the client has gone
}
