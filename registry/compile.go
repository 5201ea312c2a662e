package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxUses = 100
	// maxOperations bounds the work for a whole file, which an agent may have written.
	maxOperations = 1000
	// nodeBytes is the least that YAML writes around a value.
	nodeBytes = 2
)

// effort is what a file's profile entries have cost so far.
type effort struct{ operations, bytes int }

func (e *effort) charge(op *operation, grants []*yaml.Node, at yamlfile.Node) error {
	// Those that come unasked are left out, so that a profile can gain one and a file still loads.
	if e.bytes += sizeOf(grants); op.withAny == nil {
		e.operations++
	}
	switch {
	case e.operations > maxOperations:
		return at.Fail("the profile entries allow more than 1,000 operations in all", "list fewer")
	case e.bytes > yamlfile.MaxCompiledBytes:
		return tooManyGrants(at)
	}
	return nil
}

func sizeOf(nodes []*yaml.Node) (size int) {
	for _, node := range nodes {
		size += nodeBytes + len(node.Value) + sizeOf(node.Content)
	}
	return size
}

func tooManyGrants(at yamlfile.Node) error {
	return at.Fail("the profiles give more than 8 MiB of grants", "use a smaller lockfile, or fewer profiles")
}

// Compile parses a Mission file, turning its profile entries into grants. It also
// returns those as mission.ParseCompiled takes them. Lockfiles are read from dir, and
// not at all if that is "".
func (p *Profiles) Compile(name string, file []byte, dir string, matrix *Matrix) (spec *mission.Spec, compiled []byte, err error) {
	if spec, compiled, err = p.compile(name, file, dir, matrix, nil); err == nil {
		err = spec.CheckCaptures(name)
	}
	if err != nil {
		return nil, nil, err
	}
	return spec, compiled, nil
}

func (p *Profiles) compile(name string, file []byte, dir string, matrix *Matrix, parent []storedEntry) (spec *mission.Spec, compiled []byte, err error) {
	root, err := yamlfile.Parse(name, file)
	if err != nil {
		return nil, nil, err
	}
	if grants, present := root.Field("grants"); present && !grants.IsNull() {
		if compiled, err = p.compileEntries(grants, dir, matrix, parent); err != nil {
			return nil, nil, err
		}
	}
	if spec, err = mission.ParseCompiled(name, file, compiled); err != nil {
		return nil, nil, err
	}
	for _, grant := range spec.Grants {
		if config := grant.Details().Wire; config != nil {
			if _, err := wire.Compile(config); err != nil {
				return nil, nil, &yamlfile.Error{File: name, Line: grant.Line, Key: grant.Name, Problem: "its wire format is not valid: " + err.Error(), Remedy: "correct the profile"}
			}
		}
	}
	return spec, compiled, nil
}

func (p *Profiles) compileEntries(grants yamlfile.Node, dir string, matrix *Matrix, parent []storedEntry) ([]byte, error) {
	lists, uses := &yaml.Node{Kind: yaml.SequenceNode}, map[string]int{}
	var spent effort
	err := grants.Each(func(entry yamlfile.Node) error {
		if _, isProfile := entry.Field("profile"); !isProfile {
			return nil
		}
		if len(lists.Content) == maxUses {
			return entry.Fail("more than 100 profile entries", "list fewer")
		}
		u, err := p.readUse(entry, dir)
		if err != nil {
			return err
		}
		if uses[u.name]++; u.label == "" && uses[u.name] > 1 {
			u.label = fmt.Sprintf("%s-%d", u.name, uses[u.name])
		}
		u.label = cmp.Or(u.label, u.name)
		list, err := u.compile(matrix, &spent, u.repeated(parent))
		lists.Content = append(lists.Content, list)
		return err
	})
	if err != nil || len(lists.Content) == 0 {
		return nil, err
	}
	compiled, err := yaml.Marshal(lists)
	if len(compiled) > yamlfile.MaxCompiledBytes {
		return nil, tooManyGrants(grants)
	}
	return compiled, err
}

func (u *use) compile(matrix *Matrix, spent *effort, repeated []storedEntry) (*yaml.Node, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	var earlier mission.Legs
	for _, allowed := range u.allowed {
		x, err := allowed.body.expand(u, allowed)
		if err != nil {
			return nil, err
		}
		legs := allowed.legsIn(matrix, x.tool)
		if earlier |= legs; allowed.inheritsLegs {
			legs = earlier
		}
		inherited := u.inherited(allowed, repeated)
		if inherited != nil {
			x.grants = x.grants.With(inherited)
		}
		shared, start := u.sharedKeys(allowed, x.description, legs), len(list.Content)
		for _, own := range itemsOf(x.grants) {
			keys, err := detachEntries(own, "")
			if err != nil {
				return nil, err
			}
			if inherited == nil && u.version2 {
				markOwnCaptures(keys)
			}
			if err := allowed.join(keys, shared); err != nil {
				return nil, err
			}
			if inherited == nil {
				u.addProfileKeys(keys)
			}
			addHeaders(keys, u.moreHeaders)
			list.Content = append(list.Content, mappingOf(keys))
		}
		if err := spent.charge(allowed.operation, list.Content[start:], u.at); err != nil {
			return nil, err
		}
	}
	if repeated != nil {
		// The parent's grants have the same allow_members already.
		return list, nil
	}
	return list, u.passMembers(list.Content)
}

