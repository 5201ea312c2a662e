package pep

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	webSocketKeyHeader     = "Sec-Websocket-Key"
	webSocketVersionHeader = "Sec-Websocket-Version"
	webSocketVersion       = "13"
	webSocketKeyBytes      = 16
	// closingWait is how long one direction may go on after the other has ended.
	closingWait = 5 * time.Second
)

// readHandshake returns the key of a WebSocket handshake. Any other upgrade would
// turn a judged connection into an opaque one.
func readHandshake(r *http.Request) (key string, err error) {
	if len(r.Header["Upgrade"]) != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return "", badRequest("only WebSocket upgrades are supported, so send the request without its Upgrade header")
	}
	key = r.Header.Get(webSocketKeyHeader)
	nonce, err := base64.StdEncoding.DecodeString(key)
	if err != nil || len(nonce) != webSocketKeyBytes || r.Method != http.MethodGet || r.ContentLength != 0 || r.ProtoMajor != 1 ||
		r.Header.Get(webSocketVersionHeader) != webSocketVersion || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return "", badRequest("this is not a valid WebSocket handshake")
	}
	return key, nil
}

func (h *head) askToUpgrade(out *http.Request) {
	out.Method = http.MethodGet
	out.Header.Set("Connection", "Upgrade")
	out.Header.Set("Upgrade", "websocket")
	// Some servers insist on the RFC's own capitals.
	out.Header["Sec-WebSocket-Key"] = []string{h.webSocketKey}
	out.Header["Sec-WebSocket-Version"] = []string{webSocketVersion}
}

// relayWebSocket joins the two connections, until either ends or the session does.
func (x *exchange) relayWebSocket(permit *permits.Permit, response *http.Response) error {
	server, duplex := response.Body.(io.ReadWriteCloser)
	if !duplex || x.head.method != mission.MethodWebSocket || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return mission.Refuse(mission.ChannelFailure, "the upstream switched to a protocol that was not asked for")
	}
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	client, buffered, err := x.hijack()
	if err != nil {
		return x.failure(errClientGone)
	}
	x.closeLater(client)
	hangUp := func() { _, _ = server.Close(), client.Close() }
	// net/http ends the request's context when the client stops sending, which
	// must not drop what the server still has to say.
	stop := context.AfterFunc(x.ctx, func() { time.AfterFunc(closingWait, hangUp) })
	defer stop()

	// In one write: some clients refuse a head that is split over TLS records.
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(head) // a Buffer takes everything
	if _, err := client.Write(append(head.Bytes(), "\r\n"...)); err != nil {
		return x.failure(errClientGone)
	}

	// The second direction ends only because hangUp ends it. The timer above covers
	// a client that has finished.
	err, _ = x.splice(permit, side{buffered, client, func() { x.cancel(nil) }}, side{server, server, hangUp}, hangUp)
	return err
}
