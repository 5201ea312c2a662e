package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

// mock is every host of the outside world. It is the gateway's upstream proxy too, since a
// wildcard grant cannot reach loopback directly.
type mock struct {
	*httptest.Server
	// result is what the next call is answered with.
	result   atomic.Pointer[json.RawMessage]
	arrivals atomic.Int64
}

func startMock() *mock {
	m := &mock{}
	m.Server = httptest.NewServer(m)
	return m
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		m.tunnelToSelf(w)
		return
	}
	m.arrivals.Add(1)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encode(object{"result": *m.result.Load()})) // the replay notices a broken answer
}

func (m *mock) tunnelToSelf(w http.ResponseWriter) {
	inner, err := net.Dial("tcp", m.Listener.Addr().String())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer inner.Close()
	outer, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer outer.Close()
	// Either side's end shows in the other's reads.
	_, _ = io.WriteString(outer, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(outer, inner) }()
	_, _ = io.Copy(inner, outer)
}
