package registry

import (
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxAllowed    = 500
	maxInputBytes = 2048
	maxListBytes  = 16 << 10
)

// use is one profile entry of a Mission file.
type use struct {
	*profile
	at yamlfile.Node
	// label starts the name of each of its grants.
	label      string
	credential string
	// stated has the inputs that the entry gives. A lockfile's values are its packages.
	stated map[string][]string
	// listed names the operations under allow. allowed also has those that come with them.
	listed  []string
	allowed []allowance
	// members is the entry's allow_members, if it has one.
	members *yamlfile.Node
	// moreHeaders has the items of the entry's headers.
	moreHeaders []*yaml.Node
	// egressBytes bounds what its operations send together, or its reads if readsOnly is set.
	egressBytes *yaml.Node
	readsOnly   bool
	// locked has the packages of the entry's lockfiles.
	locked []string
}

// allowance is one operation that the entry allows, with the Mission's own keys for it.
type allowance struct {
	*operation
	name    string
	options map[string]*yaml.Node
	params  *yamlfile.Node
	// statedLegs is nil unless the Mission gives the operation legs.
	statedLegs []mission.Legs
}

// hasParams reports whether the Mission gives the operation rules.
func (a allowance) hasParams() bool { return a.params != nil && a.params.IsMapping() }

func (p *Profiles) readUse(entry yamlfile.Node, dir string) (*use, error) {
	named, _ := entry.Field("profile")
	if len(p.byName) == 0 {
		return nil, named.Fail("no profiles are loaded", "grant the service's URLs")
	}
	name, err := yamlfile.OneOf(slices.Sorted(maps.Keys(p.byName))...)(named)
	if err != nil {
		return nil, err
	}
	u := &use{at: entry, stated: map[string][]string{}}
	if u.profile, err = p.byName[name].profile(); err != nil {
		return nil, err
	}
	u.credential = u.profile.credential
	inputs := yamlfile.Fields{}
	for name := range u.inputs {
		inputs[name] = func(n yamlfile.Node) error { return u.readValue(name, n, dir) }
	}
	stated := false
	err = entry.Decode(yamlfile.Fields{
		"profile":       readElsewhere,
		"name":          yamlfile.Into(&u.label, yamlfile.Node.Text),
		"credential":    yamlfile.Into(&u.credential, yamlfile.Node.Text),
		"allow_members": func(n yamlfile.Node) error { u.members = &n; return nil },
		"headers":       yamlfile.ListInto(&u.moreHeaders, detach),
		"egress_bytes":  u.readEgressBytes,
		"with":          yamlfile.Section(inputs),
		"allow":         func(n yamlfile.Node) error { stated = true; return n.Each(u.readAllowed) },
	})
	for i := 0; err == nil && !stated && i < len(u.defaultAllow); i++ {
		_, err = u.allow(u.defaultAllow[i], entry)
	}
	if err != nil {
		return nil, err
	}
	return u, u.finish()
}

// readEgressBytes reads a size, or {reads: SIZE}.
func (u *use) readEgressBytes(n yamlfile.Node) error {
	read := func(n yamlfile.Node) error {
		u.egressBytes = n.Detached()
		_, err := n.Size()
		return err
	}
	if u.readsOnly = n.IsMapping(); !u.readsOnly {
		return read(n)
	}
	err := n.Decode(yamlfile.Fields{"reads": read})
	if err == nil && u.egressBytes == nil {
		return n.Fail("it gives no size", "write one, or {reads: SIZE}")
	}
	return err
}

// values returns an input's values, or nil if it has none and no default.
func (u *use) values(name string) []string {
	if stated, isStated := u.stated[name]; isStated {
		return stated
	}
	return u.inputs[name].defaults
}

func (u *use) missing(name string) error {
	return u.at.Fail("with."+name+" is missing", "add it: "+u.inputs[name].description)
}

