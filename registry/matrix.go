// Package registry says what things are: which legs of the lethal trifecta each tool
// carries, and which requests make up a service's operations.
package registry

import (
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
)

// Tool is one row of the matrix.
type Tool struct {
	Name string       `json:"name"`
	Legs mission.Legs `json:"capabilities"`
	// Source is "declared", "inferred" or "default".
	Source string `json:"source"`
}

const (
	sourceDeclared = "declared"
	sourceDefault  = "default"
)

// Matrix maps tools to their legs. The zero value declares none, so every tool
// has all three.
type Matrix struct {
	tools    map[string]Tool
	warnings []string
}

// Tools returns every row, sorted by name.
func (m *Matrix) Tools() []Tool {
	return slices.SortedFunc(maps.Values(m.tools), func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
}

// Warnings lists the rows that tried to take a leg away and could not.
func (m *Matrix) Warnings() []string { return m.warnings }

// Lookup returns a tool's row. Names match exactly.
func (m *Matrix) Lookup(name string) Tool {
	if tool, declared := m.tools[name]; declared {
		return tool
	}
	return Tool{Name: name, Legs: mission.Trifecta, Source: sourceDefault}
}

// Mode is what happens to a chain that holds all three legs. Anything but Warn
// and Off enforces.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Warn    Mode = "warn"
	Off     Mode = "off"
)

// apply turns a finding into a decision and its reason.
func (mode Mode) apply(finding string) (allowed bool, reason string) {
	switch {
	case finding == "":
		return true, "capability chain ok"
	case mode == Warn:
		return true, finding + " (warn-only)"
	case mode == Off:
		return true, finding + " (enforcement off)"
	}
	return false, finding
}

// Verdict is the judgement of one chain of tools.
type Verdict struct {
	Allowed   bool         `json:"allowed"`
	Reason    string       `json:"reason"`
	Mode      Mode         `json:"mode"`
	Triggered mission.Legs `json:"triggered"`
	// OffendingTools is empty unless all three legs are held.
	OffendingTools []string `json:"offending_tools"`
	UnknownTools   []string `json:"unknown_tools"`
}

// Check judges a chain, counting every tool in it.
func (m *Matrix) Check(chain []string, mode Mode) Verdict {
	v := Verdict{Mode: mode, OffendingTools: []string{}, UnknownTools: []string{}}
	for _, name := range chain {
		tool := m.Lookup(name)
		v.Triggered |= tool.Legs
		if tool.Source == sourceDefault {
			v.UnknownTools = append(v.UnknownTools, name)
		}
	}
	finding := ""
	if v.Triggered == mission.Trifecta {
		v.OffendingTools, finding = m.carriers(chain), "lethal trifecta"
		if len(v.UnknownTools) > 0 {
			finding += " (unknown tool defaults to all capabilities)"
		}
	}
	v.Allowed, v.Reason = mode.apply(finding)
	return v
}

// carriers returns the chain's tools that have any leg, sorted, once each.
func (m *Matrix) carriers(chain []string) []string {
	names := slices.DeleteFunc(append([]string{}, chain...), func(name string) bool { return m.Lookup(name).Legs == 0 })
	slices.Sort(names)
	return slices.Compact(names)
}
