package registry

import (
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// storedEntry is a parent's profile entry, with the grants that it gave at the time.
type storedEntry struct {
	at     yamlfile.Node
	grants []yamlfile.Node
}

// CompileChild is Compile for a child of the Mission that has parentFile and parentCompiled.
// A profile may have changed since that began. So if the child does not fit, each entry that
// repeats one of the parent's takes the parent's grants. The caller must still check Within.
// A child may use captured values that only its ancestors capture.
func (p *Profiles) CompileChild(name string, file []byte, dir string, matrix *Matrix, parentFile, parentCompiled []byte) (*mission.Spec, []byte, error) {
	spec, compiled, err := p.compile(name, file, dir, matrix, nil)
	if err != nil || compiled == nil || len(parentCompiled) == 0 {
		return spec, compiled, err
	}
	parent, err := mission.ParseCompiled("parent", parentFile, parentCompiled)
	if err != nil || spec.Within(parent) == nil {
		return spec, compiled, err
	}
	// Both have just been parsed, with one list for each profile entry.
	root, _ := yamlfile.Parse("parent", parentFile)
	lists, _ := yamlfile.ParseCompiled("parent", parentCompiled)
	grants, _ := root.Field("grants")
	entries := slices.DeleteFunc(itemsOf(grants), func(n yamlfile.Node) bool { return !has(n, "profile") })
	var stored []storedEntry
	for i, list := range itemsOf(lists) {
		stored = append(stored, storedEntry{entries[i], itemsOf(list)})
	}
	return p.compile(name, file, dir, matrix, stored)
}

// repeated returns the parent's entries that have this one's profile and inputs. A lockfile may be left out.
func (u *use) repeated(parent []storedEntry) (same []storedEntry) {
	for _, entry := range parent {
		differs := !strings.EqualFold(textAt(entry.at, "profile"), u.name) || textAt(entry.at, "allow_members") != textAt(u.at, "allow_members")
		for name, in := range u.inputs {
			own, theirs := textAt(u.at, "with", name), textAt(entry.at, "with", name)
			differs = differs || (own != theirs && (in.lockfile == "" || theirs == ""))
		}
		if !differs {
			same = append(same, entry)
		}
	}
	return same
}

// inherited returns the list of grants that the parent has for an operation, or nil if the profile's own apply.
func (u *use) inherited(allowed allowance, repeated []storedEntry) *yaml.Node {
	unasked := false
	for _, entry := range repeated {
		var list []*yaml.Node
		for _, grant := range entry.grants {
			if textAt(grant, "name") == textAt(grant, "profile")+"."+allowed.name {
				list = append(list, u.inherit(allowed, entry.at, grant))
			}
		}
		if list != nil {
			return &yaml.Node{Kind: yaml.SequenceNode, Content: list}
		}
		unasked = unasked || allowed.withAny != nil || (!has(entry.at, "allow") && !has(u.at, "allow"))
	}
	if unasked {
		// The profile has added the operation since.
		return &yaml.Node{Kind: yaml.SequenceNode}
	}
	return nil
}

// inherit copies a parent's grant, with the child's own credential, packages and tools, and without the parent's rules for those.
func (u *use) inherit(allowed allowance, entry, grant yamlfile.Node) *yaml.Node {
	keys, _ := detachEntries(grant, "") // it has been parsed
	credential, entryCredential := textAt(grant, "credential"), u.profile.credential
	if has(entry, "credential") {
		entryCredential = textAt(entry, "credential")
	}
	if credential == entryCredential {
		credential = u.credential
	}
	keys["credential"] = yamlfile.Quoted(credential)
	// The parent's headers apply in any case, and the child may state its own.
	delete(keys, "headers")
	if locked := keys["locked"]; locked != nil && u.locked != nil {
		locked.Content = nil
		for _, name := range u.locked {
			locked.Content = append(locked.Content, yamlfile.Quoted(name))
		}
	}
	if tools := keys["only_tools"]; tools != nil {
		tools.Content = slices.DeleteFunc(tools.Content, func(tool *yaml.Node) bool { return !u.allows(tool.Value) })
	}
	if params, ruled := grant.Field("params"); ruled && params.IsMapping() && allowed.paramsUnder != "" {
		rules, _ := detachEntries(params, "")
		maps.DeleteFunc(rules, func(name string, _ *yaml.Node) bool { return strings.HasPrefix(name, allowed.paramsUnder+".") })
		keys["params"] = mappingOf(rules)
	}
	return mappingOf(keys)
}

func has(n yamlfile.Node, key string) bool {
	_, present := n.Field(key)
	return present
}

// itemsOf returns a list's items, or a single value as the only one.
func itemsOf(n yamlfile.Node) (items []yamlfile.Node) {
	_ = n.Each(func(item yamlfile.Node) error { items = append(items, item); return nil }) // null has none
	return items
}

// textAt returns the value below the keys, or a list's values with a NUL between them. It is empty if there is none.
func textAt(n yamlfile.Node, keys ...string) string {
	n, present := n.At(keys...)
	if !present {
		return ""
	}
	var texts []string
	_ = yamlfile.ListInto(&texts, yamlfile.Node.Text)(n) // the entry's reader has reported any mistake
	return strings.Join(texts, "\x00")
}
