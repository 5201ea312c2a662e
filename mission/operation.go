package mission

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// Operation is what a profile adds to a grant. docs/reference/profile-format.md describes
// each member.
type Operation struct {
	// Profile is the name of the Mission's entry that the grant came from.
	Profile     string `json:"profile"`
	Description string `json:"description"`
	Write       bool   `json:"write"`
	Named       bool   `json:"named,omitempty"`

	Path string `json:"path,omitempty"`
	// Locked is nil without a lockfile.
	Locked     []string `json:"locked,omitzero"`
	DottedKeys bool     `json:"dotted_keys,omitempty"`
	IgnoreCase bool     `json:"ignore_case,omitempty"`
	Fallback   bool     `json:"fallback,omitempty"`

	// EntryBytes bounds what the operations of the Mission's entry that have it send together.
	EntryBytes *Limit `json:"entry_egress_bytes,omitempty"`

	ShortUserAgent bool     `json:"short_user_agent,omitempty"`
	Drop           []string `json:"drop,omitempty"`
	Set            []Param  `json:"set,omitempty"`

	BasicUser    string          `json:"basic_user,omitempty"`
	Repository   string          `json:"repository,omitempty"`
	TokenBudget  Limit           `json:"token_budget"`
	CountsTokens bool            `json:"counts_tokens,omitempty"`
	OnlyTools    []string        `json:"only_tools,omitzero"`
	Wire         json.RawMessage `json:"wire,omitempty"`
	LFSBatch     bool            `json:"lfs_batch,omitempty"`
	LFSAction    bool            `json:"lfs_action,omitempty"`

	// Package is set in place of Locked on a grant that was added for one package.
	Package *Package `json:"package,omitempty"`
	// Done is what a receipt says of a request whose response matches DoneIf.
	Done   string `json:"done,omitempty"`
	DoneIf string `json:"done_if,omitempty"`

	// Login is LoginBearer or LoginRefresh on a grant for the agent's own login.
	Login string `json:"login,omitempty"`

	Answer   *Answer       `json:"answer,omitempty"`
	Refusals []RefusalForm `json:"refusals,omitempty"`

	path *regexp.Regexp
	// source is the name of the profile.
	source string
	// profileVersion is that of the profile's format, or 0 for version 1.
	profileVersion int64
}

// How a request carries the agent's own login: as a bearer token, or as an OAuth refresh token.
const (
	LoginBearer  = "bearer"
	LoginRefresh = "refresh"
)

// Details returns the grant's Operation or, if no profile made the grant, a new one that adds nothing.
func (g *Grant) Details() *Operation {
	if g.Operation == nil {
		return &Operation{TokenBudget: Unlimited}
	}
	return g.Operation
}

var separators = lazy.Regexp(`[-_.]+`)

func (o *Operation) covers(p path) bool {
	if o.path == nil {
		return true
	}
	groups := o.path.FindStringSubmatch(p.decodedText())
	if groups == nil || o.Locked == nil {
		return groups != nil
	}
	_, listed := slices.BinarySearch(o.Locked, strings.Join(o.lockedParts(groups), "@"))
	return listed
}

// lockedParts returns what the groups of the path's pattern have matched.
func (o *Operation) lockedParts(groups []string) (parts []string) {
	for i, name := range o.path.SubexpNames() {
		if name == "folded" {
			groups[i] = FoldPackage(groups[i])
		}
		if i > 0 && groups[i] != "" {
			parts = append(parts, groups[i])
		}
	}
	return parts
}

// LockedBytes returns how much of the URL's path is the lockfile's text, and so not the agent's.
// A folded name is left out, since the agent chooses its spelling.
func (o *Operation) LockedBytes(u URL) (size int) {
	if o.path == nil || o.Locked == nil {
		return 0
	}
	groups, end := o.path.FindStringSubmatchIndex(u.path.decodedText()), 0
	for i, name := range o.path.SubexpNames() {
		// A group inside another has been counted with it.
		if i > 0 && groups != nil && groups[2*i] >= end {
			if end = groups[2*i+1]; name != "folded" {
				size += end - groups[2*i]
			}
		}
	}
	return size
}

func (p path) decodedText() string { return "/" + strings.Join(p.segments[decoded], "/") }

// fits reports whether a child's grant reads a request as its parent's does. A
// lockfile or a path that it leaves out still applies under the parent.
func (o *Operation) fits(outer *Operation) bool {
	return string(o.Wire) == string(outer.Wire) && (o.Path == "" || o.Path == outer.Path) && !o.TokenBudget.above(outer.TokenBudget)
}
