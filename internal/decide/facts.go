package decide

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// maxClockSkew is how far the clocks of a fleet's gateways may differ.
const maxClockSkew = time.Minute

// Facts is all that a decision knows beside the Missions and the request.
type Facts struct {
	Settings
	Now    time.Time
	Family Family
	// FamilyFresh says that Family was read after the request had arrived whole.
	FamilyFresh bool
	// Usage, if given, has a request that is over its quota refused here. The transaction that
	// takes a Plan's charges checks them in any case.
	Usage *Usage

	// These are filled as a Missing asks. Locations has nil for one that is not open.
	Locations map[string]*inspect.Location
	Vouched   map[string]bool
	IDs       map[IDKey]wire.Identity
	// Captured is keyed by capture.Digest, and has nil for a value that no source has returned.
	Captured map[string][]Sighting
	// Complete says that there is nothing more to learn: what the maps lack does not exist.
	Complete bool
}

// Settings are the facts that come from the gateway's config.
type Settings struct {
	// ParsedBodyBytes bounds a body that must be parsed, or shown to a person.
	ParsedBodyBytes int64
	Matrix          Matrix
	Vault           Vault
	// Login is nil unless the agent has a login of its own.
	Login Login
	// Ceiling is nil unless each request must also pass under the gateway's own Mission file.
	Ceiling *mission.Spec
}

// Matrix is the part of a registry.Matrix that judges a grant's emits.
type Matrix interface {
	AdmitEmission(phase, emits mission.Phase) registry.Manifest
}

// Vault knows where in a request a credential can go. These methods read no secret.
type Vault interface {
	Scrubs(host mission.Host) bool
	CredentialsFor(host mission.Host) []string
	StripFields(credentials []string, fields http.Header)
	StripURL(credentials []string, target mission.URL) (mission.URL, error)
	StripQuery(credentials []string, to mission.Host, query string, ruled func(name string) bool) string
}

// Login refuses a request that has the agent's own login in it.
type Login interface {
	CheckAbsent(query string, header http.Header) error
}

// Family is what a Mission shares with its ancestors, descendants and successors.
type Family struct {
	ID    string
	Tools []string
	Legs  mission.Legs
	// TaintedBy is empty until untrusted content has come in.
	TaintedBy string
}

// IDKey names a question about an id. A service's answer depends on who asks.
type IDKey struct{ Credential, Lookups, ID string }

// Missing names the one kind of fact without which Evaluate cannot go on.
type Missing struct {
	// Family asks for Facts.Family to be read afresh.
	Family bool
	// Location is a key of Facts.Locations.
	Location string
	// Vouched has keys of Facts.Vouched. None is needed after the first that is false.
	Vouched []string
	// Captured has keys of Facts.Captured.
	Captured []string
	ID       *IDLookup
}

func (*Missing) Error() string { return "decide: a fact is missing" }

// IDLookup asks the request's host about an id, under a grant of the root Mission.
type IDLookup struct {
	Key     IDKey
	Grant   *mission.Grant
	Lookups *wire.Lookups
	// Charges has, for each grant that the request could still pass under, the least that it would
	// cost. Asking takes a credential, so nothing is asked unless one of them has room.
	Charges [][]Charge
	// IDCharges are due if the question has the agent's id in it, whatever the answer.
	IDCharges []Charge
}

// tainted never says no from memory, since that could be stale. Taint that arrives after the
// request is whole cannot have shaped it.
func (f *Facts) tainted() (bool, error) {
	if f.Family.TaintedBy == "" && !f.FamilyFresh && !f.Complete {
		return false, &Missing{Family: true}
	}
	return f.Family.TaintedBy != "", nil
}

func (f *Facts) location(digest string) (*inspect.Location, error) {
	location, known := f.Locations[digest]
	if !known && !f.Complete {
		return nil, &Missing{Location: digest}
	}
	if location == nil || !f.Now.Before(location.ExpiresAt) {
		return nil, nil
	}
	return location, nil
}

// inspectorFacts is the inspect.Facts of one request.
type inspectorFacts struct {
	facts *Facts
	roots []*mission.Grant
}

func (f inspectorFacts) Family() string { return f.facts.Family.ID }

func (f inspectorFacts) Location(digest string) (*inspect.Location, error) {
	return f.facts.location(digest)
}

func (f inspectorFacts) Vouched(digest string) (bool, error) {
	_, lacking, err := f.facts.firstUnvouched(maps.All(map[string]string{"": digest}))
	return !lacking && err == nil, err
}

// Identify asks only a question that the approver's own grant has, and with its credential.
func (f inspectorFacts) Identify(grant *mission.Grant, lookups *wire.Lookups, id string) (wire.Identity, error) {
	if !slices.Contains(f.roots, grant) {
		at := slices.IndexFunc(f.roots, func(root *mission.Grant) bool { return bytes.Equal(root.Details().Wire, grant.Details().Wire) })
		if at < 0 {
			return wire.Identity{}, nil
		}
		grant = f.roots[at]
	}
	key := IDKey{grant.Credential, lookups.Key, id}
	identity, known := f.facts.IDs[key]
	if !known && !f.facts.Complete {
		return identity, &Missing{ID: &IDLookup{Key: key, Grant: grant, Lookups: lookups}}
	}
	return identity, nil
}
