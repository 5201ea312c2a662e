package pep

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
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
	case x.endsChild():
		return g.completeChild(x, strings.TrimPrefix(path, "/children/"))
	}
	return mission.Refuse(mission.OutOfAuthority, "%s has GET /, POST /children and DELETE /children/ID only", mission.InternalHost)
}

func (x *exchange) endsChild() bool {
	return x.target.Host == mission.InternalHost && x.request.Method == http.MethodDelete && strings.HasPrefix(x.target.Path(), "/children/")
}

// inTurn runs work that compiles a Mission, once the family has no other such work.
func (x *exchange) inTurn(work func() error) error {
	if err := x.share.TakeCall(x.ctx); err != nil {
		return err
	}
	defer x.share.GiveCall()
	if err := x.session.Check(); err != nil {
		return err
	}
	return work()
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
	var record mission.Record
	var usage []permits.Usage
	err := x.inTurn(func() (err error) {
		if record, err = g.authority.Mission(x.ctx, id); err == nil {
			usage, err = g.authority.Usage(x.ctx, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	writeJSON(x, http.StatusOK, "application/json",
		selfDescription{id, record.State, record.Parent, record.ExpiresAt, record.Legs, record.Tainted, x.session.Spec(), usage})
	return nil
}

func (g *Gateway) createChild(x *exchange) error {
	if err := x.share.Child(); err != nil {
		return err
	}
	body, err := g.readBody(x, maxChildFileBytes, "the limit on a child's Mission file")
	if err != nil {
		return err
	}
	var child permits.Created
	err = x.inTurn(func() error {
		file, err := io.ReadAll(io.NewSectionReader(body.Data, 0, body.Size))
		if parent := x.session.MissionID(); err == nil {
			child, err = g.authority.Create(x.ctx, permits.Proposal{FileName: "body", File: file, Approver: "the agent of " + parent, Parent: parent, Meter: x.share})
		}
		return err
	})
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
		answer.Env = clientenv.Variables(answer.ProxyURL, "")
		maps.DeleteFunc(answer.Env, func(_, value string) bool { return value != answer.ProxyURL })
	}
	writeJSON(x, http.StatusCreated, "application/json", answer)
	return nil
}

// completeChild frees a child's place under max_children.
func (g *Gateway) completeChild(x *exchange, id string) error {
	parent := x.session.MissionID()
	// No limit has counted this request, so a flood of them is slowed afterwards.
	if x.share.Hasty() {
		x.conn.slow()
	}
	child, err := g.authority.Mission(x.ctx, id)
	if errors.Is(err, permits.ErrNotFound) || (err == nil && child.Parent != parent) {
		return mission.Refuse(mission.OutOfAuthority, "this Mission has no such child")
	}
	if err == nil && (!child.State.Ended() || child.Successor != "") {
		child, err = g.authority.Complete(x.ctx, id, "the agent of "+parent)
	}
	if err == nil {
		writeJSON(x, http.StatusOK, "application/json", child)
	}
	return err
}
