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
	}
	if len(waiting) > 0 {
		fmt.Fprintf(w, "\nOnce the Mission is tainted, these can wait for a person:\n  %s\n", strings.Join(slices.Compact(waiting), "\n  "))
	}
}
