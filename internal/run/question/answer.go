package question

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Choice is one answer. The zero value denies.
type Choice struct {
	Key, Words string
	Approves   bool
	Scope      permits.Scope
	// Suspends is set on a denial that also suspends the Mission.
	Suspends bool
}

// Choices returns those that the approval has, denial first.
func Choices(a permits.Approval) []Choice {
	once, what := "Send this request once", "this"
	if a.NamesHost != "" {
		once = "Send it, and let the Mission read " + a.NamesHost + " from now on"
	}
	if a.Ungranted == "url" {
		what = map[bool]string{false: "this URL with these values", true: "this URL and query, with any headers,"}[mission.IsReadMethod(a.Method)]
	}
	host := "any read of " + a.Origin
	all := []Choice{{Key: "n", Words: "Deny"}, {Key: "y", Words: once, Approves: true}}
	for _, more := range []struct {
		offered bool
		Choice
	}{
		{a.ForMission, Choice{"m", "Allow " + what + " for the Mission", true, permits.Scope{For: "mission"}, false}},
		{a.ForMission && a.ForProject, Choice{"p", "Allow " + what + " in this project, always", true, permits.Scope{For: "project"}, false}},
		{a.ForHost, Choice{"h", "Allow " + host + " for the Mission", true, permits.Scope{For: "mission", WholeHost: true}, false}},
		{a.ForHost && a.ForProject, Choice{"a", "Allow " + host + " in this project, always", true, permits.Scope{For: "project", WholeHost: true}, false}},
		{true, Choice{Key: "x", Words: "Deny, and suspend the Mission", Suspends: true}},
	} {
		if more.offered {
			all = append(all, more.Choice)
		}
	}
	return all
}

// Choose takes a typed line. An empty one denies.
func Choose(choices []Choice, typed string) (Choice, bool) {
	typed = strings.ToLower(strings.TrimSpace(typed))
	typed = cmp.Or(map[string]string{"": "n", "no": "n", "yes": "y"}[typed], typed)
	at := slices.IndexFunc(choices, func(c Choice) bool { return c.Key == typed })
	if at < 0 {
		return Choice{}, false
	}
	return choices[at], true
}

// Inbox takes answers, in the state directory or on a server.
type Inbox interface {
	ApproveFor(ctx context.Context, id string, scope permits.Scope) (permits.Approval, error)
	Deny(ctx context.Context, id string) (permits.Approval, error)
	Suspend(ctx context.Context, id string) (mission.Record, error)
}

// Give suspends the root Mission even if the request has ended meanwhile.
func (c Choice) Give(ctx context.Context, to Inbox, v View) (permits.Approval, error) {
	if c.Approves {
		return to.ApproveFor(ctx, v.ID, c.Scope)
	}
	denied, err := to.Deny(ctx, v.ID)
	if c.Suspends {
		_, suspendErr := to.Suspend(ctx, v.RootID)
		err = errors.Join(err, suspendErr)
	}
	return denied, err
}

// Local is the Inbox of a state directory.
type Local struct {
	Authority *permits.Authority
	Actor     string
}

// ApproveFor is the Authority's.
func (l Local) ApproveFor(ctx context.Context, id string, scope permits.Scope) (permits.Approval, error) {
	return l.Authority.ApproveFor(ctx, id, l.Actor, scope)
}

// Deny is the Authority's.
func (l Local) Deny(ctx context.Context, id string) (permits.Approval, error) {
	return l.Authority.Deny(ctx, id, l.Actor)
}

// Suspend is the Authority's.
func (l Local) Suspend(ctx context.Context, id string) (mission.Record, error) {
	return l.Authority.Suspend(ctx, id, l.Actor)
}
