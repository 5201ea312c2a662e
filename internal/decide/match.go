package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
)

// Coverage is what the grants say of a request before its body is read.
type Coverage struct {
	// Credentials names those that the request might be sent with.
	Credentials []string
	// Ruled is set when the request can pass only if its whole body is parsed.
	Ruled bool
	// Findings are for the record of a request that gets no further.
	Findings Findings

	// candidates has the grants that tie, under each Mission of the chain.
	candidates [][]*mission.Grant
	followed   *inspect.Followed
	// credentialed is set if there are Credentials, or the request might carry the agent's own login.
	credentialed bool
	// canPlant is set if the request's values may be noted after taint.
	canPlant bool
}

// Match is the first step of Evaluate on its own, so that a request which no grant covers
// can be refused before its body is read. Its errors are those of Evaluate.
func Match(missions *Missions, facts *Facts, method string, target mission.URL) (*Coverage, error) {
	var findings Findings
	coverage, err := match(missions, facts, method, target, &findings)
	if err != nil {
		return nil, findings.deny(err, nil)
	}
	coverage.Findings = findings
	return coverage, nil
}

func match(missions *Missions, facts *Facts, method string, target mission.URL, findings *Findings) (*Coverage, error) {
	c := &Coverage{}
	err := missions.checkActive(facts.Now)
	if err == nil {
		err = c.findGrants(missions, facts, method, target)
	}
	findings.Write = !mission.IsReadMethod(method)
	findings.Redirected = c.followed != nil || (err != nil && missions.FollowTo(target.Origin))
	// A profile gives a form to the refusals that its clients expect.
	if refusal := asRefusal(err); refusal != nil {
		findings.Ungranted = refusal.Reason == mission.OutOfAuthority && refusal.Form == nil && !findings.Redirected
	}
	if len(missions.Chain) > 0 {
		findings.Revision = missions.Own().Spec.Revision()
	}
	if len(c.candidates) > 0 {
		findings.Grant, findings.Legs = c.candidates[0][0], c.candidates[0][0].Legs
	}
	if err != nil {
		return nil, err
	}
	for _, grants := range c.candidates {
		// A wire format reads only as much of a body as it needs.
		c.Ruled = c.Ruled || !slices.ContainsFunc(grants, func(g *mission.Grant) bool { return !g.Params.Ruled() || g.Details().Wire != nil })
	}
	for _, grant := range c.roots() {
		if grant.Credential != "" {
			c.Credentials = append(c.Credentials, grant.Credential)
		}
		c.canPlant = c.canPlant || missions.canPlant(grant) || (facts.Ceiling != nil && facts.Ceiling.ReliesOnCaptures())
		c.credentialed = c.credentialed || grant.Credential != "" || grant.Details().Login != ""
	}
	if c.followed == nil && c.roots()[0].Revision > 0 {
		// Whoever allowed a URL there did not choose an account for the agent to act under.
		if facts.Vault != nil {
			c.Credentials = append(c.Credentials, facts.Vault.CredentialsFor(target.Host)...)
		}
		c.credentialed = c.Credentials != nil || slices.ContainsFunc(missions.Root().Spec.Grants, func(g *mission.Grant) bool {
			return g.Details().Login != "" && g.URL.Host.Matches(target.Host)
		})
	}
	return c, nil
}

// findGrants prefers a grant that names the host to a redirect, and a redirect to a wildcard or an added grant.
func (c *Coverage) findGrants(missions *Missions, facts *Facts, method string, target mission.URL) (refusal error) {
	for _, each := range missions.Chain {
		var grants []*mission.Grant
		if grants, refusal = each.Spec.Cover(method, target); refusal != nil {
			break
		}
		c.candidates = append(c.candidates, grants)
	}
	if (refusal == nil && c.roots()[0].URL.Host.Exact() && c.roots()[0].Revision == 0) || !missions.FollowTo(target.Origin) {
		return refusal
	}
	followed, err := findRedirect(missions, facts, method, target)
	switch {
	case err != nil:
		return err
	case followed != nil:
		c.followed, c.candidates = followed, nil
		for _, source := range followed.Sources {
			c.candidates = append(c.candidates, []*mission.Grant{source.Following(followed.To)})
		}
	case refusal != nil:
		c.candidates = nil
		// The path is left out, since it may be a signed one that has just run out.
		return mission.Refuse(mission.OutOfAuthority, "%s may only be read at the exact Location of a redirect, for 60 seconds and up to %d redirects deep, "+
			"and not where the request's own path, query or headers could have chosen that Location", target.Origin, inspect.MaxRedirectHops).At("follow")
	}
	return nil
}

// findRedirect returns nil unless the target is an open Location, and each Mission has a grant
// for the request that led to it, whose follow covers it.
func findRedirect(missions *Missions, facts *Facts, method string, target mission.URL) (*inspect.Followed, error) {
	if !mission.IsReadMethod(method) {
		return nil, nil
	}
	location, err := facts.location(inspect.LocationDigest(facts.Family.ID, target))
	// More than a whole lifetime is left only if the clock was set back.
	if location == nil || location.ExpiresAt.Sub(facts.Now) > inspect.RedirectLifetime+maxClockSkew {
		return nil, err
	}
	followed := &inspect.Followed{Location: *location}
	if followed.From, err = mission.ParseURL(location.Source); err != nil {
		return nil, err
	}
	if followed.To, err = location.Unseal(target); err != nil {
		return nil, err
	}
	for _, each := range missions.Chain {
		grants, _ := each.Spec.Cover(location.Method, followed.From) // a refusal comes with none
		at := slices.IndexFunc(grants, func(g *mission.Grant) bool {
			return g.Following(followed.To) != nil && (each != missions.Root() || missions.isCeiling || g.Name == location.Grant)
		})
		if at < 0 {
			return nil, nil
		}
		followed.Sources = append(followed.Sources, grants[at])
	}
	return followed, nil
}

func (c *Coverage) roots() []*mission.Grant { return c.candidates[len(c.candidates)-1] }

// Lists reports whether the approver wrote a rule for the parameter.
func (c *Coverage) Lists(name string) bool {
	return slices.ContainsFunc(c.roots(), func(g *mission.Grant) bool { return g.Params.Lists(name) })
}

// Reads returns the parts of the request that Evaluate may parse, so that the caller can
// reserve memory for them.
func (c *Coverage) Reads(tainted bool) (parts inspect.Part) {
	var legs mission.Legs
	for _, grants := range c.candidates {
		for _, grant := range grants {
			parts, legs = parts|inspect.Reads(grant), legs|grant.Legs
		}
	}
	if tainted && (c.canPlant || (legs.Has(mission.ExternalComm) && slices.ContainsFunc(c.roots(), parsesAfterTaint))) {
		parts |= inspect.RequestBody
	}
	return parts
}
