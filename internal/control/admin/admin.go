// Package admin is the admin API: its routes, the views that they answer with, and a
// client for them. It holds no policy but the role that each route needs; every
// decision is the Authority's. openapi.yaml describes it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/permits"
)

// writeWait is how long a caller may take over an answer, or over one part of a stream.
const writeWait = 30 * time.Second

// Gateway is what the API needs of one that serves.
type Gateway interface {
	IssuePermit(ctx context.Context, missionID string, r *http.Request) (string, error)
	CACertificate() []byte
	Ready() bool
}

// Options configures a handler. Only Authority is required.
type Options struct {
	Authority *permits.Authority
	// Config returns the one in force. The default is that of no file.
	Config func() *config.Config
	// Gateway is nil where none serves, and then no permit can be issued.
	Gateway Gateway
	// ProxyListener is the address that the Gateway's proxy listens on, if any.
	ProxyListener string
	// Authenticate is Bearer by default.
	Authenticate Authenticator
	// Metrics is where the Gateway's verdicts are counted, if anywhere.
	Metrics *Metrics
	Logger  *zap.Logger
	// Closing ends the streams when it is closed, so that a shutdown waits only for other requests.
	Closing <-chan struct{}
}

type server struct {
	Options
	streams streamCount
	indexes indexSlot
	// verifying is locked while the whole log is read.
	verifying chan struct{}
}

// New returns the handler of every route but /healthz and /readyz.
func New(options Options) (http.Handler, error) {
	if options.Authority == nil {
		return nil, errors.New("admin: an Authority is required")
	}
	s := &server{Options: options, verifying: make(chan struct{}, 1)}
	if err := s.setDefaults(); err != nil {
		return nil, err
	}
	if err := s.Metrics.registry.Register(newStateCollector(s)); err != nil {
		return nil, err
	}
	byPath := map[string][]route{"/": nil}
	for _, r := range routes() {
		byPath[r.path] = append(byPath[r.path], r)
	}
	mux := http.NewServeMux()
	for path, choices := range byPath {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, choices) })
	}
	return mux, nil
}

func (s *server) setDefaults() error {
	s.Logger = cmp.Or(s.Logger, zap.NewNop())
	if s.Config == nil {
		defaults, err := config.Parse("", nil)
		if err != nil {
			return err
		}
		s.Config = func() *config.Config { return defaults }
	}
	if s.Authenticate == nil {
		s.Authenticate = Bearer(s.Authority)
	}
	if s.Metrics == nil {
		s.Metrics = NewMetrics("")
	}
	return nil
}

// serve is where every request arrives, and where every error becomes a response.
func (s *server) serve(w http.ResponseWriter, r *http.Request, choices []route) {
	c := newCall(w, r)
	if at := slices.IndexFunc(choices, func(choice route) bool { return choice.method == r.Method }); at >= 0 {
		c.route = choices[at]
	}
	if err := s.handle(c, choices); err != nil && c.status == 0 {
		c.refuse(s.problemOf(c, err))
	}
	s.Metrics.countCall(c.route.name, c.status)
	s.logCall(c)
}

func (s *server) handle(c *call, choices []route) (err error) {
	if c.caller, err = s.Authenticate(c.request); err != nil {
		return err
	}
	if c.route.handle == nil {
		return noSuchRoute(c, choices)
	}
	if !c.caller.mayCall(c.route) {
		return lacksRole(c.caller, c.route.role)
	}
	if err := c.readTarget(); err != nil {
		return err
	}
	if err := s.resolveIDs(c); err != nil {
		return err
	}
	if err := s.checkOwner(c); err != nil {
		return err
	}
	return c.route.handle(s, c)
}

// resolveIDs takes the start of an id, or "last", wherever a call names a Mission or an approval.
func (s *server) resolveIDs(c *call) (err error) {
	ctx := c.request.Context()
	switch {
	case c.id == "" || evidence.IsWholeID(c.id):
	case strings.HasPrefix(c.route.path, "/v1/approvals/"):
		c.id, err = s.Authority.ResolveApproval(ctx, c.id)
	default:
		c.id, err = s.Authority.ResolveMission(ctx, c.id, "")
	}
	for _, name := range []string{"mission", "parent", "family"} {
		if given := c.query.values.Get(name); err == nil && given != "" && isText(given) && !evidence.IsWholeID(given) {
			// A filter for a Mission that there is not selects nothing.
			if id, resolveErr := s.Authority.ResolveMission(ctx, given, ""); resolveErr == nil {
				c.query.values.Set(name, id)
			} else if !errors.Is(resolveErr, permits.ErrNotFound) {
				err = resolveErr
			}
		}
	}
	return err
}

func noSuchRoute(c *call, choices []route) error {
	if len(choices) == 0 {
		return NewProblem(http.StatusNotFound, "no_such_route", "there is no such route; GET /v1/openapi.yaml lists them")
	}
	var methods []string
	for _, choice := range choices {
		methods = append(methods, choice.method)
	}
	c.writer.Header().Set("Allow", strings.Join(methods, ", "))
	return NewProblem(http.StatusMethodNotAllowed, "method_not_allowed", "the route does not take this method; use %s", strings.Join(methods, " or "))
}

// logCall keeps reads that succeed, which dashboards repeat, out of the usual log.
func (s *server) logCall(c *call) {
	level := zap.InfoLevel
	if c.request.Method == http.MethodGet && c.status < http.StatusBadRequest {
		level = zap.DebugLevel
	}
	// The log is sampled by message, so unauthenticated requests must not share one with the others.
	message := "admin request"
	if c.caller.Name == "" {
		message = "admin request without a valid token"
	}
	s.Logger.Log(level, message, zap.String("operation", c.route.name), zap.String("id", safetext.Short(c.id)),
		zap.String("actor", c.caller.Name), zap.Int("status", c.status), zap.String("from", c.request.RemoteAddr))
}