func (u *use) readValue(name string, n yamlfile.Node, dir string) error {
	in := u.inputs[name]
	var values []string
	if err := yamlfile.ListInto(&values, yamlfile.Node.Text)(n); err != nil {
		return err
	}
	if len(values) == 0 || (len(values) > 1 && !in.isList()) {
		return n.Fail("the wrong number of values", "give one, or remove the key: "+in.description)
	}
	if in.lockfile != "" {
		return u.readLockfiles(name, n, values, dir)
	}
	size := 0
	for _, value := range values {
		if size += len(value) + 1; size > maxListBytes {
			return n.Fail("the list is longer than 16 KiB", "list fewer values")
		}
	}
	u.stated[name] = values
	return in.check(values, n)
}

func (u *use) readLockfiles(name string, n yamlfile.Node, paths []string, dir string) error {
	if dir == "" {
		return n.Fail("a Mission that comes from an agent or over the admin API cannot name a file",
			"leave it out (a parent's lockfile still applies), or create the Mission on the gateway's machine")
	}
	entries, err := lockfile.ReadAll(u.inputs[name].lockfile, dir, paths)
	u.stated[name], u.locked = entries, entries
	return n.Wrap(err)
}

// readAllowed reads an operation's name, or a mapping of names to their options.
func (u *use) readAllowed(n yamlfile.Node) error {
	if !n.IsMapping() {
		name, err := n.Text()
		if err == nil {
			_, err = u.allow(name, n)
		}
		return err
	}
	return eachEntry(func(name string, options yamlfile.Node) error {
		allowed, err := u.allow(name, options)
		if err != nil {
			return err
		}
		// The other values are checked with the rest of the compiled grant.
		fields := yamlfile.Fields{"legs": yamlfile.ListInto(&allowed.statedLegs, yamlfile.Parsed(mission.ParseLeg))}
		for _, key := range []string{"max_calls", "egress_bytes", "approval", "permit", "effect", "emits", "capture"} {
			fields[key] = func(n yamlfile.Node) error { allowed.options[key] = n.Detached(); return nil }
		}
		if allowed.paramsUnder != "" {
			fields["params"] = func(n yamlfile.Node) error { allowed.params = &n; return nil }
		}
		return options.Decode(fields)
	})(n)
}

var operationName = lazy.Regexp(`^[A-Za-z0-9_][A-Za-z0-9_./-]{0,127}$`)

func (u *use) allow(name string, at yamlfile.Node) (*allowance, error) {
	var op *operation
	var choices []string
	for _, candidate := range u.operations {
		if candidate.withAny != nil {
			continue
		}
		if candidate.name == name || (candidate.name == anyOperation && op == nil && operationName().MatchString(name)) {
			op = candidate
		}
		choices = append(choices, candidate.name)
	}
	switch {
	case op == nil || name == anyOperation:
		return nil, at.Fail(fmt.Sprintf("the profile %s has no operation %s", u.name, safetext.Quote(name)), yamlfile.Suggest(name, choices))
	case u.allows(name):
		return nil, at.Fail("the operation "+name+" is listed twice", "keep one")
	case len(u.allowed) == maxAllowed:
		return nil, at.Fail("more than 500 operations", "list fewer")
	}
	u.allowed = append(u.allowed, allowance{operation: op, name: name, options: map[string]*yaml.Node{}})
	return &u.allowed[len(u.allowed)-1], nil
}

func (u *use) allows(name string) bool {
	return slices.ContainsFunc(u.allowed, func(a allowance) bool { return a.name == name || name == anyOperation })
}

// finish adds the operations that come with others, and checks that each has its inputs.
func (u *use) finish() error {
	if len(u.allowed) == 0 {
		return u.at.Fail("the entry allows no operation", "list some under allow; `egress-pep registry profiles` shows them")
	}
	for _, allowed := range u.allowed {
		u.listed = append(u.listed, allowed.name)
	}
	for _, op := range u.operations {
		if slices.ContainsFunc(op.withAny, u.allows) {
			u.allowed = append(u.allowed, allowance{operation: op, name: op.name})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(u.inputs)) {
		needed := u.inputs[name].required || slices.ContainsFunc(u.allowed, func(a allowance) bool { return slices.Contains(a.needs, name) })
		if needed && u.values(name) == nil {
			return u.missing(name)
		}
	}
	return nil
}
