package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/mission"
)

// printCautions names the grants that can wait for a person after taint.
func printCautions(w io.Writer, spec *mission.Spec, legs mission.Legs) {
	var waiting []string
	for _, grant := range spec.Grants {
		name := safetext.Line(grant.Name)
		reads, writes := decide.WaitsAfterTaint(grant, legs)
		if reads {
			waiting = append(waiting, name+": reads, since it names no exact host")
		}
		if writes {
			waiting = append(waiting, name+": writes, since it leaves the URL or the parameters open")
		}
		for _, use := range decide.UnreliableUses(spec, grant) {
			waiting = append(waiting, fmt.Sprintf("%s: writes, if %s has a value from untrusted content", name, use.Describe()))
		}
		if grant.ApprovedAfterTaint {
			waiting = append(waiting, name+": every request, since it has approval: tainted")
		}
	}
	if len(waiting) > 0 {
		fmt.Fprintf(w, "\nOnce the Mission is tainted, these can wait for a person:\n  %s\n", strings.Join(slices.Compact(waiting), "\n  "))
	}
}

// captureWarnings says which captures nothing uses, and where the agent could plant a value and read it back.
// A profile's own captures are its author's concern.
func captureWarnings(spec *mission.Spec) (warnings []string) {
	used := map[string]bool{}
	for _, grant := range spec.Grants {
		for _, use := range grant.Uses() {
			used[use.From] = true
		}
	}
	for _, grant := range spec.Grants {
		for _, c := range grant.Capture {
			if strings.HasPrefix(c.Name, ".") {
				continue
			}
			if !used[c.Name] {
				warnings = append(warnings, fmt.Sprintf("nothing uses what is captured as %q; write {from: %[1]s} in a rule, or {%[1]s} in a url", c.Name))
			}
			var names []string
			for _, planter := range decide.Planters(spec, c) {
				names = append(names, safetext.Quote(planter.Name))
			}
			if names = slices.Compact(names); names == nil {
				continue
			}
			remedy := "bind those parameters, give the capturing grant the leg untrusted_input or, if the service assigns the value, write trusted: true"
			if c.Trusted {
				remedy = "remove trusted: true, unless the service alone assigns the value"
			}
			warnings = append(warnings, fmt.Sprintf("the agent could plant a value under %s, and read it back as %s under %s. The gateway notices a plain copy, but not one that the service rewrites, so %s",
				strings.Join(names[:min(len(names), 5)], " or "), safetext.Quote(c.Name), safetext.Quote(grant.Name), remedy))
		}
	}
	return slices.Compact(warnings)
}
