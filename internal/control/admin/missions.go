package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	idempotencyHeader = "Idempotency-Key"
	replayedHeader    = "Idempotent-Replayed"
	maxKeyBytes       = 255
)

// missionPage is one page of the list of Missions.
type missionPage struct {
	Missions []permits.ListedMission `json:"missions"`
	// Next is the next page's "after", or "" on the last.
	Next string `json:"next,omitempty"`
}

func (s *server) listMissions(c *call) error {
	q := &c.query
	wanted := permits.MissionQuery{
		Page: q.page(), Parent: q.text("parent"), Family: q.text("family"), Subject: q.text("subject"), Text: q.text("text"),
		Root: q.optionalBool("root"), Tainted: q.optionalBool("tainted"), Owner: c.caller.owner(),
	}
	var err error
	if wanted.Labels, err = mission.ParseLabels(mission.Labels(q.text("labels")).Pairs()); err != nil {
		return badRequest("%s", err)
	}
	for _, state := range q.list("state", "active", "suspended", "revoked", "expired", "completed", "superseded", "cascaded") {
		wanted.States = append(wanted.States, mission.State(state))
	}
	if q.err != nil {
		return q.err
	}
	missions, next, err := s.Authority.FindMissions(c.request.Context(), wanted)
	return answer(c, missionPage{missions, next}, err)
}

func (s *server) showMission(c *call) error {
	view, err := LoadMission(c.request.Context(), s.Authority, c.id)
	return answer(c, view, err)
}

func (s *server) showReceipt(c *call) error {
	found, err := ReadReceipt(c.request.Context(), s.Authority, c.id)
	return answer(c, found, err)
}

func (s *server) allow(c *call) error {
	wanted, err := readJSON[permits.Allowance](c, maxJSONBytes)
	if err := cmp.Or(err, s.checkNotOwn(c, c.id)); err != nil {
		return err
	}
	made, err := admission.Policy{Config: s.Config()}.Allow(c.detached(), s.Authority, c.id, wanted, c.caller.Name)
	return answer(c, made, err)
}

// Attachment is what a sandbox needs to work under a new Mission.
type Attachment struct {
	permits.Created
	ProxyURL string            `json:"proxy_url"`
	Env      map[string]string `json:"env"`
	// CABundle is for the file that Env names, if the caller chose a path for it.
	CABundle string `json:"ca_bundle,omitempty"`
}

// Attach leaves out the variables that name the CA bundle if bundlePath is empty.
func Attach(created permits.Created, proxyURL, bundlePath string) Attachment {
	env := clientenv.Variables(proxyURL, bundlePath)
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	env["EGRESS_PEP_MISSION_ID"] = created.ID
	return Attachment{Created: created, ProxyURL: proxyURL, Env: env}
}

// AddPlaceholders is for clients that do not start without a key in their variable.
func (a Attachment) AddPlaceholders(ctx context.Context, authority *permits.Authority, loaded *config.Config) {
	// The Mission has been made, and its token must reach the caller.
	if spec, err := authority.Spec(ctx, a.ID); err == nil {
		for _, grant := range spec.Grants {
			if names := loaded.Credentials[grant.Credential].Source.Env; len(names) > 0 {
				a.Env[names[0]] = decide.Placeholder
			}
		}
	}
}

func (s *server) createMission(c *call) error {
	proposal, err := s.readProposal(c)
	if err != nil {
		return err
	}
	bundlePath := c.query.text("ca_path")
	if bundlePath != "" && (s.Gateway == nil || !path.IsAbs(bundlePath)) {
		return badRequest("ca_path is an absolute path in the sandbox, and needs a gateway that serves; give one such as /tmp/ca.pem")
	}
	// What can fail comes first, so that no Mission is left with an unseen token.
	address, err := s.proxyAddress(c)
	if err != nil {
		return err
	}
	created, err := admission.Policy{Config: s.Config()}.Create(c.detached(), s.Authority, proposal)
	if err != nil {
		return err
	}
	attachment := Attach(created, created.ProxyURL(address), bundlePath)
	if bundlePath != "" {
		attachment.CABundle = string(clientenv.TrustBundle(s.Gateway.CACertificate()))
		attachment.AddPlaceholders(c.detached(), s.Authority, s.Config())
	}
	return writeCreated(c, created, attachment)
}

func (s *server) replaceMission(c *call) error {
	proposal, err := s.readProposal(c)
	if err := cmp.Or(err, s.checkNotOwn(c, c.id)); err != nil {
		return err
	}
	created, err := admission.Policy{Config: s.Config()}.Replace(c.detached(), s.Authority, c.id, proposal)
	if err != nil {
		return err
	}
	return writeCreated(c, created, created)
}

func writeCreated[T any](c *call, created permits.Created, view T) error {
	c.writer.Header().Set("Location", "/v1/missions/"+created.ID)
	if created.Repeated {
		c.writer.Header().Set(replayedHeader, "true")
	}
	return writeJSON(c, http.StatusCreated, jsonMediaType, view)
}

