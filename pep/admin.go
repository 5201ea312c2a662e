package pep

import (
	"io"
	"net/http"
)

func (g *Gateway) newAdminServer(others http.Handler) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.Ready() {
			http.Error(w, "not ready: the gateway holds no lease on its store", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	if others != nil {
		routes.Handle("/", others)
	}
	return &http.Server{Handler: routes, ReadTimeout: headerWait, WriteTimeout: headerWait, MaxHeaderBytes: maxHeaderBytes, ErrorLog: g.server.ErrorLog}
}
