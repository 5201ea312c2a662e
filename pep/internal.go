package pep

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/sandbox"
	"github.com/egress-pep/egress-pep/internal/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const maxChildFileBytes = 256 << 10

// serveInternal answers for mission.internal. Nothing here leaves the gateway.
func (g *Gateway) serveInternal(x *exchange) error {
	switch method, path := x.request.Method, x.target.Path(); {
	case mission.IsReadMethod(method) && path == "/":
		return g.describeMission(x)
	case method == http.MethodPost && path == "/children":
		return g.createChild(x)
	case method == http.MethodDelete && strings.HasPrefix(path, "/children/"):
		return g.completeChild(x, strings.TrimPrefix(path, "/children/"))
	}
	return mission.Refuse(mission.OutOfAuthority, "%s has GET /, POST /children and DELETE /children/ID only", mission.InternalHost)
}

// selfDescription is what an agent may know of its own Mission.
type selfDescription struct {
	ID        string        `json:"id"`
	State     mission.State `json:"state"`
	Parent    string        `json:"parent,omitempty"`
	ExpiresAt time.Time     `json:"expires_at"`
	Legs      mission.Legs  `json:"legs"`
	Tainted   bool          `json:"tainted"`
	*mission.Spec
	Usage []permits.Usage `json:"usage"`
}

func (g *Gateway) describeMission(x *exchange) error {
	id := x.session.MissionID()
	record, recordErr := g.authority.Mission(x.ctx, id)
	spec, specErr := g.authority.Spec(x.ctx, id)
	usage, usageErr := g.authority.Usage(x.ctx, id)
	if err := errors.Join(recordErr, specErr, usageErr); err != nil {
		return err
	}
	writeJSON(x.writer, http.StatusOK, "application/json",
		selfDescription{id, record.State, record.Parent, record.ExpiresAt, record.Legs, record.Tainted, spec, usage})
	return nil
}

func (g *Gateway) createChild(x *exchange) error {
	var file bytes.Buffer
	if _, err := x.readBody(&file, maxChildFileBytes, "the limit on a child's Mission file"); err != nil {
		return err
	}
	parent := x.session.MissionID()
	child, err := g.authority.Create(x.ctx, permits.Proposal{FileName: "body", File: file.Bytes(), Approver: "the agent of " + parent, Parent: parent})
	if mistake, ok := errors.AsType[*yamlfile.Error](err); ok {
		refusal := badRequest("the child's Mission file is not valid")
		refusal.Quote = mistake.Error()
		return refusal
	}
	if err != nil {
		return err
	}
	answer := struct {
		permits.Created
		ProxyURL string            `json:"proxy_url,omitempty"`
		Env      map[string]string `json:"env,omitempty"`
	}{Created: child}
	if x.conn.advertise != "" {
		answer.ProxyURL = child.ProxyURL(x.conn.advertise)
		// The child shares its parent's CA, so only the proxy variables differ.
		answer.Env = sandbox.ClientEnv(answer.ProxyURL, "")
		maps.DeleteFunc(answer.Env, func(_, value string) bool { return value != answer.ProxyURL })
	}
	writeJSON(x.writer, http.StatusCreated, "application/json", answer)
	return nil
}

// completeChild frees a child's place under max_children.
func (g *Gateway) completeChild(x *exchange, id string) error {
	parent := x.session.MissionID()
	child, err := g.authority.Mission(x.ctx, id)
	if errors.Is(err, permits.ErrNotFound) || (err == nil && child.Parent != parent) {
		return mission.Refuse(mission.OutOfAuthority, "this Mission has no such child")
	}
	if err == nil && (!child.State.Ended() || child.Successor != "") {
		child, err = g.authority.Complete(x.ctx, id, "the agent of "+parent)
	}
	if err == nil {
		writeJSON(x.writer, http.StatusOK, "application/json", child)
	}
	return err
}
