package decide

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
)

// attempt is a request as one grant read it, and what that grant's rules made of it.
type attempt struct {
	inspect.Request
	passed mission.Passed
	// err is nil if the request keeps the rules.
	err error
	// ungranted is set if the request is for something that the Mission has no rules about.
	ungranted bool
}

// chooseGrants picks a grant under each Mission, by the request's parameters. The root goes
// first, because its grant may rewrite the request, and the others must judge what is sent.
func (e *evaluation) chooseGrants(coverage *Coverage, message inspect.Message, request Request) error {
	plan, last := e.plan, len(coverage.candidates)-1
	attempts := make([]*attempt, last+1)
	for i, candidates := range slices.Backward(coverage.candidates) {
		var contenders []*attempt
		read := inspect.Request{Message: message, Root: i == last, Parser: &e.parser, Facts: inspectorFacts{e.facts, coverage.roots()}}
		attempts[i], contenders = pickOfRevisions(candidates, read, func(a *attempt) error { return e.check(a, cmp.Or(attempts[last], a).Grant) })
		if err := attempts[i].err; contenders != nil {
			return e.askForID(attempts[i].lookup(), contenders, i, request)
		} else if err != nil && asRefusal(err) == nil {
			return err
		}
		if i == last {
			message = attempts[i].Message
		}
	}
	plan.Grant, plan.Legs = attempts[0].Grant, attempts[0].Grant.Legs
	plan.Write, plan.Digest = message.IsWrite(), message.Digest()

	// Every Mission was tried, so that a child cannot shield a violation from an ancestor's on_violation.
	var refusal error
	for i, a := range attempts {
		if refusal = cmp.Or(refusal, a.err); a.violates() {
			e.violated = append(e.violated, e.missions.Chain[i])
		}
	}
	if refusal != nil {
		plan.Ungranted = !slices.ContainsFunc(attempts, func(a *attempt) bool { return a.err != nil && !a.ungranted }) &&
			!slices.ContainsFunc(e.violated, func(m Mission) bool { return m.Spec.OnViolation != mission.Deny })
		return refusal
	}

	for _, a := range attempts {
		plan.Grants, plan.Legs = append(plan.Grants, a.Grant), plan.Legs|a.Grant.Legs
		// The root's comes last, so a child cannot replace it.
		plan.Answer = cmp.Or(a.Answer, a.Grant.Details().Answer, plan.Answer)
	}
	root := attempts[last]
	plan.Request, plan.Followed, plan.Params, e.passed = message, coverage.followed, root.Params, root.passed
	// Only the approver's profile can say that a POST is a read.
	if operation := root.Grant.Operation; operation != nil {
		plan.Write = operation.Write
	}
	if plan.Answer != nil {
		plan.Write, plan.Legs = false, 0
		if plan.Answer.JSONRPCResult != "" {
			call, _ := e.parser.Params(&message, true) // a request that cannot be read has the id null
			plan.Answer = plan.Answer.To(call)
		}
	}
	return nil
}

// pick returns the first of the tied grants whose rules the request keeps, or else the one whose
// refusal says the most. If that depends on an id which is not known, it returns the first grant that
// needs one, and as contenders all that the request could still pass under.
func pick(candidates []*mission.Grant, request inspect.Request, check func(*attempt) error) (chosen *attempt, contenders []*attempt) {
	var failed []*attempt
	var refusals []error
	for _, request.Grant = range candidates {
		a := &attempt{Request: request}
		if a.err = check(a); asRefusal(a.err) != nil {
			// What it parsed and rewrote is let go, or many ties would multiply the body's memory.
			failed, refusals = append(failed, &attempt{Request: request, err: a.err}), append(refusals, a.err)
		} else if a.lookup() == nil && contenders == nil {
			return a, nil
		} else if contenders = append(contenders, a); a.lookup() == nil {
			break
		}
	}
	if contenders != nil {
		return contenders[0], contenders
	}
	// Of operations that share an endpoint, the one that was meant gets furthest.
	chosen = slices.MaxFunc(failed, func(a, b *attempt) int { return a.progress() - b.progress() })
	if at, unlisted := wire.Nearest(refusals); unlisted != nil {
		chosen, failed[at].err = failed[at], unlisted
	}
	if details := chosen.Grant.Details(); details.Drop != nil || details.Set != nil {
		// Descendants are still judged, and must see the rewritten request.
		_ = chosen.Inspect()
	}
	return chosen, nil
}

