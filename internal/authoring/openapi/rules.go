package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxDepth is how far a body's objects are listed member by member. Below that, one rule covers an object.
	maxDepth = 4
	// maxRules keeps a grant within the limit on its parameters, and readable.
	maxRules = 300
	// maxSchemas bounds the alternatives that one value is put together from, since they may refer to each other.
	maxSchemas = 200
	maxChoices = 100
	formType   = "application/x-www-form-urlencoded"
)

// rule is one line of a grant's params or headers.
type rule struct {
	name, bound     string
	isOpen          bool
	optional        bool
	inQuery, inBody bool
	about           string
}

// rules are those of one operation.
type rules struct {
	references      *references
	params, headers []*rule
	isWrite         bool
	hasBody         bool
	// whyAny is set if rules cannot describe the body.
	whyAny string
	// leftOut names what a grant cannot list, and so refuses or drops.
	leftOut []string
	depth   int
}

// newRules lists a body less deeply where it would otherwise take too many rules.
func newRules(refs *references, op Operation, parameters []parameter) (r *rules) {
	for depth := maxDepth; depth > 0 && (r == nil || len(r.params) > maxRules); depth-- {
		r = &rules{references: refs, isWrite: !mission.IsReadMethod(op.Method), depth: depth}
		for _, p := range parameters {
			r.addParameter(p)
		}
		if r.isWrite {
			r.addBody(read[requestBody](refs, op.own.RequestBody))
		}
	}
	if len(r.params) > maxRules {
		r.whyAny = "there are too many parameters to list"
	}
	return r
}

var (
	// The gateway, a credential or the ordinary rules for headers take care of these.
	ownHeader = lazy.Regexp(`(?i)^(accept.*|content-.*|(proxy-)?authorization|cookie|host|te|trailer|connection|keep-alive|upgrade|expect|transfer-encoding|user-agent|if-.*|range|mission-.*)$`)
	// A Mission takes these for mistakes, and not for headers.
	keyword  = lazy.Regexp(`(?i)^(content|all|none|true|false|yes|no|on|off)$`)
	listable = lazy.Regexp(`^[^\s.{}\pC]+(\.[^\s.{}\pC]+){0,7}$`)
)

func (r *rules) addParameter(p parameter) {
	s, at := r.references.flatten(p.Schema), rule{name: p.Name, optional: !p.Required, inQuery: true, about: p.Description}
	switch {
	case p.In == "path" || (p.In == "header" && ownHeader().MatchString(p.Name)):
	case p.In == "header" && keyName().MatchString(p.Name) && !keyword().MatchString(p.Name) && len(r.headers) < maxChoices:
		// One that holds the agent's own key is taken out before the rules apply.
		at.inQuery, at.optional = false, true
		r.headers = append(r.headers, s.ruleFor(at))
	case p.In != "query":
		r.leftOut = append(r.leftOut, "the "+p.In+" "+p.Name)
	case p.Style == "deepObject":
		r.addValue(at, s, 1, "[%s]")
	case len(s.properties) > 0 && (p.Explode == nil || *p.Explode):
		r.addMembers(rule{optional: true, inQuery: true}, s, r.depth-1, "[%s]")
	default:
		// A list in one value has separators, which no single item's bound allows.
		if s.isList && ((p.Explode != nil && !*p.Explode) || p.Style != "" && p.Style != "form") {
			s = shape{}
		}
		r.add(s.ruleFor(at))
	}
}

func (r *rules) addBody(body requestBody) {
	types := slices.Sorted(maps.Keys(body.Content))
	isJSON := func(name string) bool { return strings.HasSuffix(strings.Split(name, ";")[0], "json") }
	at := slices.IndexFunc(types, isJSON)
	if at < 0 {
		at = slices.IndexFunc(types, func(name string) bool { return strings.HasPrefix(name, formType) || name == "multipart/form-data" })
	}
	if r.hasBody = len(types) > 0; at < 0 {
		if r.hasBody {
			r.whyAny = "the body is neither JSON nor a form"
		}
		return
	}
	s, member := r.references.flatten(body.Content[types[at]].Schema), "[%s]"
	if isJSON(types[at]) {
		member = ".%s"
	}
	if s.isList || (len(s.properties) == 0 && !s.isClosed) {
		r.whyAny = "the description gives the body no named members"
		return
	}
	r.addMembers(rule{optional: !body.Required, inBody: true}, s, 0, member)
}