// passMembers puts the entry's allow_members into the new_members of each grant that has that key.
func (u *use) passMembers(grants []*yaml.Node) error {
	if u.members == nil {
		return nil
	}
	var names []string
	if err := yamlfile.ListInto(&names, yamlfile.Node.Text)(*u.members); err != nil {
		return err
	}
	// Each grant gets a copy, so the list is bounded before it is multiplied.
	if len(strings.Join(names, " ")) > maxInputBytes {
		return u.members.Fail("the list is longer than 2 KiB", "list fewer names")
	}
	taken := false
	for _, grant := range grants {
		for pair := range slices.Chunk(grant.Content, 2) {
			if pair[0].Value == "new_members" && pair[1].Kind == yaml.MappingNode {
				pair[1].Content, taken = append(pair[1].Content, yamlfile.Quoted("allow_members"), u.members.Detached()), true
			}
		}
	}
	if !taken {
		return u.members.Fail("no operation of this "+u.name+" entry takes new members", "remove the key")
	}
	return nil
}

// legsIn returns those that the Mission states for an operation, or else the matrix or the profile.
func (a allowance) legsIn(matrix *Matrix, tool string) (legs mission.Legs) {
	listed := a.legs
	if a.statedLegs != nil {
		listed = a.statedLegs
	} else if tool != "" {
		return matrix.Lookup(tool).Legs
	}
	for _, leg := range listed {
		legs |= leg
	}
	return legs
}

// sharedKeys returns what every grant of an operation has.
func (u *use) sharedKeys(allowed allowance, description string, legs mission.Legs) map[string]*yaml.Node {
	if allowed.paramsUnder != "" && !allowed.hasParams() {
		description += ", with any arguments"
	}
	keys := map[string]*yaml.Node{
		"name": yamlfile.Quoted(u.label + "." + allowed.name), "profile": yamlfile.Quoted(u.label),
		"description": yamlfile.Quoted(description), "credential": yamlfile.Quoted(u.credential),
		"effect": yamlfile.Quoted(allowed.effect), "named": yamlfile.Quoted(strconv.FormatBool(allowed.named)),
		"legs": {Kind: yaml.SequenceNode},
	}
	for _, name := range legs.Names() {
		keys["legs"].Content = append(keys["legs"].Content, yamlfile.Quoted(name))
	}
	maps.Copy(keys, allowed.options)
	if u.egressBytes != nil && (!u.readsOnly || keys["effect"].Value == "read") {
		keys["entry_egress_bytes"] = u.egressBytes
	}
	return keys
}

// addProfileKeys gives a version 2 profile's grant a list of headers, even an empty one, since
// without that key a grant forwards them all.
func (p *profile) addProfileKeys(keys map[string]*yaml.Node) {
	if p.version2 {
		keys["profile_version"] = yamlfile.Quoted("2")
		addHeaders(keys, append([]*yaml.Node{}, p.headers...))
	}
}

// addHeaders extends a grant's headers, unless more is nil.
func addHeaders(keys map[string]*yaml.Node, more []*yaml.Node) {
	if more == nil {
		return
	}
	if own := keys["headers"]; own != nil && own.Kind == yaml.SequenceNode {
		more = slices.Concat(own.Content, more)
	} else if own != nil {
		more = slices.Concat([]*yaml.Node{own}, more)
	}
	keys["headers"] = &yaml.Node{Kind: yaml.SequenceNode, Content: more}
}

// join adds an operation's keys to those of one of its grants. The operation's win, bar the credential.
func (a allowance) join(keys, shared map[string]*yaml.Node) error {
	credential, captures := cmp.Or(keys["credential"], shared["credential"]), joinCaptures(keys["capture"], shared["capture"])
	maps.Copy(keys, shared)
	if keys["credential"] = credential; credential.Value == "" {
		delete(keys, "credential")
	}
	if captures != nil {
		keys["capture"] = captures
	}
	if own := keys["params"]; a.paramsUnder == "" || own == nil || own.Kind != yaml.MappingNode {
		return nil
	}
	rules, err := a.missionRules()
	if err != nil {
		return err
	}
	// The profile's own rules bind the envelope, and the Mission's what is inside it.
	envelope := map[string]*yaml.Node{}
	for pair := range pairsOf(keys["params"]) {
		envelope[pair[0].Value] = pair[1]
	}
	delete(envelope, a.paramsUnder)
	maps.Copy(envelope, rules)
	keys["params"] = mappingOf(envelope)
	return nil
}

// missionRules returns the rules that the Mission gives the operation, under its prefix.
// Without any, the values are free, and so name no destination.
func (a allowance) missionRules() (map[string]*yaml.Node, error) {
	yes := yamlfile.Quoted("true")
	whole := map[string]*yaml.Node{"optional": yes}
	switch {
	case a.params == nil:
	case a.params.IsMapping():
		rules, err := detachEntries(*a.params, a.paramsUnder+".")
		if len(rules) > 0 || err != nil {
			return rules, err
		}
		// "{}" is the only object of two bytes.
		whole["max_bytes"], whole["content"] = yamlfile.Quoted("2"), yes
	default:
		freedom, err := yamlfile.OneOf("any", "content")(*a.params)
		if err != nil {
			return nil, err
		}
		if freedom == "content" {
			whole["content"] = yes
		}
	}
	return map[string]*yaml.Node{a.paramsUnder: mappingOf(whole)}, nil
}

func detachEntries(n yamlfile.Node, prefix string) (map[string]*yaml.Node, error) {
	entries, err := n.Entries()
	keys := map[string]*yaml.Node{}
	for _, entry := range entries {
		keys[prefix+entry.Name] = entry.Value.Detached()
	}
	return keys, err
}

func mappingOf(keys map[string]*yaml.Node) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		mapping.Content = append(mapping.Content, yamlfile.Quoted(name), keys[name])
	}
	return mapping
}
