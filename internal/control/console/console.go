// Package console is the web console: static files that call the admin API, and what
// keeps other sites away from both. It decides nothing that the API would not.
package console

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"

	"github.com/egress-pep/egress-pep/internal/control/admin"
)

// Path is where the console is on its listener.
const Path = "/console/"

//go:embed web
var web embed.FS

// contentPolicy lets a page run its own files and call its own origin. With no Trusted
// Types policy allowed, the browser also refuses every way to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Options configures a handler.
type Options struct {
	// API takes every path that is not the console's.
	API http.Handler
	// IsOwnName reports a host name that the listener has, beside localhost. It may be nil.
	IsOwnName func(name string) bool
	// Links, if set, is how people sign in. Otherwise they give an admin token.
	Links *Links
}

// New returns the handler of a listener that has the console and the API.
func New(options Options) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/", options.API)
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		// Relative, so that it works behind a proxy that adds a prefix.
		w.Header().Set("Location", "."+Path)
		w.WriteHeader(http.StatusFound)
	})
	routes.HandleFunc("GET "+Path, serveFile)
	routes.HandleFunc("GET "+Path+"session", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"by_link":%t}`, options.Links != nil)
	})
	if options.Links != nil {
		routes.HandleFunc("POST "+Path+"session", options.Links.redeem)
		routes.HandleFunc("DELETE "+Path+"session", options.Links.end)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		if problem := options.checkOrigin(r); problem != nil {
			admin.WriteProblem(w, problem)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func protect(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path[len(Path):]
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(web, "web/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Not package mime's, which goes by the machine's own tables.
	kind := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}[path.Ext(name)]
	w.Header().Set("Content-Type", kind+"; charset=utf-8")
	_, _ = w.Write(content) // the reader is gone
}
