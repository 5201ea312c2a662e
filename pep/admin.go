package pep

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/proxy/frontend"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
)

// adminWait bounds the reading of an admin request, and the writing of its response.
const adminWait = 30 * time.Second

// adminServers are the servers of a gateway's admin listeners.
type adminServers struct {
	// mu guards the rest.
	mu      sync.Mutex
	servers []*http.Server
	closed  bool
	serving sync.WaitGroup
}

func (a *adminServers) serve(listener net.Listener, handler http.Handler, logger *zap.Logger) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		_ = listener.Close()
		return
	}
	closing, beginClosing := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: endStreams(closing, handler), ReadTimeout: adminWait, WriteTimeout: adminWait,
		MaxHeaderBytes: httpreq.MaxHeaderBytes, ErrorLog: frontend.ErrorLog(logger),
	}
	server.RegisterOnShutdown(beginClosing)
	a.servers = append(a.servers, server)
	a.serving.Go(func() { _ = server.Serve(listener) }) // ends only at shutdown
}

// shutdown lets requests finish until ctx ends.
func (a *adminServers) shutdown(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	for _, server := range a.servers {
		a.serving.Go(func() {
			_ = server.Shutdown(ctx) // whatever did not finish is cut next
			_ = server.Close()
		})
	}
	a.serving.Wait()
}

// endStreams cancels a request for an event stream when closing ends, since it would never
// finish by itself.
func endStreams(closing context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		writer := &streamWriter{ResponseWriter: w, streaming: make(chan struct{})}
		defer context.AfterFunc(closing, func() {
			select {
			case <-writer.streaming:
				cancel()
			case <-ctx.Done():
			}
		})()
		next.ServeHTTP(writer, r.WithContext(ctx))
	})
}

// streamWriter closes streaming when an event stream is first flushed.
type streamWriter struct {
	http.ResponseWriter
	streaming chan struct{}
	once      sync.Once
}

func (w *streamWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
func (w *streamWriter) Flush()                      { _ = w.FlushError() }

func (w *streamWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *streamWriter) FlushError() error {
	if strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream") {
		w.once.Do(func() { close(w.streaming) })
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func adminRoutes(ready func() bool, others http.Handler) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not ready: the gateway holds no lease on its store, or its keys are lost; see its log", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	if others != nil {
		routes.Handle("/", others)
	}
	return routes
}
