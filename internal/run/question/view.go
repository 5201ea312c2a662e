// Package question is what a person is shown of a held request, and the answers that they can give.
// The terminal of a run, `approvals` and the admin API share it.
package question

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// View is an approval with its request, while it has one. An agent wrote the request.
type View struct {
	permits.Approval
	// RootID, Goal and Subject are those of the root Mission, since an agent may have written a child's.
	RootID     string              `json:"root_id"`
	Goal       string              `json:"goal"`
	Subject    string              `json:"subject"`
	URL        string              `json:"url,omitempty"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Parameters []Parameter         `json:"parameters,omitempty"`
	// BodyUnlisted is set if Parameters lacks the body's, which is not one of named values.
	BodyUnlisted bool `json:"body_unlisted,omitempty"`
	// Body is set for UTF-8, and BodyBase64 for anything else.
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
}

// Parameter is one value of a held request.
type Parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Load reads an approval's view.
func Load(ctx context.Context, authority *permits.Authority, id string) (View, error) {
	approval, held, err := authority.Approval(ctx, id)
	if err != nil {
		return View{}, err
	}
	record, err := authority.Mission(ctx, approval.MissionID)
	for err == nil && record.Parent != "" {
		record, err = authority.Mission(ctx, record.Parent)
	}
	view := View{Approval: approval, RootID: record.ID, Goal: record.Goal, Subject: record.Subject}
	if held == nil {
		return view, err
	}
	if view.URL, view.Headers = held.URL, held.Header; utf8.Valid(held.Body) {
		view.Body = string(held.Body)
	} else {
		view.BodyBase64 = held.Body
	}
	view.ReadParameters()
	return view, err
}

// ReadParameters only helps the reader: what does not parse is still shown whole.
func (v *View) ReadParameters() {
	_, query, _ := strings.Cut(v.URL, "?")
	parsed, err := params.Parse(query, v.Headers, append([]byte(v.Body), v.BodyBase64...))
	if v.BodyUnlisted = err != nil; v.BodyUnlisted {
		parsed, _ = params.Parse(query, nil, nil)
	}
	v.Parameters = nil
	for _, param := range parsed {
		if element := param.Value.Element; element > 0 {
			param.Name = fmt.Sprintf("[%d].%s", element-1, param.Name)
		}
		v.addParameter(param.Name, param.Value)
	}
}

// maxPrefixBytes bounds the part of a name that each item of a list or an object repeats.
// Otherwise a body of a megabyte could ask for a hundred gigabytes.
const maxPrefixBytes = 200

func (v *View) addParameter(name string, value mission.Value) {
	if value.Kind == mission.File {
		value.Text = fmt.Sprintf("(a file of %s)", safetext.Count(int64(value.Size), "byte"))
	}
	if len(value.Items)+len(value.Members) == 0 {
		value.Text = cmp.Or(map[mission.Kind]string{mission.List: "[]", mission.Object: "{}"}[value.Kind], value.Text)
		v.Parameters = append(v.Parameters, Parameter{name, value.Text})
	}
	if len(name) > maxPrefixBytes {
		name = strings.ToValidUTF8(name[:maxPrefixBytes], "") + "…"
	}
	for i, item := range value.Items {
		v.addParameter(fmt.Sprintf("%s[%d]", name, i), item)
	}
	for _, member := range value.Members {
		v.addParameter(name+"."+member.Name, member.Value)
	}
}
