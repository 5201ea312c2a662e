package frontend

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

// closingWait is how long one direction of a WebSocket may go on after the other has ended.
const closingWait = 5 * time.Second

// relayResponse streams the response back, flushing every write.
func relayResponse(x *httpExchange, response *http.Response) error {
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	finish := x.conn.beginResponse(x.conn.Conn)
	writeHead(x, response)
	// A body of unknown length may be slow to start, and its head must not wait.
	if response.ContentLength < 0 && x.client.control.Flush() != nil {
		return x.failure(errClientGone)
	}
	err := pump(x.exchange, response.Body, errUpstreamBroke, func(chunk []byte) error {
		n, err := x.client.writer.Write(chunk)
		if x.received.Add(int64(n)); err != nil || x.client.control.Flush() != nil {
			return x.failure(errClientGone)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for name, values := range response.Trailer {
		x.client.writer.Header()[http.TrailerPrefix+name] = values
	}
	finish()
	return nil
}

func writeHead(x *httpExchange, response *http.Response) {
	httpreq.DropHopByHop(response.Header)
	// It would only send the client looking for a way round the gateway.
	delete(response.Header, "Alt-Svc")
	header := x.client.writer.Header()
	// A nil entry keeps net/http from guessing a type that the upstream left out.
	header["Content-Type"] = nil
	maps.Copy(header, response.Header)
	for name := range response.Trailer {
		// HTTP/1.1 has trailers in chunked bodies only.
		header.Add("Trailer", name)
		header.Del("Content-Length")
	}
	x.client.answered = true
	x.client.writer.WriteHeader(response.StatusCode)
}

// relayWebSocket joins the two connections, until either ends or the session does.
func relayWebSocket(x *httpExchange, permit *pipeline.Permit, response *http.Response) error {
	server, duplex := response.Body.(io.ReadWriteCloser)
	if !duplex || x.input.Method != mission.MethodWebSocket || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return mission.Refuse(mission.ChannelFailure, "the upstream switched to a protocol that was not asked for")
	}
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	client, buffered, err := x.client.hijack()
	if err != nil {
		return x.failure(errClientGone)
	}
	x.closeLater(client)
	hangUp := func() { _, _ = server.Close(), client.Close() }
	// net/http ends the request's context when the client stops sending, which
	// must not drop what the server still has to send.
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
	err, _ = splice(x.exchange, permit, side{buffered, client, func() { x.cancel(nil) }}, side{server, server, hangUp}, hangUp)
	return err
}
