package permits

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Evaluation follows one request from its first byte to its record. Its steps
// are Identify, Cover, Decide and Conclude; the last is always due. It belongs
// to one goroutine.
type Evaluation struct {
	point   *Point
	options *PointOptions
	id      string
	session *Session
	method  string
	url     mission.URL
	// spelling is the text of the origin in spelled, which each record has twice.
	spelled  mission.Origin
	spelling string

	// candidates and grants have an entry for each link of the session's lineage.
	candidates [][]*mission.Grant
	grants     []*mission.Grant
	// nearest is the Mission's own grant that the request passed, or came closest to.
	nearest *mission.Grant
	// followed is set when the request is for the Location of a redirect.
	followed *redirect

	action Action
	digest string
	write  bool
	legs   mission.Legs
	parsed *parsedParams
	// reserved is the memory for parsed.
	reserved reservation
	// rootParams are the parameters as the root's grant read them, if it did.
	rootParams []mission.Param
	// unnamed passed the root's rules as one of a set of values.
	unnamed []mission.Param
	// probe is set for a request that only tests the way, and costs nothing.
	probe bool
	// answer is set when the gateway responds by itself, and sends nothing.
	answer *mission.Answer
	// vouched is set when Trust named the destination, and namesHost when an
	// approval would.
	vouched, namesHost bool
	// violated holds the links whose rules the request broke.
	violated []link
	emission *registry.Manifest
	approval store.Approval
	outside  authzen.Answer
	permit   *Permit
}

// Evaluate begins a request's evaluation.
func (p *Point) Evaluate(method string) *Evaluation {
	return &Evaluation{point: p, options: p.options.Load(), id: evidence.NewID("evl_"), method: method}
}

// ID returns the evaluation_id, which joins a response to its records.
func (e *Evaluation) ID() string { return e.id }

// Identify finds the connection's Mission, and requires it to be active. The
// target, which may be zero, is for the record of a refusal.
func (e *Evaluation) Identify(claim Claim, target mission.URL) (_ *Session, err error) {
	e.url = target
	if e.session, err = e.point.identify(claim); err != nil {
		return nil, err
	}
	return e.session, e.session.Check()
}

// Reach decides whether a tunnel to the target may open. That sends nothing:
// each request inside is evaluated on its own.
func (e *Evaluation) Reach() error {
	if refusal := e.session.Ungranted(e.url.Origin); refusal != nil && !e.session.Explains() {
		return refusal
	}
	return nil
}

// Coverage is what the grants say of a request before its body is read.
type Coverage struct {
	// Credentials names those that the request might be sent with.
	Credentials []string
	// Ruled is set when the body must be parsed.
	Ruled bool
	roots []*mission.Grant
}

// Lists reports whether the approver wrote a rule for the parameter.
func (c Coverage) Lists(name string) bool {
	return slices.ContainsFunc(c.roots, func(g *mission.Grant) bool { return g.Params.Lists(name) })
}

// Cover finds the grants for the method and the target, under the Mission and
// under each ancestor.
func (e *Evaluation) Cover(method string) (coverage Coverage, err error) {
	e.method = method
	if e.candidates, e.followed, err = findGrants(e.session, method, e.url); err != nil {
		return Coverage{}, err
	}
	for _, coverage.roots = range e.candidates {
		coverage.Ruled = coverage.Ruled || !slices.ContainsFunc(coverage.roots, func(g *mission.Grant) bool {
			// A wire format reads only as much of a body as it needs.
			return !g.Params.Ruled() || g.Details().Wire != nil
		})
	}
	for _, grant := range coverage.roots {
		if grant.Credential != "" {
			coverage.Credentials = append(coverage.Credentials, grant.Credential)
		}
	}
	return coverage, nil
}

// findGrants returns each link's grants for a request or, beside a refusal, those of the
// links before the one that refused. A grant that names the host comes before a redirect.
func findGrants(s *Session, method string, target mission.URL) (candidates [][]*mission.Grant, followed *redirect, refusal error) {
	var grants []*mission.Grant
	for _, l := range s.lineage {
		if grants, refusal = l.spec.Cover(method, target); refusal != nil {
			break
		}
		candidates = append(candidates, grants)
	}
	if (refusal == nil && grants[0].URL.Host.Exact()) || !s.mayFollowTo(target.Origin) {
		return candidates, nil, refusal
	}
	followed, err := findRedirect(s, method, target, time.Now())
	switch {
	case err != nil:
		return nil, nil, err
	case followed != nil:
		return followed.reads, followed, nil
	case refusal != nil:
		return nil, nil, notRedirected(target.Origin)
	}
	return candidates, nil, nil
}

