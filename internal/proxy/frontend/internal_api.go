package frontend

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const maxChildFileBytes = 256 << 10

// serveInternal answers for mission.internal. Nothing here leaves the gateway.
func serveInternal(x *httpExchange) error {
	switch method, path := x.request.Method, x.target.Path(); {
	case mission.IsReadMethod(method) && path == "/":
		return describeMission(x)
	case method == http.MethodPost && path == "/children":
		return createChild(x)
	case endsChild(x):
		return completeChild(x, strings.TrimPrefix(path, "/children/"))
	}
	return mission.Refuse(mission.OutOfAuthority, "%s has GET /, POST /children and DELETE /children/ID only", mission.InternalHost)
}

func endsChild(x *httpExchange) bool {
	return x.target.Host == mission.InternalHost && x.request.Method == http.MethodDelete && strings.HasPrefix(x.target.Path(), "/children/")
}

// oneAtATime runs work that compiles a Mission, once the family has no other such work.
func oneAtATime(x *httpExchange, work func() error) error {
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

func describeMission(x *httpExchange) error {
	id := x.session.Row.ID
	var record mission.Record
	var usage []permits.Usage
	err := oneAtATime(x, func() (err error) {
		if record, err = x.server.Authority.Mission(x.ctx, id); err == nil {
			usage, err = x.server.Authority.Usage(x.ctx, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	writeJSON(x, http.StatusOK, "application/json",
		selfDescription{id, record.State, record.Parent, record.ExpiresAt, record.Legs, record.Tainted, x.session.Missions().Own().Spec, usage})
	return nil
}

func createChild(x *httpExchange) error {
	if err := x.share.Child(); err != nil {
		return err
	}
	body, err := x.readBody(x.newSpool(), spool.Limit{Bytes: maxChildFileBytes, Name: "the limit on a child's Mission file"})
	if err != nil {
		return err
	}
	var child permits.Created
	err = oneAtATime(x, func() error {
		file, err := body.Bytes(maxChildFileBytes)
		if parent := x.session.Row.ID; err == nil {
			child, err = admission.Policy{Config: x.settings.Config}.Create(x.ctx, x.server.Authority, permits.Proposal{FileName: "body", File: file, Approver: "the agent of " + parent, Parent: parent, Meter: x.share})
		}
		return err
	})
	if mistake, ok := errors.AsType[*yamlfile.Error](err); ok {
		refusal := httpreq.BadRequest("the child's Mission file is not valid")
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
func completeChild(x *httpExchange, id string) error {
	parent := x.session.Row.ID
	// No limit has counted this request, so a flood of them is slowed afterwards.
	if x.share.OverRate() {
		x.conn.slow()
	}
	child, err := x.server.Authority.Mission(x.ctx, id)
	if errors.Is(err, permits.ErrNotFound) || (err == nil && child.Parent != parent) {
		return mission.Refuse(mission.OutOfAuthority, "this Mission has no such child")
	}
	if err == nil && (!child.State.Ended() || child.Successor != "") {
		child, err = x.server.Authority.Complete(x.ctx, id, "the agent of "+parent)
	}
	if err == nil {
		writeJSON(x, http.StatusOK, "application/json", child)
	}
	return err
}
