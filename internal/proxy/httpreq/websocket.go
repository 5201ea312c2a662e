package httpreq

import (
	"encoding/base64"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	webSocketKeyHeader     = "Sec-Websocket-Key"
	webSocketVersionHeader = "Sec-Websocket-Version"
	webSocketVersion       = "13"
	webSocketKeyBytes      = 16
)

// withoutUpgradeOffer declines an offer to switch to HTTP/2 or TLS, as Java's clients make on
// http:// URLs. A server may ignore one (RFC 9110, section 7.8), and the client then carries on.
func withoutUpgradeOffer(r *http.Request) *http.Request {
	offers := r.Header["Upgrade"]
	if len(offers) == 0 {
		return r
	}
	for protocol := range strings.SplitSeq(strings.Join(offers, ","), ",") {
		if name, _, _ := strings.Cut(strings.TrimSpace(protocol), "/"); !strings.EqualFold(name, "h2c") && !strings.EqualFold(name, "TLS") {
			return r
		}
	}
	plain := *r
	plain.Header = r.Header.Clone()
	plain.Header.Del("Upgrade")
	return &plain
}

// readHandshake returns the key of a WebSocket handshake. Any other upgrade would
// turn a judged connection into an opaque one.
func readHandshake(r *http.Request) (key string, err error) {
	if len(r.Header["Upgrade"]) != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return "", BadRequest("only WebSocket upgrades are supported, so send the request without its Upgrade header")
	}
	key = r.Header.Get(webSocketKeyHeader)
	nonce, err := base64.StdEncoding.DecodeString(key)
	if err != nil || len(nonce) != webSocketKeyBytes || r.Method != http.MethodGet || r.ContentLength != 0 || r.ProtoMajor != 1 ||
		r.Header.Get(webSocketVersionHeader) != webSocketVersion || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return "", BadRequest("this is not a valid WebSocket handshake")
	}
	return key, nil
}

func (h *Head) askToUpgrade(out *http.Request) {
	out.Method = http.MethodGet
	out.Header.Set("Connection", "Upgrade")
	out.Header.Set("Upgrade", "websocket")
	// Some servers insist on the RFC's own capitals.
	out.Header["Sec-WebSocket-Key"] = []string{h.webSocketKey}
	out.Header["Sec-WebSocket-Version"] = []string{webSocketVersion}
}