// Decide judges the whole request, holding it for a person where that is called
// for. presented is the Mission-Permit header, if there was one.
func (e *Evaluation) Decide(ctx context.Context, action Action, presented string) (*Permit, error) {
	if err := e.judge(ctx, action); err != nil {
		return nil, err
	}
	if e.answer != nil {
		e.permit = &Permit{Action: e.action, Grant: e.rootGrant(), Answer: fittedAnswer(e), evaluation: e, terms: e.freshTerms()}
		return e.permit, nil
	}
	if e.followed != nil {
		// A client repeats its headers when it follows, and that permit was for the first request.
		presented = ""
	}
	terms, err := e.acceptPresented(presented)
	if err != nil {
		return nil, err
	}
	why, err := e.approvalConcern()
	if err == nil && why != "" {
		err = e.hold(ctx, why)
	}
	if err == nil {
		err = e.consultOutside(ctx)
	}
	if err != nil {
		return nil, err
	}
	e.permit = e.newPermit(cmp.Or(terms, e.freshTerms()).narrowTo(e.outside.Permit))
	return e.permit, nil
}

// Ruling is a decision that was not acted on.
type Ruling struct {
	Grant *mission.Grant
	// Write is set for a request that needs a permit.
	Write bool
	Legs  mission.Legs
	// Approval says why a person must approve the request first, if one must.
	Approval string
	// Answer is set when the gateway would respond by itself.
	Answer *mission.Answer
}

// Rehearse is Decide without effects: it holds, spends and records nothing, and
// asks no outside decision point.
// Ruling.Grant is set beside an error too, so that its rules can be shown.
func (e *Evaluation) Rehearse(ctx context.Context, action Action) (ruling Ruling, err error) {
	err = e.judge(ctx, action)
	ruling.Write = e.write
	ruling.Grant, ruling.Legs = e.nearestGrant()
	if ruling.Answer = e.answer; err == nil && e.answer != nil {
		return ruling, nil
	}
	if err == nil {
		ruling.Approval, err = e.approvalConcern()
	}
	if err == nil {
		_, err = e.affordable(e.point.store.Reader)
	}
	return ruling, err
}

// judge picks a grant under each link, by the request's parameters.
func (e *Evaluation) judge(ctx context.Context, action Action) (err error) {
	if len(e.candidates) != len(e.session.lineage) || action.Method != e.method || action.URL.Origin != e.url.Origin || action.URL.Path() != e.url.Path() {
		return errors.New("permits: the action is not the one that Cover was asked about")
	}
	if e.followed != nil {
		action.URL = e.followed.location
	}
	e.action, e.url, e.write = action, action.URL, action.isWrite()
	e.digest = action.digest()
	// Every link is tried, so that a child cannot shield a violation from an
	// ancestor's on_violation.
	var refusal error
	grants := make([]*mission.Grant, len(e.candidates))
	for i, candidates := range e.candidates {
		if grants[i], err = e.pick(ctx, candidates); violates(grants[i], err) {
			e.violated = append(e.violated, e.session.lineage[i])
		}
		refusal = cmp.Or(refusal, err)
	}
	e.nearest = grants[0]
	if refusal != nil {
		return refusal
	}
	e.grants = grants
	e.action.Header = withoutExtraHeaders(e.rootGrant(), action.Header)
	// Only the approver's profile can say that a POST is a read.
	if operation := e.rootGrant().Operation; operation != nil {
		e.write = operation.Write && !e.probe
	}
	for _, grant := range grants {
		// The root's comes last, so a child cannot replace it.
		e.answer = cmp.Or(grant.Details().Answer, e.answer)
	}
	if e.answer != nil {
		e.write = false
		return nil
	}
	for i, grant := range grants {
		e.legs |= grant.Legs
		if err := cmp.Or(e.checkCredential(grant), e.checkEmission(e.session.lineage[i].spec.Phase, grant.Emits)); err != nil {
			return err
		}
	}
	return nil
}

