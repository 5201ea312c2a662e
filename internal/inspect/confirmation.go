package inspect

import (
	"io"
	"regexp"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// confirmedWithin is how much of a response is searched.
const confirmedWithin = 64 << 10

// confirmation looks in a response for the sign that a write took effect. git and GraphQL
// report a failure under the status 200.
type confirmation struct{ responseOnly }

func (confirmation) Name() string { return "confirmation" }

func (confirmation) Reads(g *mission.Grant) Part {
	return when(g.Details().Done != "", ResponseHead) | when(g.Details().DoneIf != "", ResponseBody)
}

func (confirmation) Response(r *Response) error {
	// An agent may have written a child's words, and a person reads them.
	root, start := r.To.Root().Details(), &prefix{}
	if root.Done == "" || r.StatusCode/100 != 2 {
		return nil
	}
	r.Body = readCloser{io.TeeReader(r.Body, start), r.Body}
	r.Done = func() string {
		switch found := regexp.MustCompile(root.DoneIf).FindSubmatch(*start); { // it compiled with the grant
		case found == nil:
			return ""
		case len(found) > 1 && len(found[1]) > 0:
			return root.Done + ": " + safetext.Clip(string(found[1]))
		}
		return root.Done
	}
	return nil
}

type prefix []byte

func (p *prefix) Write(more []byte) (int, error) {
	*p = append(*p, more[:min(len(more), confirmedWithin-len(*p))]...)
	return len(more), nil
}