// lookup returns the id that the attempt waits for, if any.
func (a *attempt) lookup() *IDLookup {
	if missing, ok := errors.AsType[*Missing](a.err); ok {
		return missing.ID
	}
	return nil
}

// askForID returns a Missing for the lookup, unless the request lacks its permit whatever the answer.
// at is the place in the chain that the contenders are of.
func (e *evaluation) askForID(lookup *IDLookup, contenders []*attempt, at int, request Request) error {
	// The question goes out under the credential, so the ceiling must cover the request first.
	if e.facts.Ceiling != nil {
		if _, err := match(e.missions.Ceiling(e.facts), e.facts, request.Method, request.URL, &Findings{}); err != nil {
			return underCeiling(err)
		}
	}
	for _, a := range contenders {
		if a.Grant.Presented && request.Permit == nil && !request.Issuing {
			continue
		}
		least := Plan{missions: e.missions}
		least.Request, least.Write = a.Message, a.Root && a.Grant.Details().Write
		least.Request.Header, least.Request.Trailer = nil, nil
		least.Grants = slices.Repeat([]*mission.Grant{{MaxCalls: mission.Unlimited}}, len(e.missions.Chain))
		least.Grants[at] = a.Grant
		lookup.Charges = append(lookup.Charges, least.charges())
		if lookup.IDCharges == nil {
			lookup.IDCharges = least.StreamCharges(int64(len(lookup.Key.ID)))
		}
	}
	if lookup.Charges == nil {
		return needsPermit(contenders[0].Grant)
	}
	return &Missing{ID: lookup}
}

// check applies a grant's rules. root is the approver's grant for the request.
func (e *evaluation) check(a *attempt, root *mission.Grant) error {
	if err := a.checkRules(); err != nil || a.Answer != nil {
		return err
	}
	if references := slices.Concat(a.passed.References, a.Grant.HeadReferences(a.URL, a.Header, a.Trailer)); len(references) > 0 {
		_, err := e.origins(references, root)
		return err
	}
	return nil
}

func (a *attempt) checkRules() (err error) {
	if a.Grant.Params == nil && a.IsWrite() {
		return mission.Refuse(mission.OutOfAuthority, "a %s with a body is a write, and the grant %s allows reads only", a.Method, safetext.Quote(a.Grant.Name))
	}
	// A profile's effect would let such a body pass as a read.
	if a.Grant.Operation != nil && a.Body.Size > 0 && !slices.ContainsFunc(a.Grant.Methods, func(m string) bool { return !mission.IsReadMethod(m) }) {
		return mission.Refuse(mission.ParameterViolation, "the grant %s takes no body, so send the %s without one", safetext.Quote(a.Grant.Name), a.Method).At("params")
	}
	if err := a.Inspect(); err != nil {
		return err
	}
	if a.Answer == nil && a.Grant.Params.Ruled() {
		query, _ := params.Parse(a.URL.Query, nil, nil) // it has been parsed as part of Params
		a.passed, err = a.Grant.CheckParams(a.Params, len(query), a.Body.Size > 0)
	}
	return err
}

// progress ranks a refusal by how far the request got: to the rules or not, and then as far
// as its constraint is deep.
func (a *attempt) progress() int {
	refusal := asRefusal(a.err)
	depth := strings.Count(refusal.Constraint, ".")
	if refusal.Reason == mission.OutOfAuthority {
		return depth
	}
	return math.MaxInt16 + depth
}

// violates reports a broken rule, unless the grant's own profile expects clients to try that.
func (a *attempt) violates() bool {
	refusal := asRefusal(a.err)
	return refusal != nil && refusal.Reason == mission.ParameterViolation && !a.isExpected()
}

func (a *attempt) isExpected() bool {
	form := a.Grant.Details().Present(asRefusal(a.err)).Form
	return form != nil && form.Expected
}

func asRefusal(err error) *mission.Refusal {
	refusal, _ := errors.AsType[*mission.Refusal](err)
	return refusal
}
