package admin

import (
	"errors"
	"net/http"
	"slices"
	"time"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/proxy/template"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// launcherRoutes are all that a launcher may call. One that names a Mission must name its own.
var launcherRoutes = []string{
	"whoAmI", "getCA", "getOpenAPI", "listMissions", "createMission", "getMission", "getReceipt",
	"heartbeat", "taintMission", "suspendMission", "revokeMission", "completeMission", "revokeAll",
}

func (c Caller) mayCall(r route) bool {
	return c.Role.Includes(r.role) || (c.Role == permits.Launcher && slices.Contains(launcherRoutes, r.name))
}

// owner is whose Missions the caller is confined to, or "" for anyone's.
func (c Caller) owner() string {
	if c.Role == permits.Launcher {
		return c.Name
	}
	return ""
}

// checkOwner answers for another's Mission as for one that there is not.
func (s *server) checkOwner(c *call) error {
	if c.caller.owner() == "" || c.id == "" {
		return nil
	}
	row, err := state.Of(s.Authority).Store.Mission(c.id)
	if errors.Is(err, permits.ErrNotFound) || (err == nil && row.Owner != c.caller.owner()) {
		return missing(c.request.PathValue("id"))
	}
	return err
}

// checkNotOwn refuses a caller who is barred from approving for a Mission that it, or an ancestor that it, made.
func (s *server) checkNotOwn(c *call, missionID string) error {
	for c.caller.NoSelfApproval && missionID != "" {
		row, err := state.FindMission(state.Of(s.Authority).Store.Reader, missionID)
		if err != nil {
			return err
		} else if row.Owner == c.caller.Name || row.Approver == c.caller.Name {
			return NewProblem(http.StatusForbidden, "self_approval", "%s made this Mission, and may not approve for it; ask someone else", safetext.Quote(c.caller.Name))
		}
		missionID = row.Parent
	}
	return nil
}

// Launch is a request for a Mission that has more than its file.
type Launch struct {
	// Exactly one of Template and Mission, which is a file's text, is set.
	Template string            `json:"template,omitempty"`
	With     map[string]string `json:"with,omitempty"`
	Mission  string            `json:"mission,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Credentials has the secrets of the config's supplied credentials.
	Credentials      map[string]string `json:"credentials,omitempty"`
	HeartbeatSeconds uint32            `json:"heartbeat_seconds,omitempty"`
}

// Apply completes a proposal. It keeps the proposal's file if the Launch has neither one nor a template.
func (l Launch) Apply(p *permits.Proposal, templatesDir string) (err error) {
	if p.Labels, err = mission.NewLabels(l.Labels); err != nil {
		return usage.Wrap(err)
	}
	p.Secrets, p.Heartbeat = l.Credentials, time.Duration(l.HeartbeatSeconds)*time.Second
	switch {
	case (l.Template != "" && l.Mission != "") || (l.Template == "" && len(l.With) > 0):
		return usage.Errorf("inputs go with a template, and a template in place of a Mission file; give one or the other")
	case l.Template != "":
		p.FileName, p.Dir = "the template "+l.Template, templatesDir
		p.File, err = template.Fill(templatesDir, l.Template, l.With)
	case l.Mission != "":
		p.File = []byte(l.Mission)
	}
	return err
}

// readLaunch tells a Launch from a Mission file in JSON, which can have neither of its two members.
func (s *server) readLaunch(c *call, p *permits.Proposal) error {
	var launch Launch
	var members struct {
		Template jsontext.Value `json:"template"`
		Mission  jsontext.Value `json:"mission"`
	}
	isLaunch := strictjson.Unmarshal(p.File, &members) == nil && (members.Template != nil || members.Mission != nil)
	if isLaunch {
		if err := decodeStrictly(p.File, &launch); err != nil {
			return err
		}
	}
	if c.caller.Role == permits.Launcher && (p.Parent != "" || p.Source.IsValid() || !slices.Contains(c.caller.Templates.Names(), launch.Template)) {
		return NewProblem(http.StatusForbidden, "role_insufficient", "a launcher names no parent or source, and starts Missions only from its templates; use one of: %s", c.caller.Templates)
	}
	if !isLaunch {
		return nil
	}
	err := launch.Apply(p, s.Config().TemplatesDir)
	if _, isCallers := errors.AsType[usage.Error](err); isCallers {
		return badRequest("%s", err)
	}
	return err
}
