// Package inspect holds the inspectors: what the gateway knows about particular protocols.
// An inspector reads a request into the parameters that a grant's rules judge, changes a
// request as a profile says, or looks at a response before the agent gets it.
//
// To add one, write a type that implements Inspector, and put it in the list below.
package inspect

import (
	"slices"

	"github.com/egress-pep/egress-pep/mission"
)

// all is in the order in which inspectors run, on a request and on a response. An LFS
// transfer is checked as the agent wrote it. Rewriting comes before all else that reads a request,
// and scrubbing before all that reads a response.
var all = []Inspector{
	scrubbing{},
	lfs{},
	headers{},
	rewriting{},
	parameters{},
	wireFormat{},
	packageTree{},
	mcpTools{},
	capturing{},
	tokenCount{},
	confirmation{},
	loginRefresh{},
	redirects{},
}

// Inspector handles one protocol or one concern. It keeps no state.
type Inspector interface {
	// Name is shown by explain.
	Name() string
	// Reads says which parts of an exchange the inspector needs under a grant. It is not
	// called for a side of which it needs no part.
	Reads(*mission.Grant) Part
	// Request is part of the decision, and so must do no I/O. Its error refuses the request.
	Request(*Request) error
	// Response runs before any of the response is passed on. Its error withholds it.
	Response(*Response) error
}

// Part is a set of the parts of an exchange.
type Part uint8

// The parts. RequestPrefix is at most the first PrefixBytes of the body. ResponseBody has
// the gateway ask for a body that it can decode.
const (
	RequestHead Part = 1 << iota
	RequestPrefix
	RequestBody
	ResponseHead
	ResponseBody

	anyOfRequest  = RequestHead | RequestPrefix | RequestBody
	anyOfResponse = ResponseHead | ResponseBody
)

// PrefixBytes is the most of a body that a wire format reads into memory.
const PrefixBytes = 1 << 20

// Reads returns the parts that any inspector needs under any of the grants.
func Reads(grants ...*mission.Grant) (parts Part) {
	for _, grant := range grants {
		for _, inspector := range all {
			parts |= inspector.Reads(grant)
		}
	}
	return parts
}

// ForResponse returns the inspectors for the response to a request that passed under the grants.
func ForResponse(grants []*mission.Grant) (inspectors []Inspector) {
	for _, inspector := range all {
		if slices.ContainsFunc(grants, func(g *mission.Grant) bool { return inspector.Reads(g)&anyOfResponse != 0 }) {
			inspectors = append(inspectors, inspector)
		}
	}
	return inspectors
}

func when(condition bool, parts Part) Part {
	if condition {
		return parts
	}
	return 0
}

// requestOnly and responseOnly supply the method that an inspector has no use for.
type (
	requestOnly  struct{}
	responseOnly struct{}
)

func (requestOnly) Response(*Response) error { return nil }
func (responseOnly) Request(*Request) error  { return nil }