// addMembers takes the format that a member's name is added by: a dot in JSON, and brackets in a form.
func (r *rules) addMembers(parent rule, s shape, depth int, member string) {
	for _, name := range slices.Sorted(maps.Keys(s.properties)) {
		at, own := parent, r.references.flatten(s.properties[name]...)
		if at.name += fmt.Sprintf(member, name); parent.name == "" {
			at.name = name
		}
		at.optional, at.about = parent.optional || s.isList || !s.required[name], own.about
		switch {
		case len(r.params) > maxRules, own.readOnly:
		case strings.Contains(name, ".") && member == ".%s":
			r.leftOut = append(r.leftOut, at.name)
		default:
			r.addValue(at, own, depth+1, member)
		}
	}
}

func (r *rules) addValue(at rule, s shape, depth int, member string) {
	isForm, hasMembers := member != ".%s", len(s.properties) > 0 && depth < r.depth
	switch {
	case isForm && s.isObject && (s.isList || !hasMembers):
		// A form spells out each key and index in the name.
		r.leftOut = append(r.leftOut, at.name+"[...]")
	case hasMembers && (isForm || !s.isScalar):
		r.addMembers(at, s, depth, member)
	case isForm && s.isList:
		at.optional = true
		r.add(s.ruleFor(at))
		at.name += "[]"
		fallthrough
	default:
		r.add(s.ruleFor(at))
	}
}

func (r *rules) add(added *rule) {
	at := slices.IndexFunc(r.params, func(other *rule) bool { return other.name == added.name })
	switch {
	case !listable().MatchString(added.name) || added.name != safetext.Clip(added.name) || added.name == "<<":
		r.leftOut = append(r.leftOut, added.name)
	case at < 0:
		r.params = append(r.params, added)
	default:
		added.inQuery, added.inBody = added.inQuery || r.params[at].inQuery, added.inBody || r.params[at].inBody
		r.params[at] = added
	}
}

// writeTo returns how many lines it has marked.
func (r *rules) writeTo(text *strings.Builder, margin string) (marked int) {
	write := func(section string, all []*rule) {
		fmt.Fprintf(text, "%s%s:\n", margin, section)
		for _, each := range all {
			fmt.Fprintf(text, "%s  %s: {%s}", margin, key(each.name), each.keys(r.hasBody))
			if each.isOpen && r.isWrite {
				marked++
				text.WriteString(strings.TrimSuffix(" # MARK: "+summary(each.about), ": "))
			} else if r.isWrite && strings.Contains(each.bound, ",") {
				marked++
				text.WriteString(strings.TrimSuffix(" # MARK: keep only the values that need no person. "+summary(each.about), " "))
			}
			text.WriteString("\n")
		}
	}
	switch {
	case r.whyAny != "":
		marked++
		fmt.Fprintf(text, "%sparams: any # MARK: %s. List them, or write content if nothing in it can pick a recipient\n", margin, r.whyAny)
	case r.params == nil:
		fmt.Fprintf(text, "%sparams: {}\n", margin)
	default:
		write("params", r.params)
	}
	if r.headers != nil {
		write("headers", r.headers)
	}
	if r.leftOut != nil && r.whyAny == "" {
		fmt.Fprintf(text, "%s# Refused or dropped, unless you list them by their exact names: %s\n", margin, safetext.Short(strings.Join(r.leftOut, ", ")))
	}
	return marked
}

func (r *rule) keys(hasBody bool) string {
	text := r.bound
	if r.inQuery && r.inBody {
		text += ", in: [query, body]"
	} else if r.inQuery && hasBody {
		text += ", in: query"
	}
	if r.optional {
		text += ", optional: true"
	}
	return text
}