// readProposal leaves Dir empty, so that the file can name none of this machine's.
func (s *server) readProposal(c *call) (p permits.Proposal, err error) {
	p = permits.Proposal{FileName: cmp.Or(c.query.text("file_name"), "body"), Parent: c.query.text("parent"), Approver: c.caller.Name, Owner: c.caller.Name}
	if source := c.query.text("source"); source != "" {
		if p.Source, err = netip.ParseAddr(source); err != nil {
			return p, badRequest("the source %s is not an IP address; give the sandbox's, such as 172.30.0.10", safetext.Quote(source))
		}
	}
	if keys := c.request.Header.Values(idempotencyHeader); len(keys) > 1 {
		return p, badRequest("%s is given twice; give it once", idempotencyHeader)
	} else if len(keys) == 1 {
		if p.Once, err = OnceName(c.caller.Name, keys[0]); err != nil {
			return p, err
		}
	}
	if p.File, err = c.readBody(yamlfile.MaxBytes, yamlMediaType, jsonMediaType); err != nil {
		return p, err
	}
	err = s.readLaunch(c, &p)
	c.fileName = p.FileName
	return p, err
}

// OnceName gives each actor idempotency keys of their own, since a repeat shows the
// Mission's token again.
func OnceName(actor, key string) (string, error) {
	if key == "" || len(key) > maxKeyBytes || strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return "", badRequest("an idempotency key is 1 to %d ASCII characters without spaces; use a UUID or a job's id", maxKeyBytes)
	}
	return fmt.Sprintf("key %q of %q", key, actor), nil
}

// proxyAddress is where the caller's sandbox finds the proxy. One that listens on every
// address is on the host that the caller has just reached.
func (s *server) proxyAddress(c *call) (string, error) {
	loaded := s.Config()
	if loaded.Advertise != "" {
		return loaded.Advertise, nil
	}
	address := s.ProxyListener
	if address == "" {
		advertised, err := s.Authority.Advertised(c.request.Context())
		if err != nil {
			return "", err
		}
		address = cmp.Or(advertised, loaded.Listen.Proxy, "127.0.0.1:3128")
	}
	host, port, _ := net.SplitHostPort(address)
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		return address, nil
	}
	asked, _ := mission.ParseOrigin("https", c.request.Host) // no host, if it is not one
	return net.JoinHostPort(cmp.Or(strings.Trim(string(asked.Host), "[]"), "127.0.0.1"), port), nil
}

// act serves a change that takes an id and nothing else.
func act[T any](change func(a *permits.Authority, ctx context.Context, id, actor string) (T, error)) func(*server, *call) error {
	return func(s *server, c *call) error {
		if _, err := readJSON[struct{}](c, maxJSONBytes); err != nil {
			return err
		}
		result, err := change(s.Authority, c.detached(), c.id, c.caller.Name)
		return answer(c, result, err)
	}
}

func (s *server) heartbeat(c *call) error {
	return act(func(a *permits.Authority, ctx context.Context, id, _ string) (mission.Record, error) {
		return a.Heartbeat(ctx, id)
	})(s, c)
}

type revoked struct {
	Missions []mission.Record `json:"missions"`
}

func (s *server) revokeAll(c *call) error {
	// A member that is there and empty may be a script's unset variable, and must not stand for everyone.
	given, err := readJSON[map[string]jsontext.Value](c, maxJSONBytes)
	var selection permits.Selection
	for name, value := range given {
		var one permits.Selection
		text, _ := strictjson.Marshal(map[string]jsontext.Value{name: value}) // it was read as JSON
		if err = cmp.Or(err, decodeStrictly(text, &one), decodeStrictly(text, &selection)); err == nil && one == (permits.Selection{}) {
			err = badRequest("%s is empty; give it a value, or leave it out to select all", safetext.Quote(name))
		}
	}
	if err != nil {
		return err
	}
	selection.Owner = c.caller.owner()
	records, err := s.Authority.RevokeSelected(c.detached(), selection, c.caller.Name)
	return answer(c, revoked{records}, err)
}

type taintReport struct {
	Reason string `json:"reason,omitempty"`
}

func (s *server) taint(c *call) error {
	report, err := readJSON[taintReport](c, maxJSONBytes)
	if err != nil {
		return err
	}
	record, err := s.Authority.ReportTaint(c.detached(), c.id, report.Reason, c.caller.Name)
	return answer(c, record, err)
}

type trustedValue struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
}

func (s *server) trust(c *call) error {
	trusted, err := readJSON[trustedValue](c, maxJSONBytes)
	if err := cmp.Or(err, s.checkNotOwn(c, c.id)); err != nil {
		return err
	}
	if trusted.Name == "" || trusted.Value == nil {
		return badRequest(`name or value is missing; send both, as {"name": "to", "value": "bob@example.com"}`)
	}
	record, err := s.Authority.Trust(c.detached(), c.id, trusted.Name, *trusted.Value, c.caller.Name)
	return answer(c, record, err)
}
