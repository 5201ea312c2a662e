package permits

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/internal/inspect/toolfilter"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

type parsedParams struct {
	params []mission.Param
	err    error
	// dottedKeys is how the body was read.
	dottedKeys bool
}

// params parses the request once, however many grants look at it.
func (e *Evaluation) params(dottedKeys bool) ([]mission.Param, error) {
	if e.parsed != nil && e.parsed.dottedKeys == dottedKeys {
		return e.parsed.params, e.parsed.err
	}
	e.parsed = &parsedParams{dottedKeys: dottedKeys}
	body, err := e.read(e.action.Body)
	if e.parsed.err = err; err != nil {
		return nil, err
	}
	parse := params.Parse
	if dottedKeys {
		parse = params.ParseWithDottedKeys
	}
	if e.parsed.params, err = parse(e.url.Query, e.action.Header, body); err != nil {
		e.parsed.err = mission.Refuse(mission.ParameterViolation, "%s", err).At("params")
	}
	return e.parsed.params, e.parsed.err
}

func (e *Evaluation) read(body Body) ([]byte, error) {
	if limit := e.options.ParsedBodyBytes; body.Size > limit {
		return nil, mission.Refuse(mission.PolicyDenied, "the body is too large to check or to show: limits.parsed_body_bytes is %d", limit).WithStatus(413)
	}
	// The second copy is the store's, of a body that a person must see.
	if err := e.reserve(2 * body.Size); err != nil {
		return nil, err
	}
	content := make([]byte, body.Size)
	_, err := io.ReadFull(io.NewSectionReader(body.Data, 0, body.Size), content)
	return content, err
}

// readFor returns the request as a grant's rules see it.
func (e *Evaluation) readFor(ctx context.Context, grant *mission.Grant) (reading wire.Reading, err error) {
	config := grant.Details().Wire
	if config == nil {
		if reading.Params, err = e.params(grant.Details().DottedKeys); err == nil {
			err = toolfilter.CheckHeaders(e.action.Header, reading.Params)
		}
		return reading, err
	}
	format, known := e.session.formats.Load(grant)
	if !known {
		if format, err = wire.Compile(config); err != nil {
			return reading, err
		}
		format, _ = e.session.formats.LoadOrStore(grant, format)
	}
	request := wire.Request{
		Path: e.url.Path(), Query: e.url.Query, Header: e.action.Header, Body: io.NewSectionReader(e.action.Body.Data, 0, e.action.Body.Size),
		MaxBytes: e.options.ParsedBodyBytes,
	}
	// Only a question that the approver's own grant holds is asked, and with its credential.
	roots := e.candidates[len(e.candidates)-1]
	if at := slices.IndexFunc(roots, func(g *mission.Grant) bool { return bytes.Equal(g.Details().Wire, config) }); at >= 0 && e.action.Ask != nil {
		request.Ask = func(ctx context.Context, question []byte) ([]byte, error) { return e.ask(ctx, roots[at], question) }
	}
	return format.(wire.Format).Read(ctx, request)
}

// fittedAnswer gives a JSON-RPC answer the id of its request.
func fittedAnswer(e *Evaluation) *mission.Answer {
	if e.answer.JSONRPCResult == "" {
		return e.answer
	}
	params, _ := e.params(true) // a request that cannot be read has the id null
	return e.answer.To(params)
}

// ask makes a profile's own lookup. It holds nothing of the agent's but, at most, the id that is recorded.
func (e *Evaluation) ask(ctx context.Context, grant *mission.Grant, question []byte) ([]byte, error) {
	lookup := event(evidence.TypeEgress, e.missionID(), evidence.Egress{
		Mission: e.session.ref, ChannelClass: "lookup", Destination: e.audience(), Outcome: "permitted", AskedID: wire.AskedID(question),
		Emitter: evidence.Emitter{ID: e.point.self.ID, Role: "egress"}, OccurredAt: time.Now().UTC(),
	})
	e.logged(lookup.Members)
	if err := e.point.log.Append(lookup); err != nil {
		return nil, err
	}
	return e.action.Ask(ctx, grant, question)
}

// Rewrite waits for the memory to parse the request, and applies the drop and set of the
// approver's profile. It comes between Cover and Decide, so that what is judged is what
// is sent.
func (e *Evaluation) Rewrite(action Action) (Action, error) {
	if e.followed != nil {
		action.Header, action.Trailer = followingHeader(action.Header), nil
	}
	if err := e.reserveToParse(action); err != nil {
		return action, err
	}
	details := e.candidates[len(e.candidates)-1][0].Details()
	if details.Drop == nil && details.Set == nil {
		return action, nil
	}
	body, err := e.read(action.Body)
	if err != nil {
		return action, err
	}
	action.URL.Query, body = params.Rewrite(action.URL.Query, action.Header, body, details.Drop, details.Set)
	action.Body = Body{Data: bytes.NewReader(body), Size: int64(len(body)), SHA256: sha256.Sum256(body)}
	return action, nil
}
