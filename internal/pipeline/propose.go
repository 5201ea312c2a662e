package pipeline

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxExplainedBytes is the longest body that is read only to be refused.
	maxExplainedBytes = 64 << 10
	// maxShapes bounds the parameters and headers that a refusal's record names.
	maxShapes = 32
)

// ungranted is a request that no grant covers, under a root Mission that explains or asks.
type ungranted struct {
	*Evaluation
	request decide.Request
	// whole is set if the request has its headers and body.
	whole bool
	// ruledOut has those that did not serve, once the meaning of an id was looked up.
	ruledOut []addition.Target
}

// proposal is the narrowest addition that would let a request through.
type proposal struct {
	addition.Addition
	kind string
	// missions has the addition. onceOnly is set if that is wider than the request, and so is not offered.
	missions *decide.Missions
	onceOnly bool
	// unsure is set if it serves only if an id has the right meaning.
	unsure bool
}

// propose tries a package, then a profile's operations, then the URL. It sends nothing, and
// returns nil if none would do. The record gets what it found.
func (u *ungranted) propose() *proposal {
	base, message := u.decider.missions, &u.request.Message
	compiler, err := u.compiler()
	if err != nil {
		return nil
	}
	try := func(kind string, t *addition.Target) (p *proposal, covers bool) {
		if t == nil || slices.ContainsFunc(u.ruledOut, t.Equal) {
			return nil, t != nil
		}
		a, err := compiler.Compile(*t, base.Own().Spec)
		var spec *mission.Spec
		if err == nil {
			spec, err = a.Apply(base.Own().Spec)
		}
		if err != nil {
			return nil, false
		}
		p = &proposal{Addition: a, kind: kind, missions: base.Revised(0, spec)}
		if grants, _ := spec.Cover(message.Method, message.URL); len(grants) == 0 || grants[len(grants)-1].Revision != spec.Revision() {
			return nil, false
		}
		// What is missing yet, such as the meaning of an id, is found out before anyone is asked.
		_, err = decide.Evaluate(p.missions, u.decider.current(), u.request)
		if p.unsure = err != nil && !isDenial(err); u.whole && u.findings(err).Ungranted && isDenial(err) {
			return nil, true
		}
		u.record.Allow = &evidence.Allow{Kind: kind, Words: t.Words(), Summary: a.Summary}
		return p, true
	}
	if t, isPackage := addition.ForPackage(base.Own().Spec, message); isPackage {
		p, _ := try("package", t)
		return p
	}
	var widest *proposal
	covering, _ := base.Own().Spec.Cover(message.Method, message.URL) // a refusal comes with none
	isOperation := slices.ContainsFunc(covering, func(g *mission.Grant) bool { return g.Operation != nil })
	for t := range compiler.Operations(base.Own().Spec, message, *cmp.Or(u.decider.session.LastNumber.Load(), new(string))) {
		p, covers := try("operation", &t)
		// Nothing is looked up for a request that is refused anyway, so its remedy is the last that may serve.
		if isOperation, widest = isOperation || covers, cmp.Or(p, widest); p != nil && (!p.unsure || base.Asks()) {
			return p
		}
	}
	// A request that breaks an operation's rules is not put again as a bare URL. A path that the log would cut is not offered either.
	if isOperation || safetext.Clip(message.URL.Path()) != message.URL.Path() {
		return widest
	}
	p := u.proposeURL(try)
	// npm sends an audit with every install, and does well without.
	if message.IsWrite() && addition.IsRegistry(base.Own().Spec, message.URL.Host) {
		return nil
	}
	return p
}

func (u *ungranted) proposeURL(try func(string, *addition.Target) (*proposal, bool)) *proposal {
	message := &u.request.Message
	// A grant would be made for the request as it is sent, which is without the agent's own credentials on some hosts.
	_, free := addition.ForURL(message, nil, 0, false)
	p, _ := try("url", free)
	if p == nil || !u.whole {
		return p
	}
	p.onceOnly = true
	sent := decide.Stripped(p.missions, u.decider.current(), *message)
	parser := inspect.Parser{MaxBytes: u.options.ParsedBodyBytes}
	all, err := parser.Params(&sent, false)
	query, _ := params.Parse(sent.URL.Query, nil, nil) // it has been parsed with the rest
	bound, _ := addition.ForURL(&sent, all, len(query), err == nil)
	if narrower, _ := try("url", bound); narrower != nil {
		p = narrower
	}
	if sent.IsWrite() && mission.IsReadMethod(sent.Method) {
		// `allow` has no way to say that a GET may have a body.
		u.record.Allow.Words = nil
	}
	if headers := addition.UnusualHeaders(&sent); err == nil && len(all) <= maxShapes && len(headers) <= maxShapes {
		u.record.Allow.Params = shapesOf(all, len(query))
		if sent.IsWrite() {
			u.record.Allow.Headers = slices.DeleteFunc(headers, func(name string) bool { return name != safetext.Name(name) })
		}
	}
	return p
}

// shapesOf returns nil if a name is one that the log would not keep as it is.
func shapesOf(all []mission.Param, fromQuery int) []evidence.Shape {
	shapes := []evidence.Shape{}
	for i, param := range all {
		if param.Name != safetext.Name(param.Name) {
			return nil
		}
		shapes = append(shapes, evidence.Shape{Name: param.Name, InQuery: i < fromQuery, MaxBytes: 1 << max(8, bits.Len(uint(param.Value.Size)))})
	}
	return shapes
}

func (u *ungranted) compiler() (addition.Compiler, error) {
	file, err := u.pipeline.db.Store.MissionFile(u.decider.session.Row.ID)
	return addition.Compiler{Profiles: u.options.Policy.Profiles, Matrix: u.options.Policy.Matrix, File: file}, err
}

func isDenial(err error) bool {
	_, denied := errors.AsType[*decide.Denial](err)
	return denied
}

var numberInCall = lazy.Regexp(`(?i)number"?: ?([1-9][0-9]{0,8})\b`)

// noteNumber is for a client such as gh, which looks an issue up by its number, and then names it by an id.
func noteNumber(session *lease.Session, plan *decide.Plan) {
	if plan.Write || plan.Root().Details().Wire == nil || !session.Missions().Explains() {
		return
	}
	body, _ := plan.Request.Body.Bytes(maxExplainedBytes) // a longer one is not such a call
	if found := numberInCall().FindSubmatch(body); found != nil {
		session.LastNumber.Store(new(string(found[1])))
	}
}
