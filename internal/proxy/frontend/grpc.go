package frontend

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
)

// grpcPause is the longest silence in a gRPC request. Nothing in a call says that it streams both
// ways, but such a client waits for an answer while the gateway waits for the end.
const grpcPause = 3 * time.Second

var (
	errGRPCStream = httpreq.BadRequest("the gRPC call left its request stream open, and a request is judged whole, " +
		"so bidirectional streaming needs a tcp:// grant")
	errPlainGRPC = httpreq.BadRequest("an upstream without TLS gets HTTP/1.1, which cannot carry gRPC, so use https or a tcp:// grant")
)

func isGRPC(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	return r.ProtoMajor == 2 && (kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+"))
}

// grpcRequest reads a call's messages, and ends the exchange at a pause.
type grpcRequest struct{ x *httpExchange }

func (g grpcRequest) Read(p []byte) (int, error) {
	paused := time.AfterFunc(grpcPause, func() {
		g.x.cancel(errGRPCStream)
		g.x.client.interrupt()
	})
	defer paused.Stop()
	return g.x.request.Body.Read(p)
}

// grpcCodes has gRPC's status codes by HTTP status. The rest are FAILED_PRECONDITION.
var grpcCodes = map[int]string{
	http.StatusForbidden:                   "7",  // PERMISSION_DENIED
	http.StatusRequestEntityTooLarge:       "8",  // RESOURCE_EXHAUSTED
	http.StatusTooManyRequests:             "8",  // RESOURCE_EXHAUSTED
	http.StatusRequestHeaderFieldsTooLarge: "8",  // RESOURCE_EXHAUSTED
	http.StatusProxyAuthRequired:           "16", // UNAUTHENTICATED
}

// refuseForGRPC answers a gRPC client with a status in the trailers, since it shows no body. It
// reports false for any other client.
func refuseForGRPC(x *httpExchange, document problem) bool {
	if !isGRPC(x.request) {
		return false
	}
	code := cmp.Or(grpcCodes[document.Status], "9")
	if document.Status >= http.StatusInternalServerError && document.NextAction == "retry" {
		// Clients repeat a call that is UNAVAILABLE, so a write that may have arrived never gets that.
		code = "14"
	}
	header := x.client.writer.Header()
	header.Set(http.TrailerPrefix+"Grpc-Status", code)
	header.Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(document.oneLine()))
	writeBody(x, http.StatusOK, "application/grpc", nil)
	return true
}
