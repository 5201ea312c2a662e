package main

import (
	"net/http"
	"path"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/permits"
)

// consoleGate gives each call what the command of the same name would load. So a spoiled
// file cannot block a revocation, and an admission goes by the files as they are now.
type consoleGate struct {
	app       *app
	authority *permits.Authority
	identify  admin.Authenticator
	// configErr is set if the config was only salvaged.
	configErr error
	// loading keeps an older matrix from replacing a newer one.
	loading sync.Mutex
}

func (g *consoleGate) authenticate(r *http.Request) (admin.Caller, error) {
	caller, err := g.identify(r)
	if err != nil {
		return caller, err
	}
	switch action, isRead := path.Base(r.Pattern), r.Method == http.MethodGet; {
	case isRead && action != "scope" && action != "ca":
	case action == "suspend" || action == "revoke" || action == "revoke-all" || action == "complete" || action == "deny":
	case g.configErr != nil:
		err = unusableFile(g.configErr, "mend it, and start egress-pep console again. Until then it only watches, stops and denies")
	case action == "resume" || action == "replace" || action == "missions":
		err = g.loadMatrix()
	}
	return caller, err
}

func (g *consoleGate) loadMatrix() error {
	g.loading.Lock()
	defer g.loading.Unlock()
	loaded, matrix, err := g.app.local.Matrix()
	if err != nil {
		return unusableFile(err, "mend it, and try again")
	}
	g.authority.Reconfigure(loaded.AuthorityOptions(g.authority.StateDir(), matrix, g.app.local.Logger))
	return nil
}

func unusableFile(cause error, remedy string) error {
	return admin.NewProblem(http.StatusUnprocessableEntity, "unusable_file", "a file does not load (%s); %s", safetext.Message(cause.Error()), remedy)
}
