package console

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	requestWait    = 30 * time.Second
	maxHeaderBytes = 64 << 10
)

// Local is a console on loopback, for a state directory that no admin listener serves.
type Local struct {
	Setup *local.Setup
	// Port is 0 for a free one.
	Port uint16
	// Caller is who a link signs in as.
	Caller admin.Caller
	// OpenBrowser starts a browser on the first link.
	OpenBrowser bool
	// OnReady is given the first link, and a function that makes more.
	OnReady func(stateDir, link string, nextLink func() string)
}

// Serve returns once ctx has ended, and the requests under way have finished. If the config
// does not load, the console can still watch, stop and deny.
func (l Local) Serve(ctx context.Context) error {
	open := l.Setup.WithAuthority
	_, configErr := l.Setup.Config()
	if configErr != nil {
		open = l.Setup.WithKillSwitch
	}
	return open(ctx, func(authority *permits.Authority) error { return l.serve(ctx, authority, configErr) })
}

func (l Local) serve(ctx context.Context, authority *permits.Authority, configErr error) error {
	links := NewLinks(l.Caller)
	loader := &fileLoader{identify: links.Authenticate, configErr: configErr, reloadMatrix: func() error {
		loaded, matrix, err := l.Setup.Matrix()
		if err == nil {
			authority.Reconfigure(loaded.AuthorityOptions(authority.StateDir(), matrix, l.Setup.Logger))
		}
		return err
	}}
	api, err := admin.New(admin.Options{Authority: authority, Config: l.Setup.Loaded, Authenticate: loader.authenticate, Logger: l.Setup.Logger, Closing: ctx.Done()})
	if err != nil {
		return err
	}
	listener, err := l.Setup.Listen("127.0.0.1:" + strconv.Itoa(int(l.Port)))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or leave it out", err)
	}
	if listener, err = admin.Guard(listener, nil); err != nil {
		return err
	}
	server := &http.Server{Handler: New(Options{API: api, Links: links}), ReadTimeout: requestWait, WriteTimeout: requestWait, MaxHeaderBytes: maxHeaderBytes}
	go func() { _ = server.Serve(listener) }() // ends only at Shutdown

	nextLink := func() string { return "http://" + listener.Addr().String() + links.Next() }
	link := nextLink()
	l.OnReady(authority.StateDir(), link, nextLink)
	if l.OpenBrowser {
		defer openBrowser(authority.StateDir(), link, l.Setup.Notef)()
	}
	<-ctx.Done()
	grace, cut := context.WithTimeout(context.WithoutCancel(ctx), l.Setup.Loaded().Limits.Shutdown)
	defer cut()
	_ = server.Shutdown(grace) // what is left ends with the process
	return nil
}