// pick returns the first of the tied grants whose rules hold, or else the one
// whose refusal it gives. The root's turn comes last, so it is the root's unnamed
// parameters that remain.
func (e *Evaluation) pick(ctx context.Context, candidates []*mission.Grant) (refuser *mission.Grant, refusal error) {
	var refusals []error
	for _, grant := range candidates {
		err := e.checkParams(ctx, grant)
		if !isRefusal(err) {
			return grant, err
		}
		// Of operations that share an endpoint, the one that was meant says the most.
		if refusal == nil || nearness(err) > nearness(refusal) {
			refuser, refusal = grant, err
		}
		refusals = append(refusals, err)
	}
	if at, unlisted := wire.Nearest(refusals); unlisted != nil {
		return candidates[at], unlisted
	}
	return refuser, refusal
}

// nearness ranks a refusal by how far the request got: to the rules or not, and
// then as far as its constraint is deep.
func nearness(err error) int {
	refusal, _ := errors.AsType[*mission.Refusal](err)
	depth := strings.Count(refusal.Constraint, ".")
	if refusal.Reason == mission.OutOfAuthority {
		return depth
	}
	return math.MaxInt16 + depth
}

func (e *Evaluation) checkParams(ctx context.Context, grant *mission.Grant) error {
	e.rootParams, e.unnamed, e.probe = nil, nil, false
	if grant.Params == nil && e.action.isWrite() {
		return mission.Refuse(mission.OutOfAuthority, "a %s with a body is a write, and the grant %s allows reads only", e.method, safetext.Quote(grant.Name))
	}
	// A batch answer is opened under the name of the root's grant.
	if grant.Details().LFSAction && slices.Contains(e.candidates[len(e.candidates)-1], grant) {
		if err := checkLFSAction(e.session, grant, e.action, time.Now()); err != nil {
			return err
		}
	}
	if !grant.Params.Ruled() && grant.Details().Wire == nil {
		return nil
	}
	reading, err := e.readFor(ctx, grant)
	if e.rootParams, e.probe = reading.Params, reading.Probe; err == nil && !e.probe && grant.Params.Ruled() {
		e.unnamed, err = grant.Params.Check(reading.Params)
	}
	return err
}

// checkCredential catches a child whose grant fits one of its ancestor's, while
// this request falls under a more specific one.
func (e *Evaluation) checkCredential(grant *mission.Grant) error {
	if grant.Credential != "" && grant.Credential != e.rootGrant().Credential {
		return mission.Refuse(mission.OutOfAuthority, "the root Mission does not send this request with the credential %s", safetext.Quote(grant.Credential)).At("credential")
	}
	return nil
}

func (e *Evaluation) checkEmission(phase, emits mission.Phase) error {
	if phase == "" || emits == "" {
		return nil
	}
	manifest := e.point.authority.gate.Load().matrix.AdmitEmission(phase, emits)
	if e.emission = &manifest; !manifest.Allowed {
		return mission.Refuse(mission.CapabilityMatrixRefusal, "%s", manifest.Reason).At("emits")
	}
	return nil
}

// nearestGrant returns the Mission's own grant that the request passed or, failing
// that, was held to, with the legs that apply. It is nil if none covers the request.
func (e *Evaluation) nearestGrant() (*mission.Grant, mission.Legs) {
	switch {
	case e.grants != nil:
		return e.grants[0], e.legs
	case e.nearest != nil:
		return e.nearest, e.nearest.Legs
	case len(e.candidates) > 0:
		return e.candidates[0][0], e.candidates[0][0].Legs
	}
	return nil, 0
}

func (e *Evaluation) rootGrant() *mission.Grant { return e.grants[len(e.grants)-1] }

func (e *Evaluation) freshTerms() *terms {
	validUntil := time.Now().Add(permitLifetime)
	if validUntil.After(e.session.row.ExpiresAt) {
		validUntil = e.session.row.ExpiresAt
	}
	if e.followed != nil && validUntil.After(e.followed.ExpiresAt) {
		validUntil = e.followed.ExpiresAt
	}
	return &terms{
		missionID: e.session.row.ID, version: e.session.row.Version, grant: e.grants[0].Name,
		digest: e.digest, validUntil: validUntil,
	}
}

// violates reports a broken rule, unless the grant's own profile expects clients to try that.
func violates(grant *mission.Grant, err error) bool {
	refusal, refused := errors.AsType[*mission.Refusal](err)
	if !refused || refusal.Reason != mission.ParameterViolation {
		return false
	}
	form := grant.Details().Present(refusal).Form
	return form == nil || !form.Expected
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*mission.Refusal](err)
	return refused
}
