package mission

import (
	"iter"
	"slices"
	"strings"
)

// Chosen yields each text of a request that the agent chose, and that a service could keep and
// return: the values and keys of its parameters, the segments that wildcards matched, and unusual
// headers. It leaves out what the approver wrote.
func (g *Grant) Chosen(u URL, header map[string][]string, params []Param) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := true
		emit := func(text string) { more = more && (text == "" || yield(text)) }
		fixed := g.URL.path.segments[literal]
		for i, segment := range u.path.segments[literal] {
			if i >= len(fixed) || fixed[i] == anySegment {
				emit(segment)
			}
		}
		for name, values := range header {
			if kind := kindOf(name); kind != ordinaryHeader && kind != telemetryHeader {
				for _, value := range values {
					emit(value)
				}
			}
		}
		// No rule has made sure that a free query parses, so it is split wherever any server would.
		if !g.Params.Ruled() {
			for pair := range strings.SplitSeq(u.Query, "&") {
				for _, part := range append(strings.Split(pair, ";"), pair) {
					name, value, _ := strings.Cut(unescapeLeniently(part), "=")
					emit(name)
					emit(value)
				}
			}
		}
		for _, param := range params {
			g.Params.emitChosen(param.Name, param, emit)
		}
	}
}

// emitChosen takes a parameter or a member, and its full name. That is "" below the rules' reach.
func (p *Params) emitChosen(name string, param Param, emit func(string)) {
	isListed := p.Lists(name) || (p.Ruled() && p.branches[name])
	if !isListed {
		emit(param.Name)
	}
	v := param.Value
	if !p.Lists(name) || p.rules[name].oneOf == nil {
		emit(v.Text)
		emit(v.Filename)
	}
	for _, item := range v.Items {
		p.emitChosen(name, Param{Value: item}, emit)
	}
	for _, member := range v.Members {
		below := ""
		if isListed {
			below = name + "." + member.Name
		}
		p.emitChosen(below, member, emit)
	}
}

// LeavesOpen reports whether the agent may choose the text of a parameter whose name ends in key, or of any if key is "".
func (g *Grant) LeavesOpen(key string) bool {
	if !g.Params.Ruled() {
		return true
	}
	return slices.ContainsFunc(g.Params.order, func(name string) bool {
		r := g.Params.rules[name]
		last := name[strings.LastIndex(name, ".")+1:]
		return !r.absent && r.oneOf == nil && r.from == "" && (key == "" || looseName(last) == looseName(key))
	})
}
