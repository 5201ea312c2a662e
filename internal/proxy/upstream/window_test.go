package upstream

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestUnreadResponsesDelayNoOtherOnTheirConnection(t *testing.T) {
	// Together the unread responses are over 32 MiB, and each fits its stream's window.
	const unread, size = 48, 900_000
	body, sent := make([]byte, size), make(chan struct{}, unread+1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(body)
		sent <- struct{}{}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	transport := newTransport(server.Client().Transport.(*http.Transport).TLSClientConfig, nil, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
	defer transport.CloseIdleConnections()
	for i := range unread + 1 {
		response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.ProtoMajor != 2 {
			t.Fatalf("the protocol is %s", response.Proto)
		}
		<-sent
		if i == unread {
			if n, err := io.Copy(io.Discard, response.Body); n != size || err != nil {
				t.Errorf("%d bytes came, and then %v", n, err)
			}
		}
	}
}
